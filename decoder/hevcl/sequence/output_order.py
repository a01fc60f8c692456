"""The "bumping" process (C.5.2), which needs only headers."""

from hevcl.native.intrinsics import array_at
from hevcl.native.marks import native
from hevcl.native.records import INT64
from hevcl.sequence.references import place_of
from hevcl.sequence.state import PICTURE_LIST, SEQUENCER
from hevcl.syntax.active_sets import ACTIVE_SETS


@native
def _bump(s: SEQUENCER, is_discarded: int) -> None:
    waiting, first = s.waiting, 0
    for place in range(waiting.count):
        if waiting.pocs[place] < waiting.pocs[first]:
            first = place
    number = waiting.numbers[first]
    if number >= 0:  # a picture that an edit list hides has taken its turn, and no more
        array_at(s.due.address, s.due.capacity, INT64)[s.due.count] = ~number if is_discarded else number
        s.due.count += 1
    waiting.count -= 1
    for place in range(first, waiting.count):
        waiting.numbers[place], waiting.pocs[place] = waiting.numbers[place + 1], waiting.pocs[place + 1]
        waiting.latency[place] = waiting.latency[place + 1]


@native
def empty_buffer(s: SEQUENCER, without_output: int) -> None:
    while s.waiting.count:
        _bump(s, without_output)


@native
def make_room(s: SEQUENCER, sets: ACTIVE_SETS, references: PICTURE_LIST) -> None:
    """C.5.2.2, before a picture is decoded."""
    while s.waiting.count:
        fullness = references.count
        for place in range(s.waiting.count):
            fullness += place_of(references, s.waiting.pocs[place], -1) == references.count
        if fullness < sets.max_dec_pic_buffering:
            return
        _bump(s, 0)


@native
def _longest_latency(waiting: PICTURE_LIST) -> int:
    longest = -1
    for place in range(waiting.count):
        longest = max(longest, waiting.latency[place])
    return longest


@native
def add_for_output(s: SEQUENCER, sets: ACTIVE_SETS) -> None:
    """C.5.2.3, after it is decoded."""
    waiting, picture = s.waiting, s.picture
    waiting.numbers[waiting.count] = ~picture.number if s.is_hidden else picture.number
    waiting.pocs[waiting.count], waiting.latency[waiting.count] = picture.poc, 0
    waiting.count += 1
    while waiting.count > sets.max_num_reorder_pics:
        _bump(s, 0)
    if sets.max_latency_increase_plus1:
        for place in range(waiting.count):
            waiting.latency[place] += waiting.pocs[place] > picture.poc
        while _longest_latency(waiting) >= sets.max_num_reorder_pics + sets.max_latency_increase_plus1 - 1:
            _bump(s, 0)
