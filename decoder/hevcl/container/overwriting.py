"""Whether an open file still holds what it did. It may grow, as a recording does, or be cut short."""

import os

_PROBE_BYTES = 1 << 14


class Original:
    """The state of a regular file as it is now."""

    def __init__(self, descriptor: int, status: os.stat_result) -> None:
        self._first, self._sound = status, _signature(status)
        self._tail_start = max(status.st_size - _PROBE_BYTES, 0)
        self._head, self._tail = _probe(descriptor, 0), self._read_tail(descriptor)

    def from_its_ends(self, offset: int, count: int) -> bytes:
        """These bytes as they were, if they lie near the start or the end. Else none."""
        for start, probe in (0, self._head), (self._tail_start, self._tail):
            if start <= offset and offset + count <= start + len(probe):
                return probe[offset - start : offset - start + count]
        return b""

    def is_overwritten(self, descriptor: int) -> bool:
        now, first = os.fstat(descriptor), self._first
        if _signature(now) == self._sound:
            return False
        if now.st_size == first.st_size and now.st_mtime_ns != first.st_mtime_ns:
            return True
        # A recorder that has added to a file may rewrite its header.
        if now.st_size <= first.st_size and not self._head.startswith(_probe(descriptor, 0)):
            return True
        if now.st_size >= first.st_size and self._read_tail(descriptor) != self._tail:
            return True
        self._sound = _signature(now)
        return False

    def _read_tail(self, descriptor: int) -> bytes:
        return _probe(descriptor, self._tail_start)[: self._first.st_size - self._tail_start]


def _signature(status: os.stat_result) -> tuple[int, int, int]:
    """A copy may restore the time of modification, but not that of the last change."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _probe(descriptor: int, offset: int) -> bytes:
    if hasattr(os, "pread"):
        return os.pread(descriptor, _PROBE_BYTES, offset)
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    try:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, _PROBE_BYTES)
    finally:
        os.lseek(descriptor, position, os.SEEK_SET)
