"""Streams for the tests of the public interface, ways to damage them, and ways to compare frames."""

import hashlib
import json
import os
import random
import threading
import time
from pathlib import Path

import pytest

from hevcl.container.annexb import split_whole
from hevcl.syntax import nal

SAMPLES = Path(__file__).parents[2] / "streams"
MANIFEST = {entry["path"]: entry for entry in json.loads((SAMPLES / "manifest.json").read_text())}


def outside(*patterns):
    """Parameters for the files that match in the folder that HEVCL_STREAMS names."""
    folder = os.environ.get("HEVCL_STREAMS")
    if not folder:
        return [pytest.param(None, marks=pytest.mark.skip(reason="HEVCL_STREAMS is not set"))]
    paths = [path for pattern in patterns for path in sorted(Path(folder).glob(pattern))]
    return [pytest.param(path, id=path.name) for path in paths]


def facts(frame):
    """All that a frame says, with its samples as a hash."""
    samples = hashlib.md5(b"".join(plane.tobytes() for plane in frame.planes)).hexdigest()
    names = "index pts_seconds poc picture_type corrupt width height bit_depths chroma_format colour"
    names += " pixel_aspect field_structure rotation mirrored display_crop"
    return {"samples": samples, **{name: getattr(frame, name) for name in names.split()}}


def md5(frames):
    return hashlib.md5(b"".join(plane.tobytes() for frame in frames for plane in frame.planes)).hexdigest()


def units_of(name):
    return [unit.data for unit in split_whole((SAMPLES / name).read_bytes())]


def joined(units):
    return b"".join(b"\0\0\0\1" + unit for unit in units)


def kind(unit):
    return unit[0] >> 1


def slices_in(units):
    return [at for at, unit in enumerate(units) if kind(unit) < nal.VPS_NUT]


def without_slice(name, which):
    units = units_of(name)
    del units[slices_in(units)[which]]
    return joined(units)


def damaged(name, seed):
    """Slices, most of all those of random-access pictures, lost, cut, repeated or garbled."""
    rng, units = random.Random(seed), units_of(name)
    for _ in range(rng.randint(1, 4)):
        places = slices_in(units)[3:]
        at = rng.choice(places + 3 * [at for at in places if kind(units[at]) >= nal.BLA_W_LP])
        unit, cut = units[at], rng.randrange(3, len(units[at]) + 1)
        ends_sequence = bytes([nal.EOS_NUT << 1, 1])
        units[at : at + 1] = rng.choice(
            [[], [unit[:cut]], [unit, unit], [unit[:cut] + b"\xa5" + unit[cut + 1 :]], [ends_sequence, unit]]
        )
    return joined(units)


def own_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("hevcl-")}


def eventually(condition, seconds=20):
    """Whether the condition comes true. The deadline is only against hangs."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def threads_end():
    """Whether the engine's threads end, as they do a moment after its last stream is closed or dropped."""
    return eventually(lambda: not own_threads())


def note_submissions(monkeypatch):
    """A list that gets the number of each picture that is given to the engine."""
    from hevcl.engine.stream import Stream

    numbers, submit = [], Stream.submit

    def noting(stream, pictures, conversion=None):
        count = submit(stream, pictures, conversion)
        numbers.extend(pictures.table["number"][:count].tolist())
        return count

    monkeypatch.setattr(Stream, "submit", noting)
    return numbers


class Pipe:
    """A binary file that cannot seek."""

    def __init__(self, data):
        self._data, self._at = data, 0

    def read(self, count):
        chunk = self._data[self._at : self._at + min(count, 1000)]
        self._at += len(chunk)
        return chunk
