"""Whether the machine can have a GPU, found without the tenth of a second that starting OpenCL takes."""

import glob
import os
import sys

# A driver's entry in the usual folder, or the device files of Linux's own drivers, NVIDIA's, WSL's and Arm's.
_SIGNS = (
    "/etc/OpenCL/vendors/*",
    "/dev/dri/*",
    "/dev/kfd",
    "/dev/nvidia*",
    "/dev/dxg",
    "/dev/mali*",
    "/dev/kgsl*",
)
_LOADER_SETTINGS = "OCL_ICD_", "OPENCL_"


def may_have_a_gpu() -> bool:
    """False only where nothing points to one."""
    is_set_up = any(name.startswith(_LOADER_SETTINGS) for name in os.environ)
    has_own_drivers = os.path.isdir(os.path.join(sys.base_prefix, "etc", "OpenCL"))  # as conda's Python may
    return sys.platform != "linux" or is_set_up or has_own_drivers or any(map(glob.glob, _SIGNS))
