"""A video from its last frame to its first, a GOP at a time."""

import bisect
from collections.abc import Iterator

from hevcl.api.frame import Frame
from hevcl.api.reader import Reader
from hevcl.errors import BitstreamError
from hevcl.native.memory_at_hand import memory_at_hand
from hevcl.syntax.active_sets import layout_of

MOST_GOP_BYTES = 2 << 30  # of the frames of one GOP. A larger one is decoded in parts, each from its start
_LEAST_FRAMES = 8  # so that the pictures of short GOPs are decoded side by side


def frames_in_reverse(reader: Reader, end: int) -> Iterator[Frame]:
    starts = [0, *reader.ask(lambda frames: frames.keyframes()).tolist()]
    frame_bytes = reader.ask(lambda _: layout_of(reader.track.opening().sps).nbytes)
    most = max(int(min(MOST_GOP_BYTES, memory_at_hand() / 4)) // frame_bytes, 1)
    while end:
        start = max(starts[bisect.bisect(starts, max(end - _LEAST_FRAMES, 0)) - 1], end - most)
        try:
            frames = reader.fetch(range(start, end))
        except BitstreamError:  # the good frames after the damaged one come first
            start, frames = end - 1, reader.fetch([end - 1])
        while frames:
            reader.check_open()
            yield frames.pop()
        end = start
