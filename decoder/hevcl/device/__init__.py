"""OpenCL: choosing a device, programs, transfer modes and launches."""
