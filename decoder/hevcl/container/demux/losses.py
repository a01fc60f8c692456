"""Which packets the breaks in a container have harmed."""

import bisect
from collections.abc import Iterator, Sequence
from typing import Any

from hevcl.container.demux.scanning import COUNTER_RESTARTS, SKIPPED, SPOILED, Break
from hevcl.container.metadata import CLOCK_JUMP_SECONDS
from hevcl.container.units import FOLLOWS_LOSS, IS_DAMAGED, IS_NEWS

_SLACK_BYTES = 32  # a position may count a transport packet's prefix or parity


def with_losses(
    packets: Iterator[Any], breaks: list[Break], step_seconds: float
) -> Iterator[tuple[Any, int]]:
    """Each packet or demuxing error, and the flags of its loss.

    A packet is held back only while a break lies ahead, which may be within it.
    """
    held: list[tuple[Any, int]] = []  # from the last packet that has a position
    previous, passed = None, None
    for packet in packets:
        loss = 0
        if not isinstance(packet, Exception):
            if packet.pos is not None:
                reached = bisect.bisect(breaks, (packet.pos + _SLACK_BYTES,))
                between, passed = breaks[reached if passed is None else passed : reached], reached
                harm = _harm(between, packet.pos - _SLACK_BYTES)
                yield from ((earlier, flags | harm) for earlier, flags in held)
                held.clear()
                if between and not harm:
                    loss = _loss_before(packet, previous, between, step_seconds)
            previous = packet
        held.append((packet, loss))
        if passed is None or passed == len(breaks):
            yield from held
            held.clear()
    last = breaks[passed:] if passed is not None else []
    harm = _harm(last, last[-1].offset + 1) if last else 0
    yield from ((earlier, flags | harm) for earlier, flags in held)
    if last and not harm:
        yield OSError(0, "its last packets cannot be found"), 0


def _harm(breaks: Sequence[Break], end: int) -> int:
    """To the packets before `end`. If one has lost only its last bytes, parsing it shows that."""
    is_within = any(kind == SPOILED or (kind != SKIPPED and offset < end) for offset, kind in breaks)
    return IS_DAMAGED | IS_NEWS if is_within else 0


def _loss_before(packet: Any, previous: Any, breaks: Sequence[Break], step_seconds: float) -> int:
    """Counters also skip where streams are joined. The times tell, or a counter that starts again."""
    if breaks[-1].kind == SKIPPED or packet.dts is None or previous.dts is None:
        return FOLLOWS_LOSS | IS_NEWS
    ahead = float((packet.dts - previous.dts) * packet.time_base.numerator / packet.time_base.denominator)
    has_gap = 1.5 * step_seconds < ahead <= CLOCK_JUMP_SECONDS
    is_join = breaks[-1].kind == COUNTER_RESTARTS or (packet.is_keyframe and not has_gap)
    return (0 if 0 < ahead <= 1.5 * step_seconds else FOLLOWS_LOSS) | (0 if is_join else IS_NEWS)
