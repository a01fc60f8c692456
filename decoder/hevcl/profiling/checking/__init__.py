"""Holds a kernel against the reference on one plan, be it of a stream or a random one."""
