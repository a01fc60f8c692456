"""Decoded pictures as planes, RGB, side data and hashes."""
