"""What the stream says about a picture's blocks, as arrays that do not depend on the plan's layout."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from hevcl.native.records import Records
from hevcl.native.uninterrupted import load
from hevcl.plan import records as plan
from hevcl.plan.layout import Samples
from hevcl.plan.records import SECTIONS, Plan
from hevcl.syntax.active_sets import layout_of
from hevcl.syntax.sps import Sps

MOTION_VECTOR = np.dtype(
    [
        ("x", "i2"),
        ("y", "i2"),
        ("width", "i2"),
        ("height", "i2"),
        ("list", "i1"),
        ("mv_x", "i2"),
        ("mv_y", "i2"),
        ("ref_poc", "i4"),
        ("ref_idx", "i1"),
        ("merged", "?"),
        ("skipped", "?"),
    ],
    align=True,
)


class SideData:
    """How a frame was coded. Each array is worked out when it is first read.

    Positions are in luma samples of the coded picture, which can be a little larger than the frame:
    the frame's sample (x, y) lies at (x + window[0], y + window[1]). Both offsets are 0 in nearly
    all streams. A *map* has an entry for each 4×4 luma samples of the coded picture, so the sample
    at (x, y) is described by `map[y // 4, x // 4]`. Where the colour planes are coded separately,
    vectors and maps describe the first.

    Attributes:
        window: The frame's x, y, width and height in the coded picture.
        ctu_size: The side of a coding tree unit, in luma samples.
    """

    # The values of `prediction_mode`
    INTRA: ClassVar[int] = 0
    INTER: ClassVar[int] = 1
    SKIP: ClassVar[int] = 2
    CONCEALED: ClassVar[int] = 3
    PALETTE: ClassVar[int] = 4
    COPIED: ClassVar[int] = 5
    NO_REFERENCE: ClassVar[int] = -(1 << 31)  # in `ref_poc`, since any small number can be a POC

    def __init__(self, sps: Sps, plans: Sequence[Plan], slot_pocs: Sequence[int], residual: bool) -> None:
        """It holds none of the decoder's memory."""
        layout, (left, right, top, bottom) = layout_of(sps), sps.crop
        self.window: tuple[int, int, int, int] = (
            left,
            top,
            layout.width - left - right,
            layout.height - top - bottom,
        )
        self.ctu_size: int = 1 << plans[0].header.ctb_log2
        self._layout, self._slot_pocs = layout, slot_pocs
        self._leaves = _copy(plans[0], "leaves")
        self._inter_blocks = _copy(plans[0], "prediction_blocks")
        self._intra_blocks = _copy(plans[0], "intra_blocks")
        self._ctbs = [_copy(each, "ctbs") for each in plans]
        self._plans = [each.data.copy() for each in plans] if residual else None

    @cached_property
    def motion_vectors(self) -> npt.NDArray[Any]:
        """A structured array with a row for each prediction block and list, in decoding order.

        | field | type | meaning |
        | --- | --- | --- |
        | x, y, width, height | int16 | the block |
        | list | int8 | 0 or 1; a bi-predicted block has a row for each |
        | mv_x, mv_y | int16 | from the block to its source in the reference, in quarter samples |
        | ref_poc | int32 | the reference's picture order count; compare with `frame.poc` |
        | ref_idx | int8 | the reference's place in the slice's list |
        | merged | bool | the motion was taken from a merge candidate |
        | skipped | bool | merged, in a coding unit that codes nothing else |

        Intra and concealed blocks have no rows.
        """
        used = np.flatnonzero(_both_lists(self._inter_blocks, "ref_idx") >= 0)
        blocks = self._inter_blocks.take(used >> 1)
        rows = np.zeros(len(used), MOTION_VECTOR)
        for name in ("x", "y", "width", "height"):
            rows[name] = blocks[name]
        rows["list"] = used & 1
        vectors = _both_lists(self._inter_blocks, "mv").take(used)
        rows["mv_x"], rows["mv_y"] = vectors, vectors >> 16
        pocs = np.array(self._slot_pocs, np.int64)
        rows["ref_poc"] = pocs.take(_both_lists(self._inter_blocks, "slot").take(used))
        rows["ref_idx"] = _both_lists(self._inter_blocks, "ref_idx").take(used)
        rows["merged"], rows["skipped"] = blocks["flags"] & plan.MERGED, blocks["flags"] & plan.SKIPPED
        return rows

    @cached_property
    def motion(self) -> npt.NDArray[np.int16]:
        """A map of vectors in quarter samples, indexed [row, column, list, x or y]; 0 if there is none."""
        blocks = self._inter_blocks
        vectors = np.stack([blocks["mv"], blocks["mv"] >> 16], axis=-1).astype(np.int16)
        return _spread(vectors, self._inter_owners, 0)

    @cached_property
    def ref_poc(self) -> npt.NDArray[np.int32]:
        """A map of the POC that `motion` points to, indexed [row, column, list], or `NO_REFERENCE`."""
        blocks = self._inter_blocks
        pocs = np.array([*self._slot_pocs, self.NO_REFERENCE], np.int64).astype(np.int32)
        slots = np.where(blocks["ref_idx"] >= 0, blocks["slot"], -1)
        return _spread(pocs[slots], self._inter_owners, self.NO_REFERENCE)

    @cached_property
    def qp(self) -> npt.NDArray[np.int8]:
        """A map of QpY: at most 51, and below 0 only past 8 bits. It is 0 where concealed.

        A coding unit without a residual has the QP that was predicted for it.
        """
        return _spread((self._leaves["info"] >> 8).astype(np.int8), self._leaf_owners, 0)

    @cached_property
    def coding_block_size(self) -> npt.NDArray[np.uint8]:
        """A map of the coding block's side, 8 to 64. A block starts at a multiple of its size."""
        return _spread(1 << self._leaves["cu_log2"].astype(np.uint8), self._leaf_owners, 0)

    @cached_property
    def transform_block_size(self) -> npt.NDArray[np.uint8]:
        """A map of the luma transform block's side, 4 to 32, or the coding block's if it has none."""
        return _spread(1 << self._leaves["log2_size"].astype(np.uint8), self._leaf_owners, 0)

    @cached_property
    def prediction_mode(self) -> npt.NDArray[np.uint8]:
        """A map of `INTRA` (0), `INTER` (1), `SKIP` (2), or `CONCEALED` (3) where data was lost.

        Screen content also has `PALETTE` (4), and `COPIED` (5) for a block that refers to its own picture.
        """
        kinds = {plan.CONCEALED: self.CONCEALED, plan.COPIED: self.COPIED, plan.SKIPPED: self.SKIP}
        modes = np.select(
            [self._inter_blocks["flags"] & flag != 0 for flag in kinds], list(kinds.values()), self.INTER
        )
        return self._with_palettes(
            _spread(modes.astype(np.uint8), self._inter_owners, self.INTRA), self.PALETTE
        )

    @cached_property
    def intra_mode(self) -> npt.NDArray[np.int8]:
        """A map of the luma intra mode: 0 planar, 1 DC, 2 to 34 angular, 35 PCM, and -1 for all else."""
        blocks = self._intra_blocks[
            (self._intra_blocks["plane"] == 0) & (self._intra_blocks["mode"] != plan.COPY)
        ]
        sizes = 1 << blocks["log2_size"]
        return self._with_palettes(_spread(blocks["mode"], self._owners(blocks, sizes, sizes), -1), -1)

    @cached_property
    def ctu_bits(self) -> npt.NDArray[np.int32]:
        """The bits of slice data that each coding tree unit took, indexed [row, column]."""
        bits = np.sum([ctbs["bits"] for ctbs in self._ctbs], axis=0, dtype=np.int32)
        return bits.reshape(-(-self._layout.height // self.ctu_size), -1)

    @cached_property
    def residual(self) -> tuple[Samples, ...] | None:
        """What was added to the prediction, before clipping and the in-loop filters.

        None unless the video was opened with `residual=True`. The planes are cropped like
        `frame.planes`, and are int16, or int32 past 12 bits. It is 0 in PCM and palette blocks.
        """
        return (
            None
            if self._plans is None
            else load("hevcl.output.residual").residual_planes(
                self._layout, map(Plan, self._plans), self.window
            )
        )

    @cached_property
    def _leaf_owners(self) -> npt.NDArray[np.int32]:
        sizes = 1 << self._leaves["log2_size"]
        return self._owners(self._leaves, sizes, sizes)

    @cached_property
    def _inter_owners(self) -> npt.NDArray[np.int32]:
        return self._owners(self._inter_blocks, self._inter_blocks["width"], self._inter_blocks["height"])

    def _with_palettes(self, values: Records, value: int) -> Records:
        if self._layout.format.screen_content:
            values[
                _spread(self._leaves["info"] & plan.IS_PALETTE == plan.IS_PALETTE, self._leaf_owners, 0)
            ] = value
        return values

    def _owners(self, blocks: Records, widths: Records, heights: Records) -> npt.NDArray[np.int32]:
        """A map of which block covers each place, counted from 1; 0 is none.

        Summing down and across turns four marked corners into a filled rectangle. Blocks do not
        overlap, so no two have the same corner in the same place.
        """
        rows, columns = self._layout.height // 4, self._layout.width // 4
        left, top = blocks["x"] >> 2, blocks["y"] >> 2
        right, bottom = np.minimum(left + (widths >> 2), columns), np.minimum(top + (heights >> 2), rows)
        numbers = np.arange(1, len(blocks) + 1, dtype=np.int32)
        marks = np.zeros((rows + 1, columns + 1), np.int32)
        marks[top, left] += numbers
        marks[top, right] -= numbers
        marks[bottom, left] -= numbers
        marks[bottom, right] += numbers
        return marks[:-1, :-1].cumsum(0, np.int32).cumsum(1, np.int32)


def _copy(source: Plan, name: str) -> Records:
    # NumPy would copy records a field at a time.
    return np.frombuffer(source.section(name).view(np.uint8).tobytes(), SECTIONS[name])


def _both_lists(blocks: Records, name: str) -> Records:
    """A field's two values for each block, in one row. Copying each pair as one number is far faster."""
    pairs = blocks[name]
    return pairs.view(f"i{2 * pairs.itemsize}").ravel().view(pairs.dtype)


def _spread(values: Records, owners: npt.NDArray[np.int32], absent: int) -> Records:
    table = np.concatenate([np.full((1, *values.shape[1:]), absent, values.dtype), values])
    return table.take(owners, axis=0)
