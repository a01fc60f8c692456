"""Sizes of samples that exceed their MP4 file. Unless they are mended, later samples cannot be found."""

import logging

import numpy as np

from hevcl.container.byte_input import ByteInput
from hevcl.container.hvcc import is_hvcc, parse_hvcc
from hevcl.container.mp4.header import Mp4Header
from hevcl.container.mp4.sample_table import samples_of
from hevcl.container.mp4.track_boxes import TrackBoxes
from hevcl.limits import MAX_SLICE_SEGMENTS

_MOST_MENDED = 16  # of a track
_LEAST_ABSURD_SIZE = 1 << 30  # FFmpeg ends a track at such a sample, without a word
_FIRST_SIZE_AT = 12
_FIRST_NON_VCL = 32
_OPENS_ACCESS_UNIT = {*range(32, 36), 39, *range(41, 45), *range(48, 56)}  # 7.4.2.4.4


def mended_sizes(data: ByteInput, header: Mp4Header) -> dict[int, bytes]:
    """The bytes to read in place of the file's, by offset."""
    return {
        header.offset_of(track.tables[b"stsz"]) + at: size
        for track in header.videos.values()
        if header.has_whole_tables and is_hvcc(track.property_of(b"hvcC"))
        for at, size in _mended(data, track).items()
    }


def loss_by_size(track: TrackBoxes) -> str | None:
    """What is lost to a size that was not mended, as none is in a pipe."""
    sizes = track.listed_sizes()
    if sizes.max(initial=0) < _LEAST_ABSURD_SIZE:
        return None
    first = int((sizes >= _LEAST_ABSURD_SIZE).argmax())
    return f"sample {first} claims {sizes[first]} bytes, so the last {len(sizes) - first} are lost"


def _mended(data: ByteInput, track: TrackBoxes) -> dict[int, bytes]:
    mended, boxes = dict[int, bytes](), track.tables
    for number in np.flatnonzero(track.listed_sizes() > (data.size or 0))[:_MOST_MENDED].tolist():
        samples, length_size = samples_of(boxes), parse_hvcc(track.property_of(b"hvcC")).length_size
        if samples is None or not (size := _access_unit_size(data, int(samples["pos"][number]), length_size)):
            break
        message = "%s: sample %d claims %d bytes, and has %d by its NAL units"
        logging.getLogger("hevcl").info(message, data.name, number, samples["size"][number], size)
        stsz, at = bytearray(boxes[b"stsz"]), _FIRST_SIZE_AT + 4 * number
        stsz[at : at + 4] = mended[at] = size.to_bytes(4)
        boxes = {**boxes, b"stsz": memoryview(stsz)}
    return mended


def _access_unit_size(data: ByteInput, start: int, length_size: int) -> int:
    """Up to the next picture, or to what is no NAL unit. 0 if there is no picture."""
    end, has_slice = start, False
    for _ in range(MAX_SLICE_SEGMENTS):
        head = data.read_fully(end, length_size + 3).ljust(length_size + 3, b"\0")
        size, (first, second, third) = int.from_bytes(head[:length_size]), head[length_size:]
        if size < 2 or end + length_size + size > (data.size or 0) or first & 0x80 or not second & 7:
            break
        kind, is_base = first >> 1, not (first & 1 or second >> 3)
        is_slice = kind < _FIRST_NON_VCL
        if has_slice and is_base and (third & 0x80 if is_slice else kind in _OPENS_ACCESS_UNIT):
            break
        end, has_slice = end + length_size + size, has_slice or is_slice
    return end - start if has_slice else 0
