"""What `bandwidth` measures, as plain values.

A rate is that of the best try. Three tries in four came within its `spread`, a share of it. The first
release saved no spread.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The questions that trials answer
GROUPS, PLANES, FILTERS, TILES, HOST_ACCESS = "group size", "planes", "filter", "transpose", "host access"
ORDINARY = "ordinary memory"


class Rate(NamedTuple):
    gbps: float
    spread: float


def rate_of(tries: Sequence[float]) -> Rate:
    return Rate(max(tries), float(1 - np.percentile(tries, 25) / max(tries)))


@dataclass(frozen=True)
class MemoryRate:
    pattern: str
    vector_bytes: int
    gbps: float
    spread: float | None = None


@dataclass(frozen=True)
class TransferRate:
    """A mode's rates: from the host's write to the end of a kernel's pass over the data, and from such a pass
    to the host.
    """

    mode: str
    sharing: str
    nbytes: int
    upload_gbps: float
    download_gbps: float
    upload_spread: float | None = None
    download_spread: float | None = None
    # Without the kernel's pass. None where nothing is copied.
    copy_upload_gbps: float | None = None
    copy_download_gbps: float | None = None


@dataclass(frozen=True)
class Trial:
    """One way to do a job. The ways of one job move the same useful bytes, so their rates compare."""

    question: str
    job: str
    way: str
    gbps: float
    spread: float
