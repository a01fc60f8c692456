"""Try damaged input, interrupts and long runs."""
