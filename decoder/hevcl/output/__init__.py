"""Decoded pictures as planes, RGB, side data and hashes, and the files that results go to."""
