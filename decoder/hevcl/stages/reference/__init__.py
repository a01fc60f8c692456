"""The stages on the CPU, in the shape of the standard: the oracle for the kernels."""
