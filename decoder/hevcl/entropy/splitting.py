"""Cuts a picture's slice data into parts that several threads can parse: slices, tiles and wavefront rows.

This is speculative. If a part meets damage, or does not end just where the next begins, all are thrown away
and one thread parses the picture. So neither frames nor concealment depend on the number of threads.
"""

from hevcl.entropy.intra_order import diagonal_count
from hevcl.entropy.state import CODING, CTB_RUN, JOB, MARK, PARSER, PART, SHARED_CTB, SPLIT, job_slices
from hevcl.entropy.tiles import scan_address, tile_columns, tile_rows
from hevcl.native.intrinsics import address_of, array_at, clear_bytes, copy_bytes, record_at, size_of
from hevcl.native.marks import inlined, native
from hevcl.native.records import BYTE, INT32, View
from hevcl.syntax.compiled_bits import start_reading, u

_MOST_PARTS = 2048
# Room for the pieces. A plan is some twenty times its coded size; a picture that needs more stays whole.
_PIECE_BYTES_A_BYTE, _PIECE_BYTES_A_CTB = 64, 128


@inlined
def parts_of(split: SPLIT) -> View[PART]:
    """The last only says where the one before it ends."""
    return array_at(split.parts, split.count + 1, PART)


@inlined
def runs_of(split: SPLIT) -> View[CTB_RUN]:
    return array_at(split.ctb_runs, split.ctb_count, CTB_RUN)


@inlined
def _aligned(address: int) -> int:
    return (address + 63) & -64


@native
def _add_part(s: PARSER, split: SPLIT, segment: int, first_byte: int) -> bool:
    """At the parser's CTB. Returns whether that lies past the part before, as it must."""
    address, parts = scan_address(s, s.ctb_x, s.ctb_y), parts_of(split)
    part = parts[split.count]
    part.segment, part.first_byte, part.address = segment, first_byte, address
    part.ctb_x, part.ctb_y = s.ctb_x, s.ctb_y
    split.count += 1
    return address > parts[split.count - 2].address if split.count > 1 else address == 0


@inlined
def _skip_substream(s: PARSER) -> None:
    columns, rows = tile_columns(s, s.ctb_x), tile_rows(s, s.ctb_y)
    if s.coding.wavefronts and s.ctb_y + 1 < rows.end:
        s.ctb_x, s.ctb_y = columns.begin, s.ctb_y + 1
    elif columns.end < s.coding.header.width_in_ctbs:
        s.ctb_x, s.ctb_y = columns.end, rows.begin
    else:
        s.ctb_x, s.ctb_y = 0, rows.end


@native
def _add_entry_points(s: PARSER, job: JOB, split: SPLIT, index: int) -> bool:
    """7.4.7.1. The offsets count emulation prevention bytes."""
    segment, r, data = job_slices(job)[index], split.reader, array_at(job.data, job.nbytes, BYTE)
    start_reading(r, job.data + segment.data_start, segment.data_end - segment.data_start)
    u(r, segment.first_entry_bit - r.position)
    place = segment.data_start + segment.escaped_header_bytes
    for _ in range(segment.entry_points):
        place += u(r, segment.entry_bits + 0) + 1
        _skip_substream(s)
        # After a zero, a part could not tell an emulation prevention byte from data.
        if place >= segment.data_end or not data[place - 1] or s.ctb_y == s.coding.header.height_in_ctbs:
            return False
        _add_part(s, split, index, place)
    return True


@native
def _most_parts(job: JOB) -> int:
    """0 if it must stay whole."""
    slices, most = job_slices(job), job.slice_count
    for index in range(len(slices)):
        most += slices[index].entry_points
        if slices[index].cu_chroma_qp_offset_enabled:  # CuQpOffset lasts from one substream into the next
            return 0
    return most if 1 < most <= _MOST_PARTS and not slices[0].dependent else 0


@native
def split_bytes(job: JOB) -> int:
    """Of the memory for `job.split`, or 0 if it cannot be split. Most of that is never touched."""
    header, most = record_at(job.coding, CODING).header, _most_parts(job)
    a_ctb = size_of(SHARED_CTB) + size_of(CTB_RUN) + size_of(MARK) + _PIECE_BYTES_A_CTB
    fixed = size_of(SPLIT) + (most + 2) * size_of(PART) + header.width_in_ctbs * header.height_in_ctbs * a_ctb
    return fixed + _PIECE_BYTES_A_BYTE * job.nbytes if most else 0


@native
def split_picture(s: PARSER, job: JOB) -> int:
    """Returns the number of parts, or 0 if it stays whole."""
    copy_bytes(address_of(s.coding), job.coding, size_of(CODING))
    slices, header, split, is_sound = job_slices(job), s.coding.header, record_at(job.split, SPLIT), True
    split.count, split.has_failed, split.ctb_count = 0, 0, header.width_in_ctbs * header.height_in_ctbs
    split.parts = job.split + size_of(SPLIT)
    split.ctbs = _aligned(split.parts + (_most_parts(job) + 1) * size_of(PART))
    split.ctb_runs = split.ctbs + split.ctb_count * size_of(SHARED_CTB)
    split.diagonal_starts = split.ctb_runs + split.ctb_count * size_of(CTB_RUN)
    split.unused = _aligned(split.diagonal_starts + (diagonal_count(header) + 1) * size_of(INT32))
    clear_bytes(split.parts, split.unused - split.parts)
    for index in range(len(slices)):
        segment = slices[index]
        s.ctb_y, s.ctb_x = divmod(segment.segment_address + 0, header.width_in_ctbs + 0)
        opens_row = s.ctb_x == tile_columns(s, s.ctb_x).begin
        opens_substream = opens_row and (s.coding.wavefronts != 0 or s.ctb_y == tile_rows(s, s.ctb_y).begin)
        if opens_substream or not segment.dependent:
            is_sound &= _add_part(s, split, index, 0)
        if segment.entry_points:
            is_sound &= _add_entry_points(s, job, split, index)
    end = parts_of(split)[split.count]
    end.segment, end.address = job.slice_count, split.ctb_count
    return split.count if is_sound and split.count > 1 else 0
