"""A file for each fault of a driver. Those of compilers are in cl/dialect.cl."""
