"""The stages as OpenCL kernels: their program, tuning and launches."""
