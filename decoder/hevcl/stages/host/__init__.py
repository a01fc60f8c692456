"""The stages for speed on the CPU, a CTB row at a time.

Each has a module that walks the plan's records, and one of vector routines. In those, `sample` is the
bits of a stored sample, and `work` the bits of a residual or an intermediate value.
"""
