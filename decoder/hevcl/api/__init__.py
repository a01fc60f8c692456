"""The public classes, and the passes over a stream that serve them."""
