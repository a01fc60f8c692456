"""The "bumping" process (C.5.2), which needs only headers."""

from collections import deque
from operator import attrgetter

from hevcl.sequence.picture import Picture
from hevcl.syntax.sps import Sps

_poc = attrgetter("poc")


class OutputOrder:
    def __init__(self) -> None:
        self.due: deque[Picture] = deque()  # in output order
        self._waiting: list[Picture] = []

    def make_room(self, sps: Sps, references: dict[int, Picture]) -> None:
        """C.5.2.2, before a picture is decoded."""
        waiting = self._waiting
        while waiting and len(references) + len(waiting) >= sps.max_dec_pic_buffering:
            only_waiting = sum([picture.poc not in references for picture in waiting])
            if len(references) + only_waiting < sps.max_dec_pic_buffering:
                break
            self._bump()

    def add(self, picture: Picture) -> None:
        """C.5.2.3, after it is decoded."""
        if not picture.is_output:
            return
        sps, waiting = picture.header.sps, self._waiting
        waiting.append(picture)
        while len(waiting) > sps.max_num_reorder_pics:
            self._bump()
        if sps.max_latency_increase_plus1:
            for other in waiting:
                other.latency += other.poc > picture.poc
            most = sps.max_num_reorder_pics + sps.max_latency_increase_plus1 - 1
            while any(other.latency >= most for other in waiting):
                self._bump()

    def flush(self) -> None:
        while self._waiting:
            self._bump()

    def discard(self) -> None:
        self._waiting.clear()

    def _bump(self) -> None:
        picture = min(self._waiting, key=_poc)
        self._waiting.remove(picture)
        # A picture that an edit list hides still takes its turn.
        if not (picture.packet and picture.packet.discard):
            self.due.append(picture)
