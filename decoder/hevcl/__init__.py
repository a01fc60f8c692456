"""A bit-exact HEVC (H.265) decoder whose pixel stages run on any OpenCL device."""
