"""Builds strict_driver.c, an OpenCL layer. It needs a C compiler and the OpenCL headers."""

import subprocess
from pathlib import Path

from tools.checks.installations import NotInstalled

SOURCE = Path(__file__).with_suffix(".c")


def environment(folder: Path) -> dict[str, str]:
    """The variables that put the layer, built in this folder, over every driver."""
    library = folder / "strict_driver.so"
    try:
        command = ["cc", "-shared", "-fPIC", "-O1", "-pthread", "-o", str(library), str(SOURCE)]
        subprocess.run(command, check=True, capture_output=True, text=True)
    except FileNotFoundError:
        raise NotInstalled("cc is not on the PATH") from None
    except subprocess.CalledProcessError as error:
        if "CL/cl_layer.h" not in error.stderr.partition("\n")[0]:
            raise
        raise NotInstalled("the OpenCL headers are missing") from None
    return {"OPENCL_LAYERS": str(library)}
