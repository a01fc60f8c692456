"""sao (7.3.8.3), and which neighbouring CTBs the edge offsets may read (8.7.3.2)."""

from hevcl.entropy import contexts as ctx
from hevcl.entropy.cabac import read_bin, read_bypass, read_unary_bypass
from hevcl.entropy.state import PARSER, item
from hevcl.entropy.tiles import tile_columns, tile_rows
from hevcl.native.intrinsics import address_of, copy_bytes, size_of
from hevcl.native.marks import inlined, native
from hevcl.native.records import View
from hevcl.plan.records import CTB, SAO_BAND, SAO_EDGE, SAO_OFF, SLICE


@inlined
def _offsets(s: PARSER, ctb: CTB, plane: int) -> None:
    coding = s.coding
    depth = coding.header.bit_depth_chroma if plane else coding.header.bit_depth_luma
    shift = coding.sao_shift_chroma if plane else coding.sao_shift_luma
    offsets = ctb.sao_offsets[plane]
    for index in range(4):
        offsets[index] = read_unary_bypass(s, (1 << (min(depth, 10) - 5)) - 1) << shift
    is_band = ctb.sao_type[plane] == SAO_BAND
    for index in range(4):
        if offsets[index] and (read_bypass(s, 1) != 0 if is_band else index >= 2):
            offsets[index] = -offsets[index]
    if is_band or plane < 2:
        ctb.sao_class[plane] = read_bypass(s, 5 if is_band else 2)
    else:
        ctb.sao_class[2] = ctb.sao_class[1]


@native
def sao(s: PARSER, address: int) -> None:
    """Fill the CTB's cleared record."""
    ctb = item(s.ctbs, address, CTB)
    source = -1
    if s.has_left and read_bin(s, ctx.SAO_MERGE_FLAG):
        source = address - 1
    elif s.has_top and read_bin(s, ctx.SAO_MERGE_FLAG):
        source = address - s.coding.header.width_in_ctbs
    if source >= 0:
        copy_bytes(address_of(ctb), address_of(item(s.ctbs, source, CTB)), size_of(CTB))
        return
    for plane in range(1 - s.slice.sao_luma, 3 if s.slice.sao_chroma else 1):
        if plane == 2:
            ctb.sao_type[2] = ctb.sao_type[1]
        elif read_bin(s, ctx.SAO_TYPE_IDX):
            ctb.sao_type[plane] = SAO_EDGE if read_bypass(s, 1) else SAO_BAND
        if ctb.sao_type[plane] != SAO_OFF:
            _offsets(s, ctb, plane)


@inlined
def _readable_neighbours(s: PARSER, slices: View[SLICE], ctbs: View[CTB], ctb_x: int, ctb_y: int) -> int:
    header = s.coding.header
    left, right, top, bottom = 0, header.width_in_ctbs + 0, 0, header.height_in_ctbs + 0
    if not s.coding.filter_across_tiles:
        columns, rows = tile_columns(s, ctb_x), tile_rows(s, ctb_y)
        left, right, top, bottom = columns.begin, columns.end, rows.begin, rows.end
    own = ctbs[ctb_y * header.width_in_ctbs + ctb_x].slice
    readable = 0
    for y in range(max(ctb_y - 1, top), min(ctb_y + 2, bottom)):
        for x in range(max(ctb_x - 1, left), min(ctb_x + 2, right)):
            other = ctbs[y * header.width_in_ctbs + x].slice
            same_slice = other == own or slices[other].slice_address == slices[own].slice_address
            if same_slice or slices[max(own, other)].filter_across_slices:
                readable |= 1 << (3 * (y - ctb_y + 1) + x - ctb_x + 1)
    return readable


@native
def link_sao_neighbours(s: PARSER, slices: View[SLICE], ctbs: View[CTB]) -> int:
    """Set `sao_neighbours` once all slices are known. Returns whether any CTB uses SAO."""
    header = s.coding.header
    any_types = 0
    for ctb_y in range(header.height_in_ctbs):
        for ctb_x in range(header.width_in_ctbs):
            ctb = ctbs[ctb_y * header.width_in_ctbs + ctb_x]
            types = ctb.sao_type[0] | ctb.sao_type[1]
            any_types |= types
            if types & SAO_EDGE:
                ctb.sao_neighbours = _readable_neighbours(s, slices, ctbs, ctb_x, ctb_y)
    return int(any_types != 0)
