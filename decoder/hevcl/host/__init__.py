"""The five pixel stages on the CPU, in the shape of the standard."""
