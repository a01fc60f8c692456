"""Intra sample prediction (8.4.4.2), with the residual added block by block.

The neighbouring samples lie in one line: p[-1][2N-1] up to the corner at index 2N, then along the top.
"""

from hevcl.native.intrinsics import clip3
from hevcl.native.marks import inlined, native
from hevcl.native.records import Records
from hevcl.plan.layout import Samples
from hevcl.plan.planes import bit_depth, map_entry, plane_place
from hevcl.plan.records import (
    DC,
    EDGE_FILTERED,
    HAS_CORNER,
    HAS_TOP,
    HEADER,
    INTRA_BLOCK,
    IS_INTRA,
    PCM,
    PLANAR,
    SMOOTHED,
)
from hevcl.plan.tables import INTRA_ANGLE, INVERSE_ANGLE

SCRATCH_SHAPE = (2, 32 * 32)  # of int64


@native
def gather(header: HEADER, block: INTRA_BLOCK, picture: Samples, edges: Samples, p: Samples) -> None:
    """8.4.4.2.2: read the neighbours, and substitute those that are unavailable."""
    size, plane = 1 << block.log2_size, block.plane + 0
    origin, pitch = plane_place(header, plane)
    found = False
    for index in range(4 * size + 1):
        dx, dy = max(index - 2 * size, 0) - 1, max(2 * size - index, 0) - 1
        if dy >= 0:
            available = dy < block.left
        elif dx < size:
            available = block.flags & (HAS_TOP if dx >= 0 else HAS_CORNER) != 0
        else:
            available = dx - size < block.top_right
        if available and header.constrained_intra_pred:
            available = map_entry(header, edges, plane, block.x + dx, block.y + dy) & IS_INTRA != 0
        if not available:
            p[index] = p[index - 1] if index else 1 << (bit_depth(header, plane) - 1)
            continue
        p[index] = picture[origin + (block.y + dy) * pitch + block.x + dx]
        if not found:
            found = True
            for earlier in range(index):
                p[earlier] = p[index]


@native
def _smooth(header: HEADER, block: INTRA_BLOCK, p: Samples) -> None:
    """8.4.4.2.3."""
    size = 1 << block.log2_size
    bottom, corner, right = p[0], p[2 * size], p[4 * size]
    bend = max(abs(corner + bottom - 2 * p[size]), abs(corner + right - 2 * p[3 * size]))
    if (
        header.strong_intra_smoothing
        and block.plane == 0
        and size == 32
        and bend < 1 << (header.bit_depth_luma - 5)
    ):
        for step in range(1, 64):
            p[64 - step] = ((64 - step) * corner + step * bottom + 32) >> 6
            p[64 + step] = ((64 - step) * corner + step * right + 32) >> 6
        return
    before = bottom
    for index in range(1, 4 * size):
        before, p[index] = p[index], (before + 2 * p[index] + p[index + 1] + 2) >> 2


@inlined
def _planar(block: INTRA_BLOCK, p: Samples, predicted: Samples) -> None:
    """8.4.4.2.4."""
    size = 1 << block.log2_size
    for y in range(size):
        for x in range(size):
            across = (size - 1 - x) * p[2 * size - 1 - y] + (x + 1) * p[3 * size + 1]
            down = (size - 1 - y) * p[2 * size + 1 + x] + (y + 1) * p[size - 1]
            predicted[y * size + x] = (across + down + size) >> (block.log2_size + 1)


@inlined
def _dc(block: INTRA_BLOCK, p: Samples, predicted: Samples) -> None:
    """8.4.4.2.5."""
    size = 1 << block.log2_size
    total = size
    for index in range(size):
        total += p[2 * size - 1 - index] + p[2 * size + 1 + index]
    value = total >> (block.log2_size + 1)
    for index in range(size * size):
        predicted[index] = value
    if block.flags & EDGE_FILTERED:
        predicted[0] = (p[2 * size - 1] + 2 * value + p[2 * size + 1] + 2) >> 2
        for index in range(1, size):
            predicted[index] = (p[2 * size + 1 + index] + 3 * value + 2) >> 2
            predicted[index * size] = (p[2 * size - 1 - index] + 3 * value + 2) >> 2


@inlined
def _angular(block: INTRA_BLOCK, p: Samples, predicted: Samples, largest: int) -> None:
    """8.4.4.2.6. Modes below 18 are the others' mirror image."""
    size, angle, inverse = 1 << block.log2_size, INTRA_ANGLE[block.mode], INVERSE_ANGLE[block.mode]
    direction, along_step, away_step = (1, 1, size) if block.mode >= 18 else (-1, size, 1)

    def ref(x: int) -> int:
        return p[2 * size + direction * (x if x >= 0 else -((x * inverse + 128) >> 8))]

    for away in range(size):
        whole, fraction = ((away + 1) * angle) >> 5, ((away + 1) * angle) & 31
        for along in range(size):
            value = ref(along + whole + 1)
            if fraction:
                value = ((32 - fraction) * value + fraction * ref(along + whole + 2) + 16) >> 5
            predicted[away * away_step + along * along_step] = value
        if angle == 0 and block.flags & EDGE_FILTERED:
            side = p[2 * size - direction * (away + 1)]
            predicted[away * away_step] = clip3(0, largest, ref(1) + ((side - ref(0)) >> 1))


@native
def intra(
    header: HEADER,
    blocks: Records,
    residuals: Samples,
    edges: Samples,
    picture: Samples,
    scratch: Samples,
) -> None:
    """`edges` is read only for constrained intra prediction."""
    p, predicted = scratch[0], scratch[1]
    for block in blocks:
        size, largest = 1 << block.log2_size, (1 << bit_depth(header, block.plane + 0)) - 1
        gather(header, block, picture, edges, p)
        if block.flags & SMOOTHED:
            _smooth(header, block, p)
        if block.mode == PLANAR:
            _planar(block, p, predicted)
        elif block.mode == DC:
            _dc(block, p, predicted)
        elif block.mode != PCM:
            _angular(block, p, predicted, largest)
        origin, pitch = plane_place(header, block.plane + 0)
        for y in range(size):
            for x in range(size):
                value = predicted[y * size + x] if block.mode != PCM else 0
                if block.residual >= 0:
                    value += residuals[block.residual + y * size + x]
                picture[origin + (block.y + y) * pitch + block.x + x] = clip3(0, largest, value)
