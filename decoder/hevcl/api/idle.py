"""Seekers between two requests. Those of all videos share one budget, and the longest idle give way.

A seeker that is in use is in no place, so whoever takes one out owns it, and no lock is needed.
"""

import weakref

from hevcl.api.seeking import Seeker
from hevcl.engine.budget import FRAME_BYTES, IDLE_BYTES
from hevcl.native.process import PerProcess
from hevcl.sequence.track import Track

_LONGEST_STEP = 64  # frames, from the end of one request to the end of the next that reads on
LEAST_BYTES = 4 << 20  # a pass has buffers for its input, however small its pictures are

# The places that were used last, the latest at the end, each with the bytes that its seeker held.
_recent: PerProcess[dict["weakref.ref[IdleSeeker]", int]] = PerProcess(dict)


class IdleSeeker:
    """The place where one waits for the next request."""

    def __init__(self, track: Track) -> None:
        self.track, self.budget = track, IDLE_BYTES
        self._seekers: list[Seeker] = []  # one at most
        self._last_asked: int | None = None

    def take(self) -> Seeker | None:
        try:
            return self._seekers.pop()
        except IndexError:
            return None

    def put(self, seeker: Seeker) -> None:
        """Videos that are read on in turns are busy: each would decode its GOP anew for every frame."""
        recent, own, stream = _recent(), weakref.ref(self), seeker.feed.stream
        before, self._last_asked = self._last_asked, seeker.last_asked
        reads_on = before is not None and 0 < (seeker.last_asked or 0) - before <= _LONGEST_STEP
        has_turns = recent.pop(own, None) is not None
        self.budget = FRAME_BYTES if reads_on and has_turns else IDLE_BYTES
        recent[own] = stream.nbytes if stream else 0
        self._seekers.append(seeker)
        if len(recent) > 1:
            _make_room(recent)

    def release(self) -> None:
        if seeker := self.take():
            seeker.feed.close()


def _make_room(recent: dict["weakref.ref[IdleSeeker]", int]) -> None:
    """The latest stays, however large it is."""
    *earlier, (_, total) = recent.copy().items()
    for reference, nbytes in reversed(earlier):
        place = reference()
        total += max(nbytes, LEAST_BYTES) if place else 0
        if place and total > place.budget:
            place.release()
        if place and total > FRAME_BYTES:  # only now, since its index must then be read anew to grow
            place.track.pause()
        if place is None or total > FRAME_BYTES:
            recent.pop(reference, None)
