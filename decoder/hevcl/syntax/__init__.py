"""NAL units, parameter sets, slice headers and SEI (7.3, 7.4)."""
