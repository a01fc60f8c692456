"""The memory of one thread's PARSER record, and what only Python can do for it."""

import ctypes
from typing import Any

from hevcl.entropy.cabac import PADDING, DataEndsError
from hevcl.entropy.contexts import SUCCESSORS
from hevcl.entropy.scans import SIG_CONTEXTS
from hevcl.entropy.slice_data import CUT_SHORT, DAMAGED
from hevcl.entropy.state import CODING, CTB_RUN, JOB, MARK, PARSER
from hevcl.errors import BitstreamError
from hevcl.native.memory import Bytes, page_aligned
from hevcl.native.records import BYTE, INT32, INT64, at
from hevcl.plan.records import CTB, INTRA_BLOCK, LEAF, PREDICTION_BLOCK, SLICE, TRANSFORM_BLOCK, WEIGHTS

_LONG_LIST_BYTES = 5 << 20  # from here on, huge pages pay
SPARE = 8192  # more than one block adds to a list

# Each list's records, the most that 16 luma samples can need, and more than a coded byte usually does.
BLOCK_LISTS = {
    "leaves": (LEAF, 1, 2),
    "prediction_blocks": (PREDICTION_BLOCK, 1, 1),
    "transform_blocks": (TRANSFORM_BLOCK, 3, 2),
    "coefficients": (INT64, 116, 6),
    "intra_blocks": (INTRA_BLOCK, 3, 2),
}


class Parser:
    """Lists for the worst case would take 300 MB of addresses at 4K, so they grow as pictures need."""

    def __init__(self) -> None:
        self._memory = page_aligned(PARSER.itemsize)
        self._memory.view(PARSER)[0]["successors"] = SUCCESSORS
        self._memory.view(PARSER)[0]["sig_contexts"]["rows"] = SIG_CONTEXTS
        self.address = self._memory.ctypes.data
        self.state = at(self.address, PARSER)
        self._lists: dict[str, Bytes] = {}

    def skip_segment(self, job: JOB, error: BitstreamError) -> int:
        """Have the segment that raised this concealed. Returns its byte in the input."""
        s = self.state
        s.segment_failed = CUT_SHORT if isinstance(error, DataEndsError) else DAMAGED
        offsets = job.data + job.slice_count * SLICE.itemsize + job.weights_count * WEIGHTS.itemsize
        return ctypes.c_int64.from_address(offsets + s.segment * INT64.itemsize).value

    def grow(self, job: JOB) -> bool:
        """After ListsTooShort. The picture is then parsed from its start. False if no list can need more."""
        s, header = self.state, at(job.coding, CODING).header
        s.started, units, ctbs = (
            0,
            header.width * header.height // 16,
            header.width_in_ctbs * header.height_in_ctbs,
        )
        grew = self._reserve("ctbs", CTB, ctbs) | self._reserve("ctb_runs", CTB_RUN, ctbs)
        grew |= self._reserve("row_marks", MARK, ctbs + 1)
        if job.nbytes + PADDING > s.payload.capacity:
            grew |= self._reserve("payload", BYTE, 2 * job.nbytes + PADDING)
        for name, (dtype, most, a_byte) in BLOCK_LISTS.items():
            items, worst = getattr(s, name), units * most + SPARE
            likely = worst // 16 + a_byte * job.nbytes + SPARE
            was_full = items.count + SPARE > items.capacity
            grew |= self._reserve(name, dtype, min(worst, max(likely, 4 * items.capacity * was_full)))
        for name in ("generations", "block_generations"):
            self._reserve(name, INT32, s.intra_blocks.capacity)
        return grew

    def _reserve(self, name: str, dtype: Any, capacity: int) -> bool:
        items, nbytes = getattr(self.state, name), capacity * dtype.itemsize
        if capacity <= items.capacity:
            return False
        self._lists[name] = page_aligned(nbytes, sparse=nbytes < _LONG_LIST_BYTES)
        items.address, items.capacity = self._lists[name].ctypes.data, capacity
        return True
