"""Devices, programs, queues and transfer modes."""
