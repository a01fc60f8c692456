"""Finds the tracks of an input, and opens one with the reader that suits it."""

import contextlib
import re
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from hevcl.container.byte_input import READ_FAILURES, ByteInput
from hevcl.container.byte_stream import ByteStreamTrack
from hevcl.container.demux.scanning import Scanners
from hevcl.container.demux.signals import hearing_signals
from hevcl.container.heif.images import listed_images
from hevcl.container.heif.items import Items
from hevcl.container.heif.track import ImageTrack
from hevcl.container.joined import JoinedTrack
from hevcl.container.metadata import Metadata, TrackInfo
from hevcl.container.mp4.header import Mp4Header, colour_of, read_header
from hevcl.container.mp4.sample_table import sample_table
from hevcl.container.mp4.sizes import mended_sizes
from hevcl.container.mp4.track import SampleTableTrack
from hevcl.container.sniff import sniff
from hevcl.container.tracks import PacketTrack, chosen, numbered
from hevcl.container.units import FIRST_RECORDING, Recording
from hevcl.container.window import Lookback, window
from hevcl.errors import InputError, UnsupportedError, no_such
from hevcl.limits import MAX_NAL_BYTES
from hevcl.native.uninterrupted import load

if TYPE_CHECKING:
    from hevcl.container.demux.track import DemuxedTrack

_FILE_TYPE_BOX = re.compile(rb"\0\0\0[\x10-\xff]ftyp[ -~]{4}")
_SEARCH_BYTES, _OVERLAP_BYTES = 1 << 20, 12


class Opened(NamedTuple):
    data: ByteInput  # a pipe may have been read into memory
    track: PacketTrack
    place: int = 0  # among `tracks`
    tracks: tuple[TrackInfo, ...] = ()  # if the track's own metadata does not know them all


def open_packets(data: ByteInput, track: int | None, layer: int) -> Opened:
    kind = sniff(data)
    if kind == "annexb":
        if track:
            raise InputError(f"{data.name}: {no_such('HEVC track', track, 1)}")
        return Opened(data, ByteStreamTrack(data))
    if kind == "jpeg":
        data = _whole(data)
        clip = window(data, _start_of_clip(data))
        data.stop_keeping()
        return Opened(data, _open_movie(clip, "mp4", read_header(clip), track))
    header = read_header(data) if kind == "mp4" else Mp4Header()
    if header.is_heif and (header.items is not None or not header.tracks) and not data.seekable:
        data = _whole(data)
        header = read_header(data)
    if header.items is None:
        return Opened(data, _open_movie(data, kind, header, track))
    return _open_heif(data, header, header.items, track, layer)


def _whole(data: ByteInput) -> ByteInput:
    return data if data.seekable else data.in_memory(MAX_NAL_BYTES)


def _start_of_clip(jpeg: ByteInput) -> int:
    """Each maker states it in another way, but all append a whole MP4 file."""
    for start in range(0, min(jpeg.size or 0, MAX_NAL_BYTES), _SEARCH_BYTES):
        if found := _FILE_TYPE_BOX.search(jpeg.read_fully(start, _SEARCH_BYTES + _OVERLAP_BYTES)):
            return start + found.start()
    raise InputError(f"{jpeg.name}: is not HEVC but a JPEG picture")


def _open_heif(data: ByteInput, header: Mp4Header, meta: memoryview, track: int | None, layer: int) -> Opened:
    """Its sequences come first, then its images, and then the clip of a motion photo."""
    sequences, images, clips = list(header.tracks.values()), list[TrackInfo](), list[TrackInfo]()
    try:
        images = listed_images(items := Items(data, meta))
    except InputError as error:
        if isinstance(error, READ_FAILURES) or not sequences:
            raise
    if header.clip:
        clip = window(data, *header.clip)
        with contextlib.suppress(InputError, UnsupportedError):  # no fault of it harms the photo
            clips = list(numbered(list((clip_header := read_header(clip)).tracks.values())))
    tracks = numbered(sequences + images + clips)
    data.stop_keeping()
    # FFmpeg would take the images for tracks, and refuse the file for one that it does not know.
    movie = window(data, 0, patches={header.starts[b"meta"] - 4: b"free"})
    if track is None and header.videos and not sequences:  # its cover is not what was asked for
        return Opened(data, _open_movie(movie, "mp4", header, None))
    place = chosen(tracks, track, data.name)
    if place < len(sequences):
        return Opened(data, _open_movie(movie, "mp4", header, place), place, tracks)
    if (own := place - len(sequences)) < len(images):
        return Opened(data, ImageTrack(items, own, layer), place, tracks)
    return Opened(data, _open_movie(clip, "mp4", clip_header, own - len(images)), place, tracks)


def _open_movie(data: ByteInput, kind: str, header: Mp4Header, track: int | None) -> PacketTrack:
    whole = data if data.seekable else Lookback(data)
    scanners: Scanners = {}

    def open_later(recording: Recording) -> PacketTrack:
        part = window(whole, recording.start)
        own = read_header(part) if kind == "mp4" else header
        return _open_recording(part, kind, own, track, recording, scanners)

    first = _open_recording(
        data if data.seekable else window(whole, 0), kind, header, track, FIRST_RECORDING, scanners
    )
    return first if first.table and not header.following else JoinedTrack(data, first, open_later, scanners)


def _open_recording(
    data: ByteInput,
    kind: str,
    header: Mp4Header,
    track: int | None,
    recording: Recording,
    scanners: Scanners,
) -> PacketTrack:
    def demux() -> "DemuxedTrack":
        # PyAV is slow to import, and a byte stream or a plain MP4 file may need none of it.
        load("hevcl.container.demux.track")
        from hevcl.container.demux.track import DemuxedTrack

        return hearing_signals(lambda: DemuxedTrack(data, kind, track, header, recording, scanners))

    if data.seekable and (patches := mended_sizes(data, header)):
        data.stop_keeping()
        data = window(data, 0, patches=patches)
        header = read_header(data)
    videos = header.videos if data.seekable and header.has_whole_tables else {}
    if len(videos) == 1 and len(header.tracks) == 1 and not track:
        ((track_id, boxes),) = videos.items()
        if (table := sample_table(boxes)) and table.is_final:
            data.stop_keeping()
            shown = Metadata(kind, colour=colour_of(dict(boxes.properties)), **header.fields[track_id])
            return SampleTableTrack(data, table, shown, demux, header)
    demuxed = demux()
    if (
        demuxed.id in videos
        and (table := sample_table(videos[demuxed.id]))
        and (table := hearing_signals(partial(demuxed.edited, table)))
    ):
        return SampleTableTrack(data, table, demuxed.metadata, lambda: demuxed, header)
    return demuxed
