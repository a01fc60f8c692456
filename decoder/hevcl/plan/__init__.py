"""What entropy decoding tells the pixel stages, and where samples lie."""
