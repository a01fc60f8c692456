"""Cuts a picture's slice data into parts that several threads can parse: slices, tiles and wavefront rows.

This is speculative. If a part meets damage, or does not end just where the next begins, all are thrown away
and one thread parses the picture. So neither frames nor concealment depend on the number of threads.
"""

from hevcl.entropy.state import CODING, PART, SHARED_CTB, SPLIT, job_slices
from hevcl.entropy.tiles import scan_address, tile_columns, tile_rows
from hevcl.native.intrinsics import address_of, allocate_zeros, array_at, copy_bytes, free, record_at, size_of
from hevcl.native.jit import inlined, native
from hevcl.native.records import BYTE, Record, Records
from hevcl.syntax.compiled_bits import start_reading, u

_MOST_PARTS = 2048


@inlined
def parts_of(split: Record) -> Records:
    """The last only says where the one before it ends."""
    return array_at(split.parts, split.count + 1, PART)


@native
def drop_split(job: Record) -> None:
    if job.split:
        parts = parts_of(record_at(job.split, SPLIT))
        for index in range(len(parts)):
            free(parts[index].piece)
        job.split = free(job.split)


@native
def _add_part(s: Record, split: Record, segment: int, first_byte: int) -> bool:
    """At the parser's CTB. Returns whether that lies past the part before, as it must."""
    address, parts = scan_address(s, s.ctb_x, s.ctb_y), parts_of(split)
    part = parts[split.count]
    part.segment, part.first_byte, part.address = segment, first_byte, address
    part.ctb_x, part.ctb_y = s.ctb_x, s.ctb_y
    split.count += 1
    return address > parts[split.count - 2].address if split.count > 1 else address == 0


@inlined
def _skip_substream(s: Record) -> None:
    columns, rows = tile_columns(s, s.ctb_x), tile_rows(s, s.ctb_y)
    if s.coding.wavefronts and s.ctb_y + 1 < rows.end:
        s.ctb_x, s.ctb_y = columns.begin, s.ctb_y + 1
    elif columns.end < s.coding.header.width_in_ctbs:
        s.ctb_x, s.ctb_y = columns.end, rows.begin
    else:
        s.ctb_x, s.ctb_y = 0, rows.end


@native
def _add_entry_points(s: Record, job: Record, split: Record, index: int) -> bool:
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
def split_picture(s: Record, job: Record) -> int:
    """Returns the number of parts, or 0 if it stays whole."""
    copy_bytes(address_of(s.coding), job.coding, size_of(CODING))
    slices, header, most = job_slices(job), s.coding.header, job.slice_count
    for index in range(len(slices)):
        most += slices[index].entry_points
        if slices[index].cu_chroma_qp_offset_enabled:  # CuQpOffset lasts from one substream into the next
            return 0
    if not 1 < most <= _MOST_PARTS or slices[0].dependent:
        return 0
    ctbs, parts_bytes = header.width_in_ctbs * header.height_in_ctbs, (most + 1) * size_of(PART)
    job.split = allocate_zeros(size_of(SPLIT) + parts_bytes + ctbs * size_of(SHARED_CTB))
    if not job.split:
        return 0
    split, is_sound = record_at(job.split, SPLIT), True
    split.parts = job.split + size_of(SPLIT)
    split.ctbs, split.ctb_count = split.parts + parts_bytes, ctbs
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
    end.segment, end.address = job.slice_count, ctbs
    if is_sound and split.count > 1:
        return split.count
    drop_split(job)
    return 0
