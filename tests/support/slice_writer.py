"""Writes slice data (7.3.8) without residuals, with coding blocks from 8 and AMP on."""

import itertools
from typing import NamedTuple

import numpy as np

from tests.support.cabac_encoder import INIT_VALUES, Encoder, initial_state

# Each PartMode's bins where AMP is allowed, and its blocks' x, y, width and height in quarters of the unit.
PARTITIONS = {
    "2Nx2N": ("1", [(0, 0, 4, 4)]),
    "2NxN": ("011", [(0, 0, 4, 2), (0, 2, 4, 2)]),
    "Nx2N": ("001", [(0, 0, 2, 4), (2, 0, 2, 4)]),
    "2NxnU": ("0100", [(0, 0, 4, 1), (0, 1, 4, 3)]),
    "2NxnD": ("0101", [(0, 0, 4, 3), (0, 3, 4, 1)]),
    "nLx2N": ("0000", [(0, 0, 1, 4), (1, 0, 3, 4)]),
    "nRx2N": ("0001", [(0, 0, 3, 4), (3, 0, 1, 4)]),
}


class Vector(NamedTuple):
    """What a block that is not merged codes for one list."""

    mvd: tuple[int, int] = (0, 0)
    ref_idx: int = 0
    mvp_flag: int = 0


class Pcm(NamedTuple):
    size: int


class Intra(NamedTuple):
    """A most probable mode, in one transform block: 8 or 16 a side, in 4:2:0."""

    size: int
    candidate: int = 0


class Inter(NamedTuple):
    """Each block is a merge_idx, or a Vector or None for each list. A lone merged block is skipped."""

    size: int
    blocks: list
    partition: str = "2Nx2N"
    residual: tuple | None = None  # for screen_writer.py

    def places(self, x, y):
        quarters = np.array(PARTITIONS[self.partition][1])
        return [tuple(place) for place in (quarters * self.size // 4 + (x, y, 0, 0)).tolist()]


class SubstreamWriter:
    """The CTUs that one slice has in one tile. `units` are by position, and PCM fills the rest."""

    def __init__(self, stream, slice_type, qp, counts, merge_candidates, units, samples):
        self._stream, self._slice_type, self._counts = stream, slice_type, counts
        self._merge_candidates, self._units, self._samples = merge_candidates, units, samples
        self._slice_qp = qp
        self._written = {}  # CtDepth and cu_skip_flag for each 8×8
        self._encoder = Encoder(
            ((name, increment), initial_state(value, qp))
            for name, by_type in INIT_VALUES.items()
            for increment, value in enumerate(by_type["IPB".index(slice_type)])
        )

    def write(self, ctbs, ends_slice):
        """Yields each substream. With wavefronts, the CTBs are two or more whole columns."""
        rows = [list(row) for _, row in itertools.groupby(ctbs, lambda ctb: ctb[1] * self._stream.wavefronts)]
        for row in rows:
            for ctb in row:
                self._quadtree(*ctb, self._stream.ctb_size, 0)
                self._encoder.terminate(ends_slice and ctb == ctbs[-1])  # end_of_slice_segment_flag
                if ctb in row[:2]:
                    saved = self._synchronised()
            if not ends_slice or row is not rows[-1]:
                self._encoder.terminate(1)  # end_of_subset_one_bit
            yield self._encoder.data
            vars(self).update(saved)

    def _synchronised(self):
        """The attributes that the next row of wavefronts starts with (9.3.2.4)."""
        return {"_encoder": Encoder(self._encoder.states)}

    def _flag(self, name, value, increment=0):
        self._encoder.decision((name, increment), int(value))

    def _neighbours(self, x, y):
        return [self._written[place] for place in ((x - 8, y), (x, y - 8)) if place in self._written]

    def _quadtree(self, x, y, size, depth):
        width, height = self._stream.width, self._stream.height
        if x >= width or y >= height:
            return
        fits = x + size <= width and y + size <= height
        inside = [u for (ux, uy), u in self._units.items() if x <= ux < x + size and y <= uy < y + size]
        splits = not fits or any(unit.size < size for unit in inside)
        if fits and size > 8:
            self._flag("split_cu_flag", splits, sum(other > depth for other, _ in self._neighbours(x, y)))
        if splits:
            for dy, dx in np.ndindex(2, 2):
                self._quadtree(x + dx * size // 2, y + dy * size // 2, size // 2, depth + 1)
        else:
            assert len(inside) == ((x, y) in self._units), "units overlap or are out of line"
            self._coding_unit(x, y, inside[0] if inside else Pcm(size), depth)

    def _coding_unit(self, x, y, unit, depth):
        is_inter = isinstance(unit, Inter)
        skips = is_inter and unit.partition == "2Nx2N" and isinstance(unit.blocks[0], int)
        if self._slice_type != "I":
            self._flag("cu_skip_flag", skips, sum(skipped for _, skipped in self._neighbours(x, y)))
            if not skips:
                self._flag("pred_mode_flag", not is_inter)
        for dy, dx in np.ndindex(unit.size // 8, unit.size // 8):
            self._written[x + 8 * dx, y + 8 * dy] = depth, skips
        if skips:
            self._merge_idx(unit.blocks[0])
        elif is_inter:
            self._inter_unit(unit, depth)
        else:
            self._intra_unit(x, y, unit)

    def _intra_unit(self, x, y, unit):
        if unit.size == 8:
            self._flag("part_mode", 1)
        self._encoder.terminate(isinstance(unit, Pcm))  # pcm_flag
        if isinstance(unit, Intra):
            self._flag("prev_intra_luma_pred_flag", 1)
            self._encoder.truncated_unary(unit.candidate, 2)  # mpm_idx
            self._flag("intra_chroma_pred_mode", 0)
            self._flag("cbf_chroma", 0)
            self._flag("cbf_chroma", 0)
            self._flag("cbf_luma", 0, 1)
            return
        for plane, block in enumerate(self._stream.blocks(self._samples, x, y, unit.size, unit.size)):
            depth = self._stream.pcm_depths[plane > 0]
            top_bits = self._stream.bit_depth - 1 - np.arange(depth)
            self._encoder.data += np.packbits(block[..., None] >> top_bits & 1).tobytes()

    def _inter_unit(self, unit, depth):
        bins = PARTITIONS[unit.partition][0][: 2 if unit.size == 8 else 4]
        for value, increment in zip(bins, (0, 1, 3), strict=False):
            self._flag("part_mode", value, increment)
        if len(bins) == 4:
            self._encoder.bypass(int(bins[3]))
        for block, (_, _, width, height) in zip(unit.blocks, unit.places(0, 0), strict=True):
            self._flag("merge_flag", isinstance(block, int))
            if isinstance(block, int):
                self._merge_idx(block)
                continue
            if self._slice_type == "B":
                if width + height > 12:
                    self._flag("inter_pred_idc", all(block), depth)
                if not all(block):
                    self._flag("inter_pred_idc", block[0] is None, 4)
            for vector, count in zip(block, self._counts, strict=True):
                if vector:
                    self._encoder.truncated_unary(vector.ref_idx, count - 1, [("ref_idx", 0), ("ref_idx", 1)])
                    self._mvd(vector.mvd)
                    self._flag("mvp_flag", vector.mvp_flag)
        self._flag("rqt_root_cbf", unit.residual is not None)

    def _merge_idx(self, index):
        self._encoder.truncated_unary(index, self._merge_candidates - 1, [("merge_idx", 0)])

    def _mvd(self, mvd):
        for value in mvd:
            self._flag("abs_mvd_greater0_flag", value != 0)
        for value in filter(None, mvd):
            self._flag("abs_mvd_greater1_flag", abs(value) > 1)
        for value in filter(None, mvd):
            if abs(value) > 1:
                self._encoder.exp_golomb(abs(value) - 2, 1)
            self._encoder.bypass(value < 0)
