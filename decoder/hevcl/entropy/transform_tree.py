"""transform_tree and transform_unit (7.3.8.8, 7.3.8.10), with quantisation parameters (8.6.1)."""

from hevcl.entropy import contexts as ctx
from hevcl.entropy.cabac import read_bin, read_bypass, read_exp_golomb
from hevcl.entropy.intra_blocks import Neighbours, add_intra_block, mode_of, neighbours
from hevcl.entropy.residual import new_transform_block, residual_coding
from hevcl.entropy.scans import Z_PLACE
from hevcl.entropy.state import PARSER, append, item
from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import choose, clip3, rarely, trailing_zeros
from hevcl.native.marks import entry_point, inlined, native
from hevcl.plan.records import (
    ENDS_COLOUR_TRANSFORM,
    HAS_CORNER,
    HAS_TOP,
    INTRA_BLOCK,
    IS_CODED,
    LEAF,
    LEFT_EDGE,
    TOP_EDGE,
    TRANSFORM_BLOCK,
)
from hevcl.plan.tables import CHROMA_QP


@native
def set_qp(s: PARSER, qp: int) -> None:
    """Set QpY, and derive Qp'Y, Qp'Cb and Qp'Cr."""
    header = s.coding.header
    s.qp = qp
    s.plane_qp[0] = qp + 6 * (header.bit_depth_luma - 8)
    if s.is_colour_transformed:  # 8.6.2
        s.plane_qp[0] = max(s.plane_qp[0] + s.coding.act_qp_offset[0] + s.slice.act_qp_offset[0], 0)
    depth_offset = 6 * (header.bit_depth_chroma - 8)
    for which in range(2):
        offset = (
            header.cr_qp_offset + s.slice.cr_qp_offset
            if which
            else header.cb_qp_offset + s.slice.cb_qp_offset
        )
        if s.is_colour_transformed:
            offset = s.coding.act_qp_offset[1 + which] + s.slice.act_qp_offset[1 + which]
        index = clip3(-depth_offset, 57, qp + offset + s.chroma_qp_offset[which])
        if header.chroma_format != 1:
            index = min(index, 51)
        elif index >= 30:
            index = index - 6 if index > 43 else CHROMA_QP[index - 30]
        s.plane_qp[1 + which] = index + depth_offset


@inlined
def add_leaf(s: PARSER, x: int, y: int, log2_size: int, coded: int) -> None:
    """The coding unit fills in QpY when it ends, since a later transform unit may change it."""
    outer = LEFT_EDGE * (x == s.cu_x) | TOP_EDGE * (y == s.cu_y)
    leaf = append(s.leaves, LEAF)
    leaf.x, leaf.y, leaf.log2_size, leaf.cu_log2 = x, y, log2_size, s.cu_log2
    leaf.info = (s.leaf_info & ~(outer & ~s.cu_edges)) | IS_CODED * coded


@native
def delta_qp(s: PARSER) -> None:
    """7.3.8.14."""
    delta = 0
    while delta < 5 and read_bin(s, ctx.CU_QP_DELTA_ABS + min(delta, 1)):
        delta += 1
    if delta == 5:
        delta += read_exp_golomb(s, 0)
    if delta and read_bypass(s, 1):
        delta = -delta
    depth_offset = 6 * (s.coding.header.bit_depth_luma - 8)
    if not -(26 + depth_offset // 2) <= delta <= 25 + depth_offset // 2:
        raise BitstreamError("cu_qp_delta_abs is out of range")
    s.qp_delta_coded = 1
    set_qp(s, (s.predicted_qp + delta + 52 + 2 * depth_offset) % (52 + depth_offset) - depth_offset)


@native
def chroma_qp_offset(s: PARSER) -> None:
    """7.3.8.15."""
    enabled = read_bin(s, ctx.CU_CHROMA_QP_OFFSET_FLAG)
    index = 0
    while enabled and index < s.coding.chroma_offset_count - 1 and read_bin(s, ctx.CU_CHROMA_QP_OFFSET_IDX):
        index += 1
    for which in range(2):
        s.chroma_qp_offset[which] = enabled * s.coding.chroma_offsets[which, index]
    s.chroma_offset_coded = 1
    set_qp(s, s.qp)


@native
def _cross_comp_pred(s: PARSER, which: int) -> int:
    """7.3.8.12. Returns ResScaleVal."""
    log2_plus1 = 0
    while log2_plus1 < 4 and read_bin(s, ctx.LOG2_RES_SCALE_ABS_PLUS1 + 4 * which + log2_plus1):
        log2_plus1 += 1
    if log2_plus1 == 0:
        return 0
    return (1 << (log2_plus1 - 1)) * (1 - 2 * read_bin(s, ctx.RES_SCALE_SIGN_FLAG + which))


@inlined
def _add_chroma_blocks(s: PARSER, x: int, y: int, log2_size: int, mode: int, luma: Neighbours) -> None:
    """Those of Cb, and then those of Cr."""
    shift_x, shift_y, size = s.coding.shift_x + 0, s.coding.shift_y + 0, 1 << log2_size
    left, flags, top_right = luma
    upper = min(left >> shift_y, 2 * size), flags, top_right >> shift_x
    lower = clip3(0, 2 * size, left - size), HAS_TOP | HAS_CORNER * (left > 0), 0  # square of 4:2:2
    for plane in (1, 2):
        add_intra_block(s, x, y, log2_size, plane, mode, upper)
        if shift_x != shift_y:
            add_intra_block(s, x, y + size, log2_size, plane, mode, lower)


@inlined
def _chroma_blocks(
    s: PARSER, x: int, y: int, luma_log2: int, cbf: int, part: int, luma: Neighbours, luma_block: int
) -> None:
    """`cbf` has two bits for Cb, then two for Cr. `luma_block` is -1 if luma has no residual."""
    coding = s.coding
    x, y, log2_size = x >> coding.shift_x, y >> coding.shift_y, luma_log2 - coding.shift_x
    part = part if coding.header.chroma_format == 3 else 0
    mode, first_block = mode_of(s, s.chroma_modes, part), s.intra_blocks.count
    if s.is_ordered:
        _add_chroma_blocks(s, x, y, log2_size, mode, luma)
    predicts = rarely(coding.cross_component) and luma_block >= 0
    predicts = predicts and (s.intra == 0 or s.chroma_follows_luma >> (8 * part) & 1 != 0)
    pending = cbf | 5 * (predicts | s.is_colour_transformed)  # both tools are for 4:4:4
    while pending:
        which = trailing_zeros(pending)
        pending &= pending - 1
        plane, block_y, coded = 1 + (which >> 1), y + ((which & 1) << log2_size), cbf >> which & 1
        scale = _cross_comp_pred(s, plane - 1) if rarely(predicts) else 0
        if s.is_ordered and coded | scale | s.is_colour_transformed:
            index = first_block + (which >> (coding.shift_x == coding.shift_y))
            item(s.intra_blocks, index, INTRA_BLOCK).residual = s.residual_samples
        if coded:
            residual_coding(s, x, block_y, log2_size, plane, mode)
        elif scale | s.is_colour_transformed:
            new_transform_block(s, x, block_y, log2_size, plane)
        if rarely(scale != 0):
            index = s.transform_blocks.count - 1
            block = item(s.transform_blocks, index, TRANSFORM_BLOCK)
            block.res_scale, block.luma_distance = scale, index - luma_block


@native
def _tu_residual_act_flag(s: PARSER) -> None:
    follows_luma = s.chroma_follows_luma == (0x01010101 if s.intra_split else 1)
    if (follows_luma or not s.intra) and read_bin(s, ctx.TU_RESIDUAL_ACT_FLAG):
        s.is_colour_transformed = s.has_screen_residuals = 1
        set_qp(s, s.qp)


@native
def _end_colour_transform(s: PARSER) -> None:
    item(s.transform_blocks, s.transform_blocks.count - 1, TRANSFORM_BLOCK).flags |= ENDS_COLOUR_TRANSFORM
    s.is_colour_transformed = 0
    set_qp(s, s.qp)


@inlined
def _transform_unit(s: PARSER, x: int, y: int, log2_size: int, cbf_luma: int, cbf_chroma: int) -> None:
    coding = s.coding
    if coding.colour_transform and cbf_luma | cbf_chroma:
        _tu_residual_act_flag(s)
    if (cbf_luma | cbf_chroma != 0) & (s.qp_delta_coded == 0):
        delta_qp(s)
    if s.chroma_offset_coded == 0 and cbf_chroma and not s.bypass:
        chroma_qp_offset(s)
    add_leaf(s, x, y, log2_size, cbf_luma)

    half = s.cu_log2 - 1
    part = s.intra_split * ((x >> half & 1) + 2 * (y >> half & 1))
    mode = mode_of(s, s.luma_modes, part)
    around, has_residual = (0, 0, 0), cbf_luma | s.is_colour_transformed
    if s.is_ordered:
        around = neighbours(s, x, y, log2_size)
        block = add_intra_block(s, x, y, log2_size, 0, mode, around)
        block.residual = choose(has_residual, s.residual_samples, -1)
    luma_block = s.transform_blocks.count if cbf_luma else -1
    if cbf_luma:
        residual_coding(s, x, y, log2_size, 0, mode)
    elif has_residual:
        new_transform_block(s, x, y, log2_size, 0)

    may_have_chroma = s.is_ordered | cbf_chroma | coding.cross_component | s.is_colour_transformed
    if coding.header.chroma_format == 0 or not may_have_chroma:
        return
    if log2_size == 2 and coding.shift_x:
        # The chroma of four 4x4 luma blocks follows the last of them.
        if not x & y & 4:
            return
        x, y, log2_size = x - 4, y - 4, 3
        around = neighbours(s, x, y, 3)
    _chroma_blocks(s, x, y, log2_size, cbf_chroma, part, around, luma_block)
    if s.is_colour_transformed:
        _end_colour_transform(s)


@inlined
def _cbf_chroma(s: PARSER, parent: int, log2_size: int, depth: int, split: int) -> int:
    chroma_format = s.coding.header.chroma_format
    if log2_size == 2 and chroma_format != 3:
        return parent
    two_squares = chroma_format == 2 and (not split or log2_size == 3)
    cbf = 0
    for shift in (0, 2):
        if parent >> shift & 3:
            cbf |= read_bin(s, ctx.CBF_CHROMA + depth) << shift
            if two_squares:
                cbf |= read_bin(s, ctx.CBF_CHROMA + depth) << (shift + 1)
    return cbf


@entry_point(PARSER)
def transform_tree(s: PARSER, partitioned: int) -> None:
    """Walk the tree in z-order. A node's size follows from how its first index is aligned."""
    coding = s.coding
    max_depth = coding.max_depth_intra + s.intra_split if s.intra else coding.max_depth_inter + 0
    root_splits = s.intra_split | (partitioned & (max_depth == 0))
    chroma_flags = 5 if coding.header.chroma_format else 0  # four bits for the root's parent and each depth
    index = 0
    while index < 1 << (2 * (s.cu_log2 - 2)):
        log2_size = min(s.cu_log2, 2 + (trailing_zeros(index) >> 1))
        while True:
            depth = s.cu_log2 - log2_size
            split = int(log2_size > coding.max_tb_log2) | (root_splits & (depth == 0))
            if not split and log2_size > coding.min_tb_log2 and depth < max_depth:
                split = read_bin(s, ctx.SPLIT_TRANSFORM_FLAG + 5 - log2_size)
            cbf_chroma = _cbf_chroma(s, chroma_flags >> (4 * depth) & 15, log2_size, depth, split)
            if not split:
                break
            chroma_flags = (chroma_flags & ((16 << (4 * depth)) - 1)) | cbf_chroma << (4 * depth + 4)
            log2_size -= 1
        cbf_luma = read_bin(s, ctx.CBF_LUMA + (depth == 0)) if s.intra | depth | cbf_chroma else 1
        place = Z_PLACE[index & 255]
        _transform_unit(
            s, s.cu_x + 4 * (place & 15), s.cu_y + 4 * (place >> 4), log2_size, cbf_luma, cbf_chroma
        )
        index += 1 << (2 * (log2_size - 2))
