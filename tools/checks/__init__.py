"""Check exactness on outside streams, other drivers and other platforms."""
