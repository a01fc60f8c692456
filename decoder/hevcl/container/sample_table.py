"""An MP4 track's table of samples (ISO/IEC 14496-12, 8.6 and 8.7), where it says all that FFmpeg would.

It spares a pass Python's work for each packet, and lets it leave bytes unread. FFmpeg keeps the last word:
a table is used only if it agrees with FFmpeg's index and first packet, which have the edit list applied.
"""

import struct
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from hevcl.container.hvcc import is_hvcc, parse_hvcc
from hevcl.container.units import PacketInfo
from hevcl.native.records import Records, record, words

SAMPLE = record(**words("pos pts dts"), size="u4", duration="u4", is_key="u1", is_hidden="u1")

Boxes = Mapping[bytes, memoryview]
_DAMAGE = (struct.error, ValueError, IndexError, KeyError)


class SampleTable:
    """In decoding order. A sample's place is its packet's number."""

    def __init__(self, samples: Records, time_base: Fraction, extradata: bytes) -> None:
        self.samples, self.extradata = samples, extradata
        self.numerator, self.denominator = time_base.numerator, time_base.denominator

    def seconds(self, ticks: Any) -> Any:
        return ticks * float(self.numerator) / self.denominator

    def packet(self, number: int) -> PacketInfo:
        pos, pts, dts, size, duration, is_key, is_hidden = self.samples[number].item()
        shown = self.seconds(pts), self.seconds(duration), 0, False, bool(is_hidden), bool(is_key)
        return PacketInfo(*shown, number, pos, pts, dts, size, self.extradata, not number)


def sample_table(boxes: Boxes, stream: Any, first: Any) -> SampleTable | None:
    """`boxes` are those of the track's stbl, and its elst. `first` is the first packet of PyAV's `stream`."""
    extradata, entries = stream.codec_context.extradata or b"", stream.index_entries
    if not (is_hvcc(extradata) and parse_hvcc(extradata).complete) or first.pts is None or first.dts is None:
        return None
    if first.is_corrupt or first.has_sidedata("encryption_info") or first.has_sidedata("new_extradata"):
        return None
    try:
        if int.from_bytes(boxes[b"stsd"][4:8]) != 1 or _edit_count(boxes.get(b"elst")) > 1:
            return None
        samples = _samples(boxes)
        start = int(np.flatnonzero(samples["pos"] == first.pos)[0])
    except _DAMAGE:
        return None
    samples = samples[start : start + len(entries)]
    if len(samples) != len(entries) or not len(entries) or entries[0].timestamp != first.dts:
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
    base = stream.time_base
    return SampleTable(samples, Fraction(base.numerator, base.denominator), extradata)


def _edit_count(elst: memoryview | None) -> int:
    """Without a pause at the start."""
    if not elst:
        return 0
    count, _, media_time = struct.unpack_from(">IQq" if elst[0] else ">IIi", elst, 4)
    return int(count - (media_time == -1))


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
        samples["pts"] += _expanded(*_entries(boxes[b"ctts"], ">i4", 2), len(sizes))  # type: ignore[call-arg]
    samples["is_key"][_entries(boxes[b"stss"], ">u4")[0] - 1 if b"stss" in boxes else slice(None)] = True
    return samples
