"""What the engine needs to know of a caller's options."""

from typing import NamedTuple

from hevcl.native.memory import Allocator, Bytes


class Settings(NamedTuple):
    threads: int  # the most workers that the stream may have at once
    output: str = "host"
    pixels: bool = True
    allocator: Allocator | None = None
    is_detailed: bool = False  # pictures come with their plans and sources
    fetches_all: bool = False  # also the samples of pictures that are not shown
    bundles_among: int = 3  # busy streams; see bundles.py. Fewer do better on queues of their own
    is_timed: bool = False
    # A byte for each picture's number, over and over: whether a timed stream spares the device its events.
    untimed_pictures: Bytes | None = None
    bus_gbps: float = 0  # slows the explicit copies of a timed stream
    # Without pixels, plans have these only on request.
    notes_reaches: bool = False
    sorts_intra: bool = False
