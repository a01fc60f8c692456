"""All that touches Numba's internals, LLVM or the process itself."""
