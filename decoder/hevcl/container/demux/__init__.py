"""Containers that libavformat reads, and the scanners that find the losses which it does not report."""
