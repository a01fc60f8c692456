"""Blocks while a plan is being made, and how they are packed into one."""

from typing import Any, NamedTuple

import numpy as np

from hevcl.native.memory import page_aligned, round_up
from hevcl.native.records import Records, RecordType
from hevcl.plan import records as p

Block = dict[str, Any]  # a record's fields; those left out are 0


class Unit(NamedTuple):
    """What the blocks of a coding unit share."""

    x: int
    y: int
    log2_size: int
    intra: bool
    bypass: bool
    info: int
    outer_edges: int


class Square(NamedTuple):
    """A square block, in the plane's own samples."""

    plane: int
    x: int
    y: int
    log2_size: int


def as_records(blocks: list[Block], kind: RecordType) -> Records:
    records = np.zeros(len(blocks), kind)
    for name in kind.dtype.names or ():
        if any(name in block for block in blocks):
            records[name] = [block.get(name, 0) for block in blocks]
    return records


def pack(fields: dict[str, int], sections: dict[str, np.ndarray]) -> p.Plan:
    header, end = np.zeros(1, p.HEADER), round_up(p.HEADER.itemsize, 64)
    places: list[tuple[int, np.ndarray]] = [(0, header)]
    for name, records in sections.items():
        header[f"{name}_offset"], header[f"{name}_count"] = end, len(records)
        stored = _with_a_stale_block(records)
        places.append((end, stored))
        end = round_up(end + stored.nbytes, 64)
    for name, value in (fields | {"nbytes": end}).items():
        header[name] = value
    memory = page_aligned(end)
    for offset, records in places:
        memory[offset : offset + records.nbytes] = records.view(np.uint8)
    return p.Plan(memory)


def _with_a_stale_block(records: np.ndarray) -> np.ndarray:
    """A kernel that goes past the end of a list draws its last block again, in the picture's corner."""
    if "x" not in (records.dtype.names or ()) or not len(records):
        return records
    longer = np.zeros(len(records) + 1, records.dtype)
    longer[:-1], longer[-1] = records, records[-1]
    longer["x"][-1] = longer["y"][-1] = 0
    return longer
