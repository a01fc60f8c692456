"""Runs the compiled parser on one slice header, and gives what it read as plain values."""

from types import SimpleNamespace

import numpy as np

from hevcl.container.units import Unit, UnitBatch
from hevcl.errors import BitstreamError
from hevcl.native.records import INT64, address
from hevcl.sequence.sequencer import Sequencer
from hevcl.syntax.compiled_bits import explained
from hevcl.syntax.slice_header import InactivePps, slice_segment_header
from hevcl.syntax.slice_records import NO_MSB, SLICE_HEADER


def short_term_pictures(record):
    """(delta_poc, used) of the pictures before the current one, and of those after it."""
    pictures = [(int(record["delta_poc"][i]), int(record["used"]) >> i & 1) for i in range(record["count"])]
    return tuple(pictures[: record["num_negative_pics"]]), tuple(pictures[record["num_negative_pics"] :])


def _long_term_pictures(record):
    """(poc_lsb, used, MSB cycle or None) of each."""
    cycles = [None if cycle == NO_MSB else cycle for cycle in record["delta_poc_msb_cycle_lt"].tolist()]
    return tuple(
        (int(record["poc_lsb_lt"][i]), int(record["long_term_used"]) >> i & 1, cycles[i])
        for i in range(record["long_term_count"])
    )


def _weights(table, counts):
    """The two denominators, then by list and reference the weight and offset of each plane."""
    lists = table["weight_and_offset"].reshape(2, -1, 6).tolist()
    entries = tuple(tuple(map(tuple, rows[:count])) for rows, count in zip(lists, counts, strict=True))
    return (*table["log2_denominator"].tolist(), entries)


def parse_slice_header(nal, pps_by_id, sps_by_id, previous):
    sequencer, batch = Sequencer(on_fault=None), UnitBatch.of([Unit(nal, 0)])
    state = sequencer.state
    sequencer.parameter_sets.sps = {set_id: {0: sps} for set_id, sps in sps_by_id.items()}
    sequencer.parameter_sets.pps = {set_id: {0: pps} for set_id, pps in pps_by_id.items()}
    if previous:
        state.previous = previous.state.header
    while True:
        try:
            slice_segment_header(
                address(state.reader),
                batch.table.ctypes.data,
                address(state.header),
                address(state.previous),
                state.layers,
            )
            break
        except InactivePps:
            sequencer._activate(state.reader.value)
        except BitstreamError as error:
            raise BitstreamError(explained(error, state.reader)) from None
    record = np.frombuffer(state.header, SLICE_HEADER)[0]
    sets = previous.sets if record["dependent_slice_segment_flag"] else sequencer._sets[state.header.sets]
    counts = tuple(record["num_ref_idx_active"].tolist())
    values = {
        name: int(record[name]) for name in SLICE_HEADER.dtype.names if SLICE_HEADER.dtype[name] == INT64
    }
    return SimpleNamespace(
        **values | {"state": state, "sets": sets, "sps": sets.sps, "pps": sets.pps},
        short_term=short_term_pictures(record["references"]["short_term"]),
        long_term=_long_term_pictures(record["references"]),
        num_ref_idx_active=counts,
        list_entries=tuple(tuple(record["list_entry"][which, : counts[which]].tolist()) for which in (0, 1)),
        weights=_weights(record["weights"], counts) if record["has_weights"] else None,
    )
