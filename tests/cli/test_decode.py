import hashlib
import io
import json
import os
import signal
import subprocess
import sys
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest

import hevcl
from hevcl.cli import main, y4m
from hevcl.engine.threads import engine
from hevcl.syntax import nal
from tests.support.clips import (
    MANIFEST,
    SAMPLES,
    Pipe,
    joined,
    kind,
    md5,
    slices_in,
    threads_end,
    units_of,
    without_slice,
)
from tools.generators.synthetic import reference_md5

CLIP = SAMPLES / "open-gop.hevc"
CLIP_MD5 = MANIFEST[CLIP.name]["md5"]
COMMAND = [sys.executable, "-m", "hevcl", "decode"]


@pytest.fixture
def run(capsysbinary, monkeypatch):
    def run(*arguments, stdin=b""):
        streams = set(engine().clients)
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=Pipe(stdin)))
        with pytest.raises(SystemExit) as caught:
            main([str(argument) for argument in arguments])
        assert set(engine().clients) <= streams
        out, err = capsysbinary.readouterr()
        return (
            caught.value.code,
            out,
            "".join(line for line in err.decode().splitlines(True) if "compiling" not in line),
        )

    return run


def test_raw_output_and_md5(run, tmp_path):
    assert run("decode", CLIP, "-o", tmp_path / "a", "--md5") == (0, f"{CLIP_MD5}\n".encode(), "")
    assert hashlib.md5((tmp_path / "a").read_bytes()).hexdigest() == CLIP_MD5


def test_the_threads_end_after_a_command(run):
    assert run("decode", CLIP)[0] == 0 and threads_end()


def test_from_a_pipe_to_a_pipe(run):
    code, out, err = run("decode", "-", "-o", "-", "--md5", stdin=CLIP.read_bytes())
    assert (code, hashlib.md5(out).hexdigest(), err) == (0, CLIP_MD5, f"{CLIP_MD5}\n")
    code, out, _ = run("decode", "-", "-o", "-", "--format", "y4m", stdin=CLIP.read_bytes())
    assert out.startswith(b"YUV4MPEG2 W250 H140 F30:1 Ip ") and reference_md5(out) == (CLIP_MD5, 30)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "gray12.hevc", "422-10bit.hevc", "444.hevc"])
def test_ffmpeg_reads_the_y4m(run, tmp_path, name):
    path = tmp_path / "a.Y4M"
    assert run("decode", SAMPLES / name, "-o", path, "--offload", "none")[0] == 0
    assert reference_md5(path.read_bytes()) == (MANIFEST[name]["md5"], MANIFEST[name]["frames"])
    with av.open(path) as written, av.open(SAMPLES / name) as source:
        ours, theirs = (file.streams.video[0] for file in (written, source))
        assert (ours.format.name, ours.sample_aspect_ratio) == (
            theirs.format.name,
            theirs.sample_aspect_ratio,
        )
        assert ours.average_rate == theirs.guessed_rate


def frame_like(chroma_format="4:2:0", bit_depths=(8, 8), location="left", fields="progressive", full=False):
    colour = SimpleNamespace(full_range=full, chroma_location=location)
    shape = {"planes": [np.zeros((2, 4))], "pixel_aspect": None, "field_structure": fields}
    return SimpleNamespace(chroma_format=chroma_format, bit_depths=bit_depths, colour=colour, **shape)


def y4m_header(frame, rate):
    return y4m._header(y4m._as_coded(frame), frame.colour.full_range, rate)


@pytest.mark.parametrize(
    ("frame", "words", "pixel_format"),
    [
        (
            frame_like(location="centre", fields="top-first"),
            b"It A0:0 C420jpeg XCOLORRANGE=LIMITED",
            "yuv420p",
        ),
        (frame_like(location="top-left", fields="bottom-first"), b"Ib A0:0 C420paldv", "yuv420p"),
        (frame_like("4:0:0", full=True), b"Cmono XCOLORRANGE=FULL", "gray"),
        (frame_like("4:0:0", (16, 16)), b"Cmono16", "gray16le"),
        (frame_like("4:2:2", (9, 9), fields="unknown"), b"I? A0:0 C422p9", "yuv422p9le"),
        (frame_like("4:4:4", (14, 14)), b"C444p14", "yuv444p14le"),
    ],
)
def test_y4m_headers(frame, words, pixel_format):
    header = y4m_header(frame, Fraction(2**32 - 1, 2**27))
    with av.open(io.BytesIO(header + b"FRAME\n" + bytes(48))) as file:
        assert words in header and file.streams.video[0].format.name == pixel_format
        assert float(file.streams.video[0].average_rate) == pytest.approx(32)


@pytest.mark.parametrize("shape", [("4:2:0", (8, 10)), ("4:4:4", (11, 11)), ("4:0:0", (14, 14))])
def test_formats_that_y4m_lacks(shape):
    with pytest.raises(hevcl.OutputError, match=r"Y4M has no format for .* --format yuv"):
        y4m_header(frame_like(*shape), None)


def test_a_size_change_keeps_the_y4m_so_far(run, tmp_path):
    data = CLIP.read_bytes() + (SAMPLES / "tiny.hevc").read_bytes()
    code, _, err = run("decode", "-", "-o", tmp_path / "a.y4m", stdin=data)
    assert code == 1 and "from 250x140 4:2:0 8-bit to 72x56 4:2:0 8-bit at frame 30" in err
    assert reference_md5((tmp_path / "a.y4m").read_bytes()) == (CLIP_MD5, 30)


@pytest.mark.parametrize("source", [CLIP, "-"])
def test_start_and_frames(run, source):
    with hevcl.open(CLIP) as video:
        frames = list(video)
    for flags, expected in (
        ("--start 14", frames[14:]),
        ("--start 7 --frames 3", frames[7:10]),
        ("--frames 99", frames),
    ):
        code, out, _ = run("decode", source, "--md5", *flags.split(), stdin=CLIP.read_bytes())
        assert (code, out.decode().strip()) == (0, md5(expected))
    code, _, err = run("decode", source, "--start", 30, stdin=CLIP.read_bytes())
    assert code == 1 and "has no frame 30, only 30 frames" in err


def test_verify(run):
    assert run("decode", CLIP, "--verify") == (
        0,
        b"",
        "hevcl: checked 30 of 30 frames against their picture hashes\n",
    )
    units = units_of(CLIP.name)
    code, _, err = run(
        "decode", "-", "--verify", stdin=joined(u for u in units if kind(u) != nal.SUFFIX_SEI_NUT)
    )
    assert code == 0 and "has no picture hashes" in err
    units[-1] = units[-1][:8] + b"wrong" + units[-1][13:]
    code, _, err = run("decode", "-", "--verify", stdin=joined(units))
    assert code == 3 and "does not match its md5" in err


def test_a_damaged_frame(run, tmp_path):
    data = without_slice("slices.hevc", 25)
    code, _, err = run("decode", "-", stdin=data)
    assert code == 3 and "frame 8 is damaged" in err and "at byte" in err and "8 of 24 frames" in err
    code, _, err = run("decode", "-", "--on-error", "stop", "-o", tmp_path / "a", stdin=data)
    assert (code, err.count("\n"), (tmp_path / "a").stat().st_size) == (1, 1, 8 * 328 * 200 * 3 // 2)


@pytest.mark.parametrize("is_pipe", [False, True])
@pytest.mark.parametrize(
    ("flags", "status"),
    [("", 3), ("--frames 4", 0), ("--start 2", 3), ("--start 16", 0), ("--on-error stop", 1)],
)
def test_skipped_data_counts_where_the_frames_reach_it(run, tmp_path, is_pipe, flags, status):
    units = units_of("slices.hevc")
    units.insert(slices_in(units)[30], b"\x80\x01junk")
    (tmp_path / "a").write_bytes(joined(units))
    code, _, err = run("decode", "-" if is_pipe else tmp_path / "a", *flags.split(), stdin=joined(units))
    assert (code, "forbidden_zero_bit" in err) == (status, status > 0)


@pytest.mark.parametrize(
    ("content", "flags", "status", "cause"),
    [
        (None, "", 1, "no such file"),
        (b"", "", 1, "empty"),
        (b"plain text" * 9, "", 1, "neither an HEVC stream"),
        (joined(units_of(CLIP.name)[:3]), "", 1, "no picture that can be decoded"),
        (CLIP.read_bytes(), "--device nonesuch", 1, "no OpenCL device matches"),
        (CLIP.read_bytes(), "--track 1", 1, "no HEVC track 1"),
        (CLIP.read_bytes(), "--format avi", 2, "yuv, y4m, png or jpeg"),
        (CLIP.read_bytes(), "--on-error ignore", 2, "conceal, stop"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_failed_start_is_one_line_and_keeps_the_output(run, tmp_path, content, flags, status, cause):
    source, target = tmp_path / "in", tmp_path / "out"
    if content is not None:
        source.write_bytes(content)
    target.write_text("old")
    code, _, err = run("decode", source, "-o", target, *flags.split())
    assert (code, err.count("\n"), target.read_text()) == (status, 1, "old") and cause in err


def test_the_input_is_never_overwritten(run, tmp_path):
    source = tmp_path / "in"
    source.write_bytes(CLIP.read_bytes())
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    for name in ("in", "soft", "hard"):
        code, _, err = run("decode", source, "-o", tmp_path / name)
        assert code == 1 and "it is the input" in err
    with source.open("rb") as file:
        done = subprocess.run([*COMMAND, "-", "-o", source], stdin=file, capture_output=True)
    assert b"it is the input" in done.stderr and source.read_bytes() == CLIP.read_bytes()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
def test_a_full_disk(run):
    assert run("decode", CLIP, "-o", "/dev/full") == (
        1,
        b"",
        "hevcl: cannot write /dev/full: No space left on device\n",
    )


@pytest.mark.parametrize(("interrupts", "status"), [(False, 1), (True, 130)])
def test_a_closed_pipe_and_ctrl_c_end_quietly(interrupts, status):
    with subprocess.Popen(
        [*COMMAND, SAMPLES / "demo.hevc", "-o", "-"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        process.stdout.read(1)
        if interrupts:
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        assert process.wait(60) == status
        assert not [line for line in process.stderr if line.strip() and b"compiling" not in line]


def test_progress_is_drawn_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    code, _, err = run("decode", SAMPLES / "clip.mkv", "--frames", 12)
    assert code == 0 and "decoding" in err and "/12" in err


def test_info(run, tmp_path):
    path = tmp_path / "[bold]x[red].mp4"
    path.write_bytes((SAMPLES / "clip.mp4").read_bytes())
    code, out, _ = run("info", path)
    assert code == 0 and path.name in out.decode().replace("\n", "")
    assert all(words in out for words in (b"240x180", b"30000/1001", b"PQ", b"MaxCLL 1000"))
    about = json.loads(run("info", path, "--json")[1])
    assert (about["frame_count"], about["frame_rate"], about["colour"]["matrix"]) == (24, [30000, 1001], 9)
    about = json.loads(run("info", "-", "--json", stdin=CLIP.read_bytes())[1])
    assert (about["container"], about["frame_count"], about["width"]) == ("annexb", None, 250)
