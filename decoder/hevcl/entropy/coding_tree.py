"""coding_quadtree and coding_unit (7.3.8.4, 7.3.8.5)."""

from hevcl.entropy import contexts as ctx
from hevcl.entropy.cabac import read_bin, read_terminate
from hevcl.entropy.inter_syntax import PART_2Nx2N, part_mode, prediction_units
from hevcl.entropy.intra_blocks import note_intra_rules
from hevcl.entropy.intra_syntax import add_copy_blocks, intra_modes, pcm_sample
from hevcl.entropy.scans import Z_PLACE
from hevcl.entropy.state import CU_HAS_MODES, CU_SKIPPED, DIAGONAL_MASK, PARSER, fill_diagonals, item
from hevcl.entropy.transform_tree import add_leaf, set_qp, transform_tree
from hevcl.native.intrinsics import address_of, call_entry, trailing_zeros
from hevcl.native.marks import entry_point, inlined
from hevcl.plan.records import (
    IS_INTRA,
    LEAF,
    LEFT_EDGE,
    LEFT_INNER,
    SKIPPED,
    SLICE_I,
    TOP_EDGE,
    TOP_INNER,
    UNFILTERED,
)


@inlined
def _intra_unit(s: PARSER) -> int:
    """Returns CU_HAS_MODES, or 0 for PCM or a palette."""
    coding = s.coding
    s.leaf_info |= IS_INTRA
    if coding.read_palette and s.cu_log2 <= coding.max_tb_log2 and read_bin(s, ctx.PALETTE_MODE_FLAG):
        return call_entry(coding.read_palette, address_of(s), 0, 0)
    if s.cu_log2 == coding.min_cb_log2:
        s.intra_split = 1 - read_bin(s, ctx.PART_MODE)
    may_be_pcm = coding.pcm and not s.intra_split and coding.min_pcm_log2 <= s.cu_log2 <= coding.max_pcm_log2
    if may_be_pcm and read_terminate(s):
        s.leaf_info |= UNFILTERED * coding.pcm_unfiltered
        pcm_sample(s)
        return 0
    intra_modes(s)
    return CU_HAS_MODES


@inlined
def _coding_unit(s: PARSER, left: int, above: int) -> None:
    """`left` and `above` are the neighbours' entries in `cu_diagonals`, or 0."""
    s.bypass = read_bin(s, ctx.CU_TRANSQUANT_BYPASS_FLAG) if s.coding.transquant_bypass else 0
    deblocked = s.slice.deblocking_disabled ^ 1
    s.leaf_info = UNFILTERED * s.bypass | (LEFT_EDGE | TOP_EDGE) * deblocked
    s.intra, s.intra_split = 1, 0
    skipped = partitioned = 0
    if s.slice.type != SLICE_I:
        skipped = read_bin(s, ctx.CU_SKIP_FLAG + (left & CU_SKIPPED != 0) + (above & CU_SKIPPED != 0))
        s.intra = 0 if skipped else read_bin(s, ctx.PRED_MODE_FLAG)
    s.is_ordered = s.intra | (s.coding.order_copies != 0)
    if s.is_ordered:
        note_intra_rules(s)

    if s.intra:
        summary = has_tree = _intra_unit(s)
    else:
        summary = CU_SKIPPED * skipped
        partition = PART_2Nx2N if skipped else part_mode(s)
        partitioned = int(partition != PART_2Nx2N)
        s.leaf_info |= (LEFT_INNER | TOP_INNER) * (partitioned & deblocked)
        merged = prediction_units(s, partition, SKIPPED * skipped)
        has_tree = 0 if skipped else (1 if merged and not partitioned else read_bin(s, ctx.RQT_ROOT_CBF))

    first_leaf = s.leaves.count
    if has_tree:
        transform_tree(s, partitioned)
    else:
        add_leaf(s, s.cu_x, s.cu_y, s.cu_log2, 0)
        if s.is_ordered > s.intra:
            add_copy_blocks(s)
    for index in range(first_leaf, s.leaves.count):
        item(s.leaves, index, LEAF).info |= s.qp << 8
    s.has_unfiltered |= s.leaf_info & UNFILTERED

    summary |= s.qp << 8 | (s.coding.header.ctb_log2 - s.cu_log2)
    fill_diagonals(s.cu_diagonals, (s.cu_x - s.cu_y) >> 3, 1 << (s.cu_log2 - 3), summary)


@entry_point(PARSER)
def coding_quadtree(s: PARSER) -> None:
    """Walk the CTB in z-order. A node's size follows from how its first index is aligned."""
    coding, header = s.coding, s.coding.header
    ctb_log2 = header.ctb_log2 + 0
    index = 0
    while index < 1 << (2 * (ctb_log2 - 3)):
        log2_size = min(ctb_log2, 3 + (trailing_zeros(index) >> 1))
        column, row = Z_PLACE[index & 255] & 15, Z_PLACE[index & 255] >> 4
        x, y = (s.ctb_x << ctb_log2) + 8 * column, (s.ctb_y << ctb_log2) + 8 * row
        if x < header.width and y < header.height:
            diagonal = (x - y) >> 3
            left = s.cu_diagonals[(diagonal - 1) & DIAGONAL_MASK] * ((column > 0) | s.has_left)
            above = s.cu_diagonals[(diagonal + 1) & DIAGONAL_MASK] * ((row > 0) | s.has_top)
            if coding.cu_qp_delta and log2_size >= coding.qp_group_log2:
                s.qp_delta_coded = 0
                s.predicted_qp = ((left >> 8 if column else s.qp) + (above >> 8 if row else s.qp) + 1) >> 1
                if s.predicted_qp != s.qp:
                    set_qp(s, s.predicted_qp)
            if s.slice.cu_chroma_qp_offset_enabled and log2_size >= coding.chroma_group_log2:
                s.chroma_offset_coded = 0

            while log2_size > coding.min_cb_log2:
                size, depth = 1 << log2_size, ctb_log2 - log2_size
                fits = x + size <= header.width and y + size <= header.height
                if fits and not read_bin(s, ctx.SPLIT_CU_FLAG + (left & 3 > depth) + (above & 3 > depth)):
                    break
                log2_size -= 1
            s.cu_x, s.cu_y, s.cu_log2 = x, y, log2_size
            s.cu_edges = s.ctb_edges | LEFT_EDGE * (column > 0) | TOP_EDGE * (row > 0)
            _coding_unit(s, left, above)
        index += 1 << (2 * (log2_size - 3))
