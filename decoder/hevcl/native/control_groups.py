"""The control groups of Linux, by which a container is given less than the machine has."""

import contextlib
import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ROOT, MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def folders(controller: str) -> Iterator[tuple[int, Path]]:
    """The version and folder of each group that this process is in, and of all above those."""
    with contextlib.suppress(OSError):
        for names, path in re.findall(r"^\d+:([^:]*):/(.*)", MEMBERSHIPS.read_text(), re.MULTILINE):
            if not names or controller in names.split(","):
                for group in (Path(path), *Path(path).parents):
                    yield (1, ROOT / controller / group) if names else (2, ROOT / group)


@cache
def cpu_quota() -> float:
    """The CPU quota of this process, in cores; infinite if there is none."""
    quotas = [math.inf]
    for version, folder in folders("cpu"):
        names = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with contextlib.suppress(OSError, ValueError):  # "max" is no limit, and nor is -1
            quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            quotas += [quota / period] * (quota > 0)
    return min(quotas)
