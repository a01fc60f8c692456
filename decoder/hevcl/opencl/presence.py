"""Whether the machine can have a GPU, found without the tenth of a second that starting OpenCL takes."""

import contextlib
import glob
import os
import sys

# A driver's entry in the usual folder, or the device files of Linux's own drivers, NVIDIA's, WSL's and Arm's.
GPU_SIGNS = (
    "/etc/OpenCL/vendors/*",
    "/dev/dri/*",
    "/dev/kfd",
    "/dev/nvidia*",
    "/dev/dxg",
    "/dev/mali*",
    "/dev/kgsl*",
)
_LOADER_SETTINGS = "OCL_ICD_", "OPENCL_"
_DRIVER_SETTINGS = *_LOADER_SETTINGS, "RUSTICL_ENABLE"
_DRIVER_FILES = GPU_SIGNS[0], "/proc/driver/nvidia/version", "/sys/class/drm/card*/device/device"


def driver_signs() -> list[object]:
    """What changes with a driver or a GPU, as far as files and settings show it."""
    signs = list[object](sorted(each for each in os.environ.items() if each[0].startswith(_DRIVER_SETTINGS)))
    for path in sorted(path for pattern in _DRIVER_FILES for path in glob.glob(pattern)):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            signs.append(file.read(4096))
    return signs


def may_have_a_gpu() -> bool:
    """False only where nothing points to one."""
    is_set_up = any(name.startswith(_LOADER_SETTINGS) for name in os.environ)
    has_own_drivers = os.path.isdir(os.path.join(sys.base_prefix, "etc", "OpenCL"))  # as conda's Python may
    return sys.platform != "linux" or is_set_up or has_own_drivers or any(map(glob.glob, GPU_SIGNS))
