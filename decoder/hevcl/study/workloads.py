"""A sample of a stream as the model's counts. It is parsed, and no pixel is decoded."""

import contextlib
from collections import defaultdict

import numpy as np

from hevcl.container.byte_input import Input
from hevcl.container.source import open_source
from hevcl.errors import InputError
from hevcl.model.counts import count
from hevcl.model.pricing import Workload
from hevcl.native.records import Records
from hevcl.plan.records import SLICE_I
from hevcl.study.plans import parsed_pictures

MOST_PICTURES, _MOST_BYTES, PIECES = 480, 16 << 20, 4
_MOST_READ = 1 << 30  # of a longer input, the pieces are from its beginning


class _Pieces:
    """Picks the pictures of a few pieces that are spread over a stream. Each begins at a key picture."""

    def __init__(self, size: int | None, pictures: float) -> None:
        is_short = size is None or (pictures <= MOST_PICTURES and size <= _MOST_BYTES)
        count = 1 if is_short else PIECES
        self._starts = [min(size or 0, _MOST_READ) * piece // count for piece in reversed(range(count))]
        self._room = MOST_PICTURES // count, _MOST_BYTES // count
        self._pictures = self._bytes = 0  # that the piece may still take
        self._taken: set[int] = set()

    def __call__(self, table: Records) -> Records | None:
        """None once no more are wanted."""
        rows = []
        for row, picture in enumerate(table):
            is_full = min(self._pictures, self._bytes) <= 0
            is_due = self._starts and picture["offset"] >= self._starts[-1] and picture["is_key"]
            if is_full and (is_due or not self._taken):
                self._starts.pop()
                (self._pictures, self._bytes), is_full = self._room, False
            references = [
                each for each in picture["slot_numbers"][: picture["slot_count"]].tolist() if each >= 0
            ]
            if not is_full and (picture["slice_type"] == SLICE_I or self._taken.issuperset(references)):
                rows.append(row)
                self._taken.add(int(picture["number"]))
                self._pictures, self._bytes = self._pictures - 1, self._bytes - int(picture["nbytes"])
        return table[rows] if rows or self._starts or min(self._pictures, self._bytes) > 0 else None


def sampled_workload(what: Input) -> Workload:
    """The workload of the size and format that most of the sampled pictures have."""
    by_layout = defaultdict(list)
    with open_source(what) as source:
        pieces = _Pieces(source.size, source.estimated_pictures[0])
        with contextlib.closing(parsed_pictures(source, sorts_intra=True, pick=pieces)) as pictures:
            for parsed in pictures:
                reaches = np.max([plan.section("reaches") for plan in parsed.plans], 0)
                is_read = reaches.reshape(-1, len(parsed.sources)).any(0)
                read = [number for number, used in zip(parsed.sources, is_read, strict=True) if used]
                counts = count(parsed.plans, parsed.layout, parsed.coded.nbytes)
                by_layout[parsed.layout].append(
                    (parsed.coded.number, counts, read, parsed.sps.height_in_ctbs)
                )
    if not by_layout:
        raise InputError(f"{source.name}: has no picture that can be decoded")
    layout = max(by_layout, key=lambda each: len(by_layout[each]))
    numbers, all_counts, all_read, rows = zip(*by_layout[layout], strict=True)
    places = {number: place for place, number in enumerate(numbers)}
    references = [[places[number] for number in own if number in places] for own in all_read]
    return Workload(all_counts, references, layout, rows[0])
