"""A palette's samples (8.4.4.2.7), and the adaptive colour transform (8.6.8), among the residuals."""

from hevcl.native.intrinsics import clip3
from hevcl.native.marks import native
from hevcl.native.records import Records
from hevcl.plan.layout import Samples
from hevcl.plan.planes import bit_depth, subsampling
from hevcl.plan.records import BYPASS, ENDS_COLOUR_TRANSFORM, HEADER, PALETTE, POSITION_BITS, TRANSFORM_BLOCK
from hevcl.plan.tables import LEVEL_SCALE
from hevcl.stages.reference.transform import residual_limit


@native
def _palette(
    header: HEADER, block: TRANSFORM_BLOCK, luma: TRANSFORM_BLOCK, words: Records, residuals: Samples
) -> None:
    size, luma_size, (shift_x, shift_y) = (
        1 << block.log2_size,
        1 << luma.log2_size,
        subsampling(header, block.plane + 0),
    )
    indices, top = luma.first_coefficient - luma_size * luma_size // 4, (block.y << shift_y) - luma.y
    for y in range(size):
        for x in range(size):
            place = (top + (y << shift_y)) * luma_size + (x << shift_x)
            index = words[indices + place // 4] >> 8 * (place % 4) & 255
            if index < block.last_x:
                residuals[block.residual + y * size + x] = words[block.first_coefficient + index]
    for escape in words[block.first_coefficient + block.last_x :][: block.coefficient_count]:
        value = escape >> POSITION_BITS
        if block.kind == PALETTE:
            value = ((value * LEVEL_SCALE[block.qp % 6] << block.qp // 6) + 32) >> 6
        largest = (1 << bit_depth(header, block.plane + 0)) - 1
        residuals[block.residual + (escape >> 5 & 31) * size + (escape & 31)] = clip3(0, largest, value)


@native
def _colour_transform(header: HEADER, first: int, count: int, is_lossless: bool, residuals: Samples) -> None:
    deeper, limit = max(header.bit_depth_luma, header.bit_depth_chroma), residual_limit(residuals)
    up_y, up_c = deeper - header.bit_depth_luma, deeper - header.bit_depth_chroma
    for at in range(first, first + count):
        y, cg, co = residuals[at] + 0, residuals[at + count] + 0, residuals[at + 2 * count] + 0
        if is_lossless:
            up_y = up_c = 0
        else:
            y, cg, co = y << up_y, cg << up_c + 1, co << up_c + 1
        between = y - (cg >> 1)
        green, blue = between + cg, between - (co >> 1)
        for plane, value in enumerate((green, blue, blue + co)):
            shift = up_c if plane else up_y
            residuals[at + plane * count] = clip3(-limit, limit, (value + (1 << shift >> 1)) >> shift)


@native
def screen_residuals(header: HEADER, blocks: Records, words: Records, residuals: Samples) -> None:
    """The blocks are those of whole coding units, and have been through `transform`."""
    for index in range(len(blocks)):
        block = blocks[index]
        if block.kind >= PALETTE:
            _palette(header, block, blocks[index - block.luma_distance], words, residuals)
        elif block.flags & ENDS_COLOUR_TRANSFORM:
            luma = blocks[index - 2]
            is_lossless = luma.kind == blocks[index - 1].kind == block.kind == BYPASS
            _colour_transform(header, luma.residual + 0, 1 << 2 * block.log2_size, is_lossless, residuals)
