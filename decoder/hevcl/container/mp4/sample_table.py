"""An MP4 track's table of samples (ISO/IEC 14496-12, 8.6 and 8.7), where it says all that FFmpeg would.

It spares a pass Python's work for each packet, and lets it leave bytes unread. What an edit list hides is
left to FFmpeg: such a table is used only if it agrees with FFmpeg's index and first packet.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hevcl.container.hvcc import is_hvcc, parse_hvcc, with_layers
from hevcl.container.mp4.track_boxes import TrackBoxes
from hevcl.container.units import PacketInfo
from hevcl.native.records import U8, U32, Record, Records


class SAMPLE(Record):
    pos: int
    pts: int
    dts: int
    size: U32
    duration: U32
    is_key: U8
    is_hidden: U8


Boxes = Mapping[bytes, memoryview]
_PAUSE = -1  # as the start of an edit
_DAMAGE = (ValueError, IndexError, KeyError)


class SampleTable:
    """A track's samples, in decoding order.

    A sample's place is its packet's number. Unless it `is_final`, see `as_demuxed`.
    """

    def __init__(self, samples: Records, timescale: int, extradata: bytes, is_final: bool) -> None:
        self.samples, self.timescale, self.extradata, self.is_final = samples, timescale, extradata, is_final

    def seconds(self, ticks: Any) -> Any:
        return ticks / self.timescale

    def packet(self, number: int) -> PacketInfo:
        pos, pts, dts, size, duration, is_key, is_hidden = self.samples[number].item()
        shown = self.seconds(pts), self.seconds(duration), 0, False, bool(is_hidden), bool(is_key)
        return PacketInfo(*shown, number, pos, pts, dts, size, self.extradata, not number)


def sample_table(track: TrackBoxes) -> SampleTable | None:
    """The table of a track that is HEVC of one description, and has one edit at most. Else None."""
    extradata = track.property_of(b"hvcC")
    if not (track.codec in (b"hvc1", b"hev1") and is_hvcc(extradata) and parse_hvcc(extradata).complete):
        return None
    extradata = with_layers(extradata, track.property_of(b"lhvC"))
    samples, edits = samples_of(track.tables), track.edits[:3].tolist()
    timescale, movie_timescale = track.timescale, track.movie_timescale
    if samples is None or int.from_bytes(track.tables[b"stsd"][4:8]) != 1:
        return None
    if not (0 < timescale < 1 << 31 and 0 < movie_timescale < 1 << 31 and track.has_whole_edits):
        return None
    if len(edits) > 1 + bool(edits and edits[0][1] == _PAUSE):
        return None
    is_final = bool(samples["is_key"][0])
    for length, start, rate in edits:
        pts = samples["pts"]
        shows_all = start == pts.min() and (int(pts.max()) - start + 1) * movie_timescale < length * timescale
        if is_final := is_final and shows_all and rate == 1 << 16:
            pts -= start
            samples["dts"] -= start
    return SampleTable(samples, timescale, extradata, is_final)


def samples_of(boxes: Boxes) -> Records | None:
    """Without regard to edits."""
    try:
        return _samples(boxes)
    except _DAMAGE:
        return None


def as_demuxed(table: SampleTable, stream: Any, first: Any) -> SampleTable | None:
    """`first` is the first packet of PyAV's `stream`."""
    samples, entries, base = table.samples, stream.index_entries, stream.time_base
    if first.pts is None or first.dts is None or (base.numerator, base.denominator) != (1, table.timescale):
        return None
    start = int((samples["pos"] == first.pos).argmax())
    samples = samples[start : start + len(entries)]
    if (
        len(samples) != len(entries)
        or not len(entries)
        or (entries[0].pos, entries[0].timestamp) != (first.pos, first.dts)
    ):
        return None
    pts, dts = samples["pts"], samples["dts"]
    pts += first.pts - pts[0]
    dts += first.dts - dts[0]
    # An edit hides the earliest frames or the latest, if any.
    looked_at = [(at, entries[at]) for at in (int(pts.argmin()), int(pts.argmax()), len(samples) - 1)]
    for at, entry in looked_at:
        pos, _, own_dts, size, *_ = samples[at].item()
        if (entry.pos, entry.timestamp, entry.size) != (pos, own_dts, size):
            return None
    if any(entry.is_discard for _, entry in looked_at):
        samples["is_hidden"] = [entry.is_discard for entry in entries]
    return SampleTable(samples, table.timescale, table.extradata, is_final=True)


def _entries(box: memoryview, kind: str, columns: int = 1, start: int = 4) -> Records:
    count = int.from_bytes(box[start : start + 4])
    return np.frombuffer(box, kind, count * columns, start + 4).astype(np.int64).reshape(count, columns).T


def _expanded(counts: Records, values: Records, total: int) -> Records:
    if counts.sum() != total:
        raise ValueError("the boxes disagree")
    return values.repeat(counts)


def _samples(boxes: Boxes) -> Records:
    if any(boxes[b"stsz"][4:8]):
        raise ValueError("all samples have one size")
    (sizes,) = _entries(boxes[b"stsz"], ">u4", start=8)
    (chunks,) = _entries(boxes[b"co64"], ">i8") if b"co64" in boxes else _entries(boxes[b"stco"], ">u4")
    first_chunks, lengths, _ = _entries(boxes[b"stsc"], ">u4", 3)
    lengths = _expanded(
        np.concatenate([first_chunks[1:], [len(chunks) + 1]]) - first_chunks, lengths, len(chunks)
    )
    before = sizes.cumsum() - sizes
    durations = _expanded(*_entries(boxes[b"stts"], ">i4", 2), len(sizes))  # type: ignore[call-arg]
    if durations[:-1].min(initial=1) <= 0 or durations[-1] < 0 or chunks.min() < 0 or chunks.max() >> 60:
        raise ValueError("FFmpeg mends such values")
    samples = np.zeros(len(sizes), SAMPLE)
    samples["pos"] = before + _expanded(lengths, chunks - before[lengths.cumsum() - lengths], len(sizes))
    samples["size"], samples["duration"] = sizes, durations
    samples["pts"] = samples["dts"] = durations.cumsum() - durations
    if b"ctts" in boxes:
        counts, offsets = _entries(boxes[b"ctts"], ">i4", 2)
        if abs(offsets).max() >> 28:
            raise ValueError("FFmpeg drops such offsets")
        samples["pts"] += _expanded(counts, offsets, len(sizes))
        if (least := offsets.min()) < 0:
            samples["dts"] += least
    samples["is_key"][_entries(boxes[b"stss"], ">u4")[0] - 1 if b"stss" in boxes else slice(None)] = True
    return samples
