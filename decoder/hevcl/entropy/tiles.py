"""The order of CTBs within tiles (6.5.1), computed from each column's and row's tile."""

from hevcl.entropy.state import PARSER, RUN
from hevcl.native.intrinsics import array_at
from hevcl.native.marks import inlined, native


@inlined
def tile_columns(s: PARSER, ctb_x: int) -> RUN:
    return array_at(s.coding.tile_columns, s.coding.header.width_in_ctbs + 0, RUN)[ctb_x]


@inlined
def tile_rows(s: PARSER, ctb_y: int) -> RUN:
    return array_at(s.coding.tile_rows, s.coding.header.height_in_ctbs + 0, RUN)[ctb_y]


@native
def scan_address(s: PARSER, ctb_x: int, ctb_y: int) -> int:
    """CtbAddrRsToTs. The row below the picture gives the number of CTBs."""
    header = s.coding.header
    if ctb_y == header.height_in_ctbs:
        return header.width_in_ctbs * header.height_in_ctbs
    columns, rows = tile_columns(s, ctb_x), tile_rows(s, ctb_y)
    tile_start = rows.begin * header.width_in_ctbs + columns.begin * (rows.end - rows.begin)
    return tile_start + (ctb_y - rows.begin) * (columns.end - columns.begin) + ctb_x - columns.begin


@native
def raster_to_scan(s: PARSER, address: int) -> int:
    width = s.coding.header.width_in_ctbs
    return scan_address(s, address % width, address // width)


@native
def next_ctb(s: PARSER) -> None:
    columns, rows = tile_columns(s, s.ctb_x), tile_rows(s, s.ctb_y)
    if s.ctb_x + 1 < columns.end:
        s.ctb_x += 1
    elif s.ctb_y + 1 < rows.end:
        s.ctb_x, s.ctb_y = columns.begin, s.ctb_y + 1
    elif columns.end < s.coding.header.width_in_ctbs:
        s.ctb_x, s.ctb_y = columns.end, rows.begin
    else:
        s.ctb_x, s.ctb_y = 0, rows.end
