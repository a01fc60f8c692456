"""A command may be started with standard input, output or error closed. Python then has None for it."""

import io
import os
import sys
from typing import Any

from hevcl.errors import OutputError


class _ClosedOutput(io.FileIO):
    def write(self, data: Any) -> int:
        if len(data):
            raise OutputError("cannot write to standard output: it is closed")
        return 0


def stand_in_for_closed_streams() -> None:
    """Open the null device in place of each closed standard stream.

    Or the next file to be opened would get such a descriptor, and all that a library prints to it.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    if sys.stdout is None:
        sys.stdout = io.TextIOWrapper(_ClosedOutput(os.devnull, "w"), "utf-8", write_through=True)
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
