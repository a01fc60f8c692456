"""Measure speed and memory, and hold the model against real runs."""
