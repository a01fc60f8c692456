import contextlib
import io
import os
import random
import subprocess
import sys
from importlib.resources import files

import av
import pytest

from hevcl.container.byte_input import ByteInput
from hevcl.container.demux.cursor import Cursor
from hevcl.container.source import open_source
from hevcl.errors import InputError, UsageError
from tools.generators.synthetic import scene, to_frame

SAMPLES = files("hevcl.samples")
STREAM = (SAMPLES / "slices.hevc").read_bytes()
UNITS = list(open_source(STREAM).units())


def test_every_kind_of_input_gives_the_same_units(tmp_path):
    path = tmp_path / "misnamed.mp4"
    path.write_bytes(STREAM)
    file = io.BytesIO(b"before" + STREAM)
    file.seek(6)
    for what in (path, str(path), bytearray(STREAM), memoryview(STREAM), file):
        with open_source(what) as source:
            assert (source.metadata.container, source.size, source.seekable) == ("annexb", len(STREAM), True)
            assert list(source.units()) == UNITS
    assert not file.closed


def test_a_pipe_is_not_held_back_and_is_read_once():
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as pipe, open(write_end, "wb", buffering=0) as writer:
        writer.write(STREAM[: UNITS[2].offset])
        source = open_source(pipe)
        units = source.units()
        assert [next(units), next(units)] == UNITS[:2]
        writer.write(STREAM[UNITS[2].offset : UNITS[4].offset])
        writer.close()
        assert list(units) == UNITS[2:4]
        assert (source.seekable, source.size) == (False, None)
        with pytest.raises(InputError, match="only once"):
            source.units()


def test_resumed_iterators_are_exact_and_independent():
    source = open_source(io.BytesIO(STREAM))
    for number, unit in enumerate(source.units()):
        assert list(source.units(source.position_of(unit))) == UNITS[number:]


@pytest.mark.parametrize("end", [None, 30], ids=["parameter sets later", "no parameter sets"])
def test_a_stream_may_start_within_a_unit(end):
    cut = STREAM[UNITS[3].offset + 9 : UNITS[end].offset - 3 if end else None]
    assert [unit.data for unit in open_source(cut).units()] == [unit.data for unit in UNITS[4:end]]


def test_a_byte_stream_does_not_import_pyav():
    code = "import sys; from hevcl.container.source import *; [*open_source(sys.argv[1]).units()];"
    command = [sys.executable, "-c", code + "print('av' in sys.modules)", str(SAMPLES / "tiny.hevc")]
    assert subprocess.check_output(command, text=True).strip() == "False"


@pytest.mark.parametrize(
    ("what", "cause"),
    [
        ("missing.hevc", "no such file"),
        ("file:missing.hevc", "no such file"),
        ("new\nline", "no such file"),
        (".", "is a directory"),
        (b"", "is empty"),
        (bytes(5000), "neither"),
        (b"G" * 5000, "neither"),
        (random.Random(0).randbytes(5000), "neither"),
        (b"#EXTM3U\n#EXTINF:1,\nclip.ts\n", "playlist"),
        (b"ffconcat version 1.0\nfile clip.ts\n", "playlist"),
        (b"\x89PNG\r\n\x1a\n", "PNG"),
    ],
    ids=range(11),
)
def test_bad_input_is_one_line_with_the_cause(what, cause):
    with pytest.raises(InputError, match=cause) as raised:
        open_source(what)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("codec", "container", "name"),
    [
        ("libx264", "h264", "H.264"),
        ("libx264", "mp4", "H.264"),
        ("libx264", "mpegts", "H.264"),
        ("mpeg2video", "mpeg2video", "MPEG-2"),
        ("mpeg4", "avi", "MPEG-4"),
        ("libvpx-vp9", "webm", "VP9"),
    ],
)
def test_another_codec_is_named(codec, container, name):
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        stream = output.add_stream(codec, 25, width=64, height=64)
        for picture in scene(96, 72, 5):
            output.mux(stream.encode(to_frame(picture)))
        output.mux(stream.encode(None))
    with pytest.raises(InputError, match=f"not HEVC but .*{name}"):
        open_source(file.getvalue())


def test_wrong_arguments():
    for what in (3, io.StringIO("text")):
        with pytest.raises(UsageError, match="binary"):
            open_source(what)
    with pytest.raises(UsageError, match="track"):
        open_source(STREAM, track=-1)
    with pytest.raises(InputError, match="no HEVC track 1"):
        open_source(STREAM, track=1)


@pytest.mark.parametrize("name", ["slices.hevc", "clip.mp4", "clip.mkv", "clip.ts"])
@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError, InputError), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_a_failing_read_is_never_taken_for_the_end(name, failure, raised):
    class Failing(io.BytesIO):
        broken = False

        def read(self, count):
            if self.broken:
                raise failure("disk gone")
            return super().read(min(count, 500))

    file = Failing((SAMPLES / name).read_bytes())
    source = open_source(file)
    assert list(source.units())
    units = source.units()
    next(units)
    file.broken = True
    with pytest.raises(raised, match="disk gone"):
        list(units), list(source.units())


def test_the_cursor_reads_from_its_latest_move():
    """PyAV calls `tell` only after some moves."""
    cursor = Cursor(ByteInput(b"0123456789"))
    for offset in (7, 2, 7, 4):
        cursor.seek(offset, os.SEEK_SET)
    assert [cursor.read(2), cursor.read(1), cursor.tell()] == [b"45", b"6", 7]
    cursor.seek(-1, os.SEEK_END)
    assert [cursor.tell(), cursor.read(5), cursor.read(5)] == [9, b"9", b""]


def test_reading_after_close_is_an_error():
    source = open_source(STREAM)
    source.close()
    with pytest.raises(InputError, match="closed"):
        list(source.units())


def test_the_length_of_a_plain_mp4_track_is_estimated_without_pyav():
    code = "import sys; from hevcl.container.source import open_source; "
    code += "print(*open_source(sys.argv[1]).estimated_pictures, 'av' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, SAMPLES / "clip.mp4"], capture_output=True, text=True)
    assert done.stdout.split() == ["24", "False", "False"], done.stderr


@pytest.mark.parametrize("seed", range(10))
def test_a_path_reads_as_its_bytes_do(seed, tmp_path):
    rng = random.Random(seed)
    data = rng.randbytes(rng.choice([1, 1 << 14, rng.randrange(1, 50_000)]))
    (path := tmp_path / "file").write_bytes(data)
    edges = 0, 1 << 14, len(data) - (1 << 14), len(data)
    with contextlib.closing(ByteInput(path)) as file:
        for _ in range(200):
            offset, count = max(rng.choice(edges) + rng.randint(-20, 20), 0), rng.choice([1, 16, 20_000])
            assert file.read_fully(offset, count) == data[offset : offset + count]


def test_opening_an_mp4_file_makes_few_system_calls(tmp_path):
    """Each hands the GIL to another thread, which slows `batches`."""
    (path := tmp_path / "clip.mp4").write_bytes((SAMPLES / "clip.mp4").read_bytes())
    open_source(path).close()
    calls = []
    sys.setprofile(lambda _, event, function: event == "c_call" and calls.append(function.__name__))
    try:
        open_source(path).close()
    finally:
        sys.setprofile(None)
    assert 1 <= sum(name in ("fstat", "pread", "read", "seek", "tell", "seekable") for name in calls) <= 4
