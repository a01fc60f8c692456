"""Follows the boxes of an MP4 file to where another recording starts, whose header FFmpeg would ignore."""

from hevcl.container.byte_input import ByteInput
from hevcl.container.demux.scanning import Join, Scanner
from hevcl.container.mp4.boxes import box_header
from hevcl.container.mp4.limits import check_samples
from hevcl.container.units import Recording

_LISTS_SAMPLES = 0xF00  # the flags of a trun box that give each sample a field
_FOR_GOOD = 1 << 62  # bytes to pass over


class Fragments(Scanner):
    def __init__(self, data: ByteInput) -> None:
        super().__init__()
        self._data = data
        self._join: Join | None = None
        self._has_movie = self._has_fragments = False
        self._fragment_end = self._unlisted = 0

    def join(self) -> Join | None:
        return self._join

    def _scan(self, data: bytes, offset: int) -> int:
        at = 0
        while at + 8 <= len(data):
            kind, skip, size = box_header(head := data[at : at + 16])
            if len(head) < 16 and (skip == 16 or kind == b"trun"):
                return at
            is_inside = offset + at < self._fragment_end
            if size < skip and not is_inside:
                return _FOR_GOOD
            if is_inside:
                if kind == b"trun":
                    self._count(int.from_bytes(head[12:16]), int.from_bytes(head[8:12]))
                step = skip if kind == b"traf" else size if size >= skip else self._fragment_end
                at = min(at + step, self._fragment_end - offset)
            elif kind == b"moof":
                self._has_fragments, self._fragment_end, at = True, offset + at + size, at + skip
            # A plain file may hold a stale copy of its movie box.
            elif self._has_movie and (kind == b"ftyp" or (kind == b"moov" and self._has_fragments)):
                self._join = Join(offset + at, Recording(offset + at))
                return _FOR_GOOD
            else:
                self._has_movie |= kind == b"moov"
                at += size
        return at

    def _count(self, samples: int, flags: int) -> None:
        if not flags & _LISTS_SAMPLES:
            self._unlisted += samples
            check_samples(self._data, self._unlisted, self._unlisted, self._unlisted)
