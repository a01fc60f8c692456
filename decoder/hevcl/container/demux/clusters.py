"""Follows the clusters of a Matroska file (RFC 9559).

At damage, libavformat goes on from the next cluster without a word. It also drops timestamps before 0.
"""

import math

from hevcl.container.demux.matroska import CLUSTER, SEGMENT, TRACKS, element_header
from hevcl.container.demux.scanning import SKIPPED, Break, Scanner

_TIMESTAMP, _SIMPLE_BLOCK, _BLOCK_GROUP, _BLOCK = 0xE7, 0xA3, 0xA0, 0xA1
_ANYWHERE = {0xEC, 0xBF}
_BESIDE_CLUSTERS = {
    0x1A45DFA3,
    0x114D9B74,
    0x1549A966,
    TRACKS,
    0x1C53BB6B,
    0x1941A469,
    0x1043A770,
    0x1254C367,
}
_IN_CLUSTERS = {_TIMESTAMP, _SIMPLE_BLOCK, 0x5854, 0xA7, 0xAB, 0xAF}
_IN_BLOCK_GROUPS = {_BLOCK, 0xA2, 0x75A1, 0x9B, 0xFA, 0xFB, 0xFD, 0xA4, 0x75A2, 0x8E, 0xC8}
_SKIPPABLE = _ANYWHERE | _BESIDE_CLUSTERS | _IN_CLUSTERS | _IN_BLOCK_GROUPS
_CLUSTER_ID = CLUSTER.to_bytes(4)
_HEAD_BYTES = 17  # a timestamp's whole element, or a block's up to its time
_MOST_NEGATIVE_TIMES = 1 << 16


class Clusters(Scanner):
    def __init__(self) -> None:
        super().__init__()
        self._breaks: list[Break] = []
        self._time = 0
        self._cluster_end: float = 0  # infinite if it states no size
        self._is_lost = False

    def breaks(self, stream_id: int) -> list[Break]:
        return self._breaks

    def _scan(self, data: bytes, offset: int) -> int:
        at = 0
        while at + _HEAD_BYTES <= len(data):
            if self._is_lost:
                if (at := data.find(_CLUSTER_ID, at)) < 0:
                    return len(data) - len(_CLUSTER_ID)
                self._is_lost = False
                if self._cluster_end:  # it was between clusters, where a file's padding might have begun
                    self._breaks.append(Break(offset + at, SKIPPED))
                continue
            if (after := self._past_plain_blocks(data, at, self._cluster_end - offset)) > at:
                at = after
                continue
            kind, skip, size = element_header(data[at : at + 12])
            body = at + skip
            end = math.inf if size is None else offset + body + size
            is_inside = offset + at < self._cluster_end
            if kind == CLUSTER:
                self._cluster_end = end
            if kind in (SEGMENT, CLUSTER, _BLOCK_GROUP):
                at = body
            elif kind in _SKIPPABLE and size is not None and not (is_inside and end > self._cluster_end):
                self._read(kind, data[body : body + min(size, 8)], offset + body)
                at = body + size
            else:
                if is_inside and self._cluster_end < math.inf:
                    self._breaks.append(Break(offset + at, SKIPPED))
                    self._cluster_end = 0
                at, self._is_lost = at + 1, True
        return at

    def _past_plain_blocks(self, data: bytes, at: int, end: float) -> int:
        """Nearly all elements are simple blocks with a short track number and no negative time."""
        last = len(data) - _HEAD_BYTES if self._time >= 0 else -1
        while at <= last and data[at] == _SIMPLE_BLOCK and data[at + 1] >= 0x10:
            body = at + 10 - data[at + 1].bit_length()
            after = body + int.from_bytes(data[at + 1 : body]) - (1 << 7 * (body - at - 1))
            if after > end or data[body] < 0x80 or data[body + 1] >= 0x80:
                break
            at = after
        return at

    def _read(self, kind: int, head: bytes, offset: int) -> None:
        if kind == _TIMESTAMP:
            self._time = int.from_bytes(head, signed=len(head) == 8)
        elif kind in (_SIMPLE_BLOCK, _BLOCK) and self._time < 1 << 15:
            after_track = 9 - int.from_bytes(head[:1]).bit_length()
            time = self._time + int.from_bytes(head[after_track : after_track + 2], signed=True)
            if time < 0 and len(self.negative_times) < _MOST_NEGATIVE_TIMES:
                self.negative_times[offset] = time
