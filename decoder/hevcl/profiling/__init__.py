"""Analysis and reports of a timeline."""
