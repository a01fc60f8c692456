"""How much more memory this process can get, as far as Linux tells."""

import contextlib
import math
import re
from collections.abc import Iterator
from pathlib import Path

from hevcl.native import control_groups

PROC = Path("/proc")
# By version: the names of the limit, the use, and the cache within that.
_CGROUP_FILES = {
    2: ("memory.max", "memory.current", "(?:in)?active_file"),
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_(?:in)?active_file"),
}
_PROCESS_LIMITS = {"Max address space": "VmSize", "Max data size": "VmData"}


def memory_at_hand() -> float:
    """The memory that this process can still take, in bytes; infinite if nothing is known."""
    return max(min(_room_by_limit(), default=math.inf), 0)


def _room_by_limit() -> Iterator[int]:
    with contextlib.suppress(OSError):
        if available := _total(PROC / "meminfo", "(?:MemAvailable|SwapFree):"):
            yield 1024 * available
    with contextlib.suppress(OSError):
        for limit, use in _PROCESS_LIMITS.items():
            if most := _total(PROC / "self/limits", limit):
                yield most - 1024 * _total(PROC / "self/status", f"{use}:")
    for version, folder in control_groups.folders("memory"):
        limit, use, cache = _CGROUP_FILES[version]
        with contextlib.suppress(OSError, ValueError):  # "max" is no limit
            most, used = (int((folder / name).read_text()) for name in (limit, use))
            yield most - used + _total(folder / "memory.stat", cache)


def _total(path: Path, names: str) -> int:
    return sum(map(int, re.findall(rf"^{names}\s+(\d+)", path.read_text(), re.MULTILINE)))
