"""Runs the decoder to measure or check it: profile, compare, calibrate, predict and check."""
