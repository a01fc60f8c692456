"""What to do with a stream that starts on a predicted picture.

As a rule a random-access picture soon follows, and all before it is skipped. With periodic intra refresh
none ever does, so decoding has to start at once. Nothing in the first picture need say which it is.
"""

from collections.abc import Iterable

from hevcl.container.units import Unit
from hevcl.sequence.state import DECODES_AT_ONCE, SKIPS_TO_INTRA
from hevcl.syntax import nal
from hevcl.syntax.sei import recovery_point_in

_MOST_PICTURES, _MOST_BYTES, _MOST_UNITS = 600, 64 << 20, 1 << 16


class Scout:
    """Looks through the units from the first slice on, until they tell."""

    def __init__(self, has_recovery_point: bool) -> None:
        self._offers_entry = has_recovery_point  # the encoder means the next picture as a place to start
        self._pictures = self._pictures_since_sps = self._nbytes = self._units = 0

    def verdict(self, units: Iterable[Unit]) -> int | None:
        for unit in units:
            self._nbytes, self._units = self._nbytes + len(unit.data), self._units + 1
            if self._pictures > _MOST_PICTURES or self._nbytes > _MOST_BYTES or self._units > _MOST_UNITS:
                return DECODES_AT_ONCE
            if unit.data[0] & 1 or unit.data[1] >> 3:  # a higher layer
                continue
            kind = unit.data[0] >> 1
            if nal.BLA_W_LP <= kind <= nal.CRA_NUT:
                return SKIPS_TO_INTRA
            if kind <= nal.RASL_R:
                if self._offers_entry:
                    return DECODES_AT_ONCE
                is_first = unit.data[2:3] >= b"\x80"
                self._pictures += is_first
                self._pictures_since_sps += is_first
            elif kind == nal.SPS_NUT:
                self._offers_entry |= self._pictures_since_sps > 1  # one with every picture tells nothing
                self._pictures_since_sps = 0
            elif kind == nal.PREFIX_SEI_NUT:
                self._offers_entry |= recovery_point_in(unit.data) is not None
        return None
