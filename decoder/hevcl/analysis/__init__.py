"""Turns the timeline of a run into figures and findings. Nothing here decodes or writes a file."""
