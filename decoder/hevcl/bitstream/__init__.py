"""Containers, NAL units, parameter sets, slice headers and SEI."""
