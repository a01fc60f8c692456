"""Follows the tables of a transport stream (H.222.0, 2.4.4), to see its video move to another PID."""

import zlib
from collections.abc import Iterator

from hevcl.container.demux.scanning import Join
from hevcl.container.units import Recording

PAT, PMT = 0, 2  # table_id
_HEVC = 0x24  # stream_type
_LEAST_SECTION_BYTES, _CRC_BYTES = 12, 4
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Programs:
    def __init__(self) -> None:
        self._joins: dict[int, Join] = {}  # by the PID that ends there
        self._videos: dict[int, list[int]] = {}  # the HEVC PIDs, by program_number
        self._ever_listed: set[int] = set()
        self._begun: dict[int, tuple[int, bytes]] = {}  # by PID: a section so far, and its offset
        self._pat_offset, self._mapped_since_pat = 0, set[int]()

    def join(self, pid: int | None) -> Join | None:
        """Where this video ends, or without a `pid` where all have."""
        if pid is not None:
            return self._joins.get(pid)
        return max(self._joins.values(), default=None) if self._ever_listed <= self._joins.keys() else None

    def see(self, pid: int, offset: int, packet: bytes) -> None:
        if self.join(None):
            return
        payload = packet[5 + packet[4] :] if packet[3] & 0x20 else packet[4:]
        if packet[1] & 0x40:
            start, section = offset, payload[1 + int.from_bytes(payload[:1]) :]
        elif pid in self._begun:
            start, section = self._begun.pop(pid)
            section += payload
        else:
            return
        size = max(3 + int.from_bytes(section[1:3]) % 4096, _LEAST_SECTION_BYTES)
        if len(section) < size:
            self._begun[pid] = start, section
        elif _has_right_crc(section := section[:size]) and section[5] & 1:  # current_next_indicator
            if section[0] == PAT and not pid:
                self._see_pat(section, start)
            elif section[0] == PMT:
                self._see_pmt(section, start)

    def _see_pat(self, section: bytes, offset: int) -> None:
        self._pat_offset, self._mapped_since_pat = offset, set()
        if not section[7]:  # it is the only section
            listed = {int.from_bytes(section[at : at + 2]) for at in range(8, len(section) - _CRC_BYTES, 4)}
            self._videos = {program: pids for program, pids in self._videos.items() if program in listed}

    def _see_pmt(self, section: bytes, offset: int) -> None:
        program, pids = int.from_bytes(section[3:5]), list(_hevc_pids(section))
        # What follows needs a PAT, but must not begin with the former PMT.
        start = offset if program in self._mapped_since_pat else self._pat_offset or offset
        self._mapped_since_pat.add(program)
        successors = {join.following.stream_id for join in self._joins.values()}
        new = [pid for pid in pids if pid not in self._ever_listed and pid not in successors]
        self._videos[program] = pids
        if new:
            gone = sorted(self._ever_listed.difference(*self._videos.values(), self._joins))
            for place, pid in enumerate(gone):
                self._joins[pid] = Join(offset, Recording(start, new[min(place, len(new) - 1)]))
            if not gone:  # it is a further video, and no successor
                self._ever_listed.update(new)


def _hevc_pids(pmt: bytes) -> Iterator[int]:
    at = 12 + int.from_bytes(pmt[10:12]) % 4096
    while at + 5 <= len(pmt) - _CRC_BYTES:
        if pmt[at] == _HEVC:
            yield int.from_bytes(pmt[at + 1 : at + 3]) % 8192
        at += 5 + int.from_bytes(pmt[at + 3 : at + 5]) % 4096


def _has_right_crc(section: bytes) -> bool:
    """Annex A has zlib's polynomial, with the bits in the other order."""
    return zlib.crc32(section.translate(_REVERSED_BITS)) == 0xFFFFFFFF
