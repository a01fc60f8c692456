"""Small generated streams."""
