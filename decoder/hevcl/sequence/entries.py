"""What an index keeps of each picture, and the pictures that a frame depends on."""

import numpy as np

from hevcl.native.intrinsics import array_at, record_at, trailing_zeros
from hevcl.native.marks import entry_point, native
from hevcl.native.records import (
    BYTE,
    I32,
    INT32,
    INT64,
    U8,
    Record,
)
from hevcl.plan.records import SLICE_I
from hevcl.sequence.state import CODED_PICTURE, MISSING

NOT_SHOWN, NOT_YET_SHOWN = -1, np.iinfo(np.int32).max  # in place of a frame


class ENTRY(Record):
    references: int  # bit n for the picture n before it. Bit 0 stands for all that are too far back
    base_offset: int
    seconds: float
    duration: float
    number: I32
    frame: I32
    origin: I32  # the last point from which all that it is predicted from can be decoded
    is_key: U8
    is_reference: U8
    is_shown: U8
    starts_sequence: U8
    follows_lost_start: U8
    follows_edit: U8


class PROGRESS(Record):
    """How far an index has come.

    `due` lists pictures as a sequencer does, and `numbers` has the picture of each frame.
    """

    pictures: int
    due: int
    frames: int
    origin: int
    lost_starts: int


class NEWS(Record):
    """What a pass has read, and the addresses of the index's arrays, which have room for it."""

    pictures: int
    picture_count: int
    due: int
    due_count: int
    points: int
    point_count: int
    entries: int
    all_due: int
    numbers: int


NEEDED, ASKED = 1, 2
_FURTHEST = 62


@native
def _add_picture(p: PROGRESS, news: NEWS, coded: CODED_PICTURE) -> None:
    entries = array_at(news.entries, coded.number + 1, ENTRY)
    entry = entries[coded.number]
    entry.number, entry.origin, entry.references = coded.number, p.origin, 0
    entry.frame = NOT_YET_SHOWN if coded.is_shown else NOT_SHOWN
    entry.seconds, entry.duration, entry.is_shown = coded.seconds, coded.duration, coded.is_shown
    entry.base_offset, entry.is_key, entry.starts_sequence = (
        coded.base_offset,
        coded.is_key,
        coded.starts_sequence,
    )
    entry.follows_lost_start, entry.follows_edit = coded.follows_lost_start, coded.follows_edit
    for slot in range(0 if coded.slice_type == SLICE_I else coded.slot_count):
        other = coded.slot_numbers[slot]
        if other != MISSING:
            entry.origin = min(entry.origin, entries[other].origin)
            entry.references |= 1 << (coded.number - other if coded.number - other <= _FURTHEST else 0)
    # What the next picture drops, no later one can name.
    entry.is_reference, is_kept = True, False
    for place in range(coded.kept_count):
        is_kept |= coded.kept[place] == coded.number - 1
    if coded.number:
        entries[coded.number - 1].is_reference = is_kept
    p.pictures = coded.number + 1
    p.lost_starts += coded.follows_lost_start


@entry_point(releases_gil=False)
def add_news(progress: int, address: int) -> None:
    """One call, so that no exception leaves half of it. `points` are those after the present origin."""
    p, news, passed = record_at(progress, PROGRESS), record_at(address, NEWS), 0
    pictures = array_at(news.pictures, news.picture_count, CODED_PICTURE)
    points = array_at(news.points, news.point_count, INT64)
    for index in range(len(pictures)):
        if pictures[index].number == p.pictures:
            while passed < len(points) and points[passed] <= p.pictures:
                passed, p.origin = passed + 1, p.origin + 1
            _add_picture(p, news, pictures[index])
    entries = array_at(news.entries, p.pictures, ENTRY)
    for index in range(news.due_count):
        due = array_at(news.due, news.due_count, INT64)[index]
        array_at(news.all_due, p.pictures, INT32)[p.due] = due
        entries[max(due, ~due)].frame = p.frames if due >= 0 else NOT_SHOWN
        if due >= 0:
            array_at(news.numbers, p.pictures, INT32)[p.frames] = due
        p.due, p.frames = p.due + 1, p.frames + (due >= 0)


@entry_point(releases_gil=False)
def mark_needed(first_entry: int, first_role: int, count: int) -> None:
    """Complete the roles of consecutive pictures from a point on.

    Some are ASKED; those that they depend on become NEEDED.
    """
    entries, roles = array_at(first_entry, count, ENTRY), array_at(first_role, count, BYTE)
    far_origin = NOT_YET_SHOWN
    for at in range(count - 1, -1, -1):
        entry = entries[at]
        if entry.is_reference and entry.origin >= far_origin:
            roles[at] |= NEEDED
        near = entry.references & ~1 if roles[at] else 0
        if roles[at] and entry.references & 1:
            far_origin = min(far_origin, entry.origin)
        while near:
            roles[at - trailing_zeros(near)] |= NEEDED
            near &= near - 1
