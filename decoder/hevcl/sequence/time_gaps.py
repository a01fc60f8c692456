"""Finds by their timestamps that packets were missed.

Order counts start again at an IDR picture, and their low bits repeat. So after a loss they can run on as if
nothing had happened, and name pictures from before it. A gap in time may also be a change of rate, so it
counts only if it is long enough to hide such a loss.
"""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Iterable
from fractions import Fraction

from hevcl.sequence.state import CODED_PICTURE
from hevcl.syntax.sps import Sps

_RECENT_PICTURES = 64
_LEAST_LOST_FRAMES = 4  # unless the stream has had a shorter sequence: fewer are a camera's jitter
_JITTER_SECONDS = 0.1
_RATE_SLACK = 0.9


def _usual_step(values: Iterable[float]) -> float | None:
    steps = [later - earlier for earlier, later in itertools.pairwise(sorted(set(values)))]
    return statistics.median_high(steps) if steps else None


class TimeGaps:
    """Finds lost packets by the timestamps of one stream, at the `rate` that its container states.

    Stamps may be in either order.
    """

    def __init__(self, rate: Fraction | None) -> None:
        self.is_vouched_for = False  # by the container: nothing is missing before the pictures to come
        self._rate = rate
        self._stamps, self._pocs = deque[float](maxlen=_RECENT_PICTURES), deque[int](maxlen=_RECENT_PICTURES)
        self._pauses = deque([0.0], maxlen=_RECENT_PICTURES)  # gaps that hid no loss, in seconds
        self._suspected = 0.0  # the gap just before, if it was taken for a loss
        self._latest: tuple[float, float, int] | None = None  # stamp, duration and order count
        self._least_lost, self._pictures_in_sequence = _LEAST_LOST_FRAMES, 0

    def follows_loss(self, picture: CODED_PICTURE, sps: Sps) -> bool:
        """Give it each CODED_PICTURE as it begins."""
        stamp, poc = picture.seconds, picture.poc
        if picture.starts_sequence or picture.follows_lost_start:
            self._least_lost = min(self._least_lost, self._pictures_in_sequence or self._least_lost)
            self._latest, self._pictures_in_sequence, self._suspected = None, 0, 0.0
        self._pictures_in_sequence += 1
        if math.isnan(stamp) or (self._stamps and stamp == self._stamps[-1]):  # a second field, or layer
            return False
        follows_loss = not self.is_vouched_for and self._is_misplaced(stamp, poc, sps)
        if follows_loss or self._latest is None or stamp > self._latest[0]:
            self._latest = stamp, picture.duration, poc
        self._stamps.append(stamp)
        self._pocs.append(poc)
        return follows_loss

    def _is_misplaced(self, stamp: float, poc: int, sps: Sps) -> bool:
        rate = self._rate or sps.vui.frame_rate
        step = _usual_step(self._stamps) or (float(1 / rate) if rate else None)
        if self._latest is None or step is None:
            return False
        latest, duration, latest_poc = self._latest
        per_count, tolerated = step / (_usual_step(self._pocs) or 1), 2 * max(self._pauses)
        ahead, expected = stamp - latest, (poc - latest_poc) * per_count
        if ahead < 0:
            return ahead < 2 * min(expected, -step) - tolerated - _JITTER_SECONDS
        ahead -= max(duration - step, 0)
        pause = ahead - expected if ahead > 1.5 * step else 0.0
        # The picture that its order count starts from must fit into the gap.
        modulus = 1 << sps.log2_max_poc_lsb
        has_room = ahead > _RATE_SLACK * per_count * min(max(poc, 0) % modulus, modulus // 2)
        is_new_rate, self._suspected = self._suspected / 2 < pause < 2 * self._suspected, 0.0
        if has_room and not is_new_rate and pause > max((self._least_lost - 0.5) * step, tolerated):
            self._suspected = pause
            return True
        self._pauses.append(max(pause, 0))
        return False
