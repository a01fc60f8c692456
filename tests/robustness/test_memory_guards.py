"""A few bytes can ask for any amount of memory."""

import subprocess
import sys

import pytest

import hevcl
from hevcl.cli import main
from hevcl.native import control_groups
from hevcl.native import memory_at_hand as module
from tests.support import recordings as r
from tests.support.bitwriter import pps, sps, ue
from tests.support.clips import SAMPLES, joined, md5
from tools.generators.synthetic import encode, scene

SMALL, LARGER = r.bare(r.clip()), encode(scene(134, 70, 3))  # which is coded as 136x72


def count(data, **options):
    with hevcl.open(data, offload="none", **options) as video:
        return sum(1 for _ in video)


def test_max_pixels_counts_what_is_shown():
    assert count(LARGER, max_pixels=134 * 70) == 3
    with pytest.raises(hevcl.UnsupportedError, match="134x70 is past max_pixels, which is 9379"):
        hevcl.open(LARGER, max_pixels=134 * 70 - 1)
    with pytest.raises(hevcl.UnsupportedError, match="max_pixels"), hevcl.Decoder(max_pixels=100) as decoder:
        decoder.decode(LARGER)


def test_a_small_window_hides_no_large_picture():
    sides = {"pic_width_in_luma_samples": ue(4096), "pic_height_in_luma_samples": ue(4096)}
    hidden = sps(**sides, conformance_window_flag="1" + ue(0, 2040, 0, 2040))
    with pytest.raises(hevcl.UnsupportedError, match="max_pixels"):
        hevcl.open(joined([hidden, pps()]), max_pixels=1 << 20)


def test_max_pixels_holds_in_mid_stream():
    frames = []
    with hevcl.open(SMALL + LARGER, offload="none", max_pixels=96 * 64) as video:
        assert len(video) == 24
        with pytest.raises(hevcl.UnsupportedError, match="max_pixels"), pytest.warns(hevcl.DecodeWarning):
            frames.extend(iter(video))
    assert len(frames) == 24


@pytest.mark.parametrize("value", [0, -1, 1.5, "9"])
def test_max_pixels_is_checked(value):
    with pytest.raises(hevcl.UsageError, match="max_pixels"):
        hevcl.Decoder(max_pixels=value)


@pytest.mark.parametrize(
    "arguments", [["decode"], ["info"], ["inspect"], ["inspect", "--npz", "out"]], ids=" ".join
)
def test_commands_take_max_pixels(arguments, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="1"):
        main([*arguments, str(SAMPLES / "clip.mp4"), "--max-pixels", "1000"])
    assert "past max_pixels" in capsys.readouterr().err


HUGE = """
import resource, sys, hevcl
video = hevcl.open(sys.stdin.buffer.read(), offload="none")
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
try:
    list(iter(video))
except hevcl.UnsupportedError as error:
    print(error, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) < 1 << 20)
"""


def test_a_sequence_that_does_not_fit_is_refused_before_it_is_tried():
    huge = sps(
        pic_width_in_luma_samples=ue(16384),
        pic_height_in_luma_samples=ue(4352),
        sps_sub_layer_ordering_info_present_flag="1" + ue(15, 15, 0),
    )
    data = joined([huge, pps(), b"\x26\1\xaf\x80"])
    said = subprocess.run([sys.executable, "-c", HUGE], input=data, capture_output=True).stdout.decode()
    assert said.startswith("a sequence of 16384x4352 that keeps 16 pictures needs") and said.endswith(
        "True\n"
    )


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, float("inf")),
        ({"meminfo": "MemFree: 1 kB\nMemAvailable:  30 kB\nSwapFree: 2 kB\n"}, 32 << 10),
        (
            {
                "self/limits": "Max data size   unlimited\nMax address space  9000  9000",
                "self/status": "VmSize:\t 4 kB",
            },
            9000 - 4096,
        ),
        (
            {
                "self/cgroup": "0::/a/b\n",
                **{"a/b/memory.max": "max", "a/b/memory.current": "5", "a/memory.max": "900"},
                **{"a/memory.current": "800", "a/memory.stat": "file 70\nactive_file 10\ninactive_file 20"},
            },
            130,
        ),
        (
            {
                "self/cgroup": "5:cpu:/\n4:memory:/elsewhere\n",
                **{"memory/memory.limit_in_bytes": "900", "memory/memory.usage_in_bytes": "800"},
                "memory/memory.stat": "total_inactive_file 7",
            },
            107,
        ),
    ],
    ids=["nothing", "system", "rlimit", "cgroup 2", "cgroup 1"],
)
def test_memory_at_hand(tmp_path, monkeypatch, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(module, "PROC", tmp_path)
    monkeypatch.setattr(control_groups, "ROOT", tmp_path)
    monkeypatch.setattr(control_groups, "MEMBERSHIPS", tmp_path / "self/cgroup")
    assert module.memory_at_hand() == expected


@pytest.fixture
def room_for_ten(monkeypatch):
    """Frames of `SMALL` take 16 KiB."""
    monkeypatch.setattr("hevcl.api.decoder.SLIGHT_BYTES", 1)
    monkeypatch.setattr("hevcl.api.decoder.MOST_BYTES_A_CALL", 5 << 14)
    monkeypatch.setattr("hevcl.api.decoder.memory_at_hand", lambda: 10 << 14)


@pytest.mark.usefixtures("room_for_ten")
def test_one_call_piles_up_only_so_much():
    with hevcl.Decoder(offload="none") as decoder:
        calls = [decoder.decode(part) for part in (SMALL[:-900], SMALL[-900:], b"")] + [decoder.flush()]
    assert list(map(len, calls)) == [5, 5, 5, 9]
    assert md5(frame for call in calls for frame in call) == md5(hevcl.open(SMALL, offload="none"))


@pytest.mark.usefixtures("room_for_ten")
def test_a_flush_that_does_not_fit_loses_nothing():
    with hevcl.Decoder(offload="none") as decoder:
        frames = decoder.decode(SMALL * 2)
        with pytest.raises(hevcl.UnsupportedError, match="do not fit in memory"):
            decoder.flush()
        while more := decoder.decode(b""):
            frames += more
        frames += decoder.flush()
    assert md5(frames) == md5(hevcl.open(SMALL * 2, offload="none"))
