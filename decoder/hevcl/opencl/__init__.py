"""Devices, programs, queues and transfer modes."""

MODES = ("copy", "pinned", "zero-copy", "mapped", "svm", "direct", "persistent")
