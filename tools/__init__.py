"""Scripts for developers. Run one from the checkout's root: `python -m tools.GROUP.NAME`."""
