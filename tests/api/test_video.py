import gc
import io
import os
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest

import hevcl
from hevcl.engine.stream import DecodedPicture
from hevcl.engine.threads import engine
from hevcl.opencl import selection
from hevcl.opencl.memory import Memory
from hevcl.stages import STAGES, placement
from hevcl.syntax import nal
from tests.support.clips import (
    MANIFEST,
    SAMPLES,
    Pipe,
    eventually,
    facts,
    joined,
    kind,
    md5,
    own_threads,
    threads_end,
    units_of,
    without_slice,
)
from tools.generators.synthetic import encode, scene

CLIP = SAMPLES / "open-gop.hevc"
CLIP_MD5 = MANIFEST[CLIP.name]["md5"]


def python(code, *arguments):
    done = subprocess.run(
        [sys.executable, *code, *map(str, arguments)], capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_iterations_repeat_and_interleave():
    with hevcl.open(CLIP) as video:
        pairs = list(zip(video, video, strict=True))
        assert md5(list(video)) == md5(first for first, _ in pairs) == CLIP_MD5
    assert md5(second for _, second in pairs) == CLIP_MD5
    assert [frame.pts_seconds for frame, _ in pairs] == [index / 30 for index in range(30)]


@pytest.mark.parametrize("name", ["open-gop.hevc", "clip.ts", "clip.mkv"])
@pytest.mark.parametrize("info_first", [False, True])
def test_a_pipe(name, info_first):
    with hevcl.open(Pipe((SAMPLES / name).read_bytes())) as video:
        assert video and (not info_first or video.info.frame_count is None)
        assert md5(list(video)) == MANIFEST[name]["md5"]
        assert video.info.width in (250, 280)
        for action in (len, lambda video: video[0], lambda video: video.frame_at(0)):
            with pytest.raises(hevcl.NotSeekableError):
                action(video)
        with pytest.raises(hevcl.InputError, match="only once"):
            list(video)


def test_info_and_frames_describe_the_video():
    with hevcl.open(SAMPLES / "clip.mp4", pixels=False) as video:
        info, frame = video.info, video[13]
        assert (video.device, video.offload, video.transfer) == ("host", (), "none")
    assert (info.container, info.profile, info.frame_count) == ("mp4", "Main 10", 24)
    assert (info.frame_rate, info.duration_seconds) == (Fraction(30000, 1001), 0.8008)
    assert info.content_light_level == (1000, 400) and not info.dolby_vision and not info.hdr10_plus
    assert info.mastering_display == hevcl.MasteringDisplay(
        (0.68, 0.32), (0.265, 0.69), (0.15, 0.06), (0.3127, 0.329), 1000, 0.005
    )
    for about in (info, frame):
        assert (about.width, about.height, about.bit_depths, about.chroma_format) == (
            240,
            180,
            (10, 10),
            "4:2:0",
        )
        assert (about.pixel_aspect, about.field_structure, about.rotation) == (
            Fraction(4, 3),
            "progressive",
            0,
        )
        assert (about.colour.primaries, about.colour.transfer, about.colour.matrix) == (9, 16, 9)
    assert (frame.planes, frame.poc, frame.picture_type, frame.side_data) == ((), 1, "B", None)


def test_sei_messages_describe_frames_also_after_a_seek():
    params = {
        "interlace": "bff",
        "atc-sei": 18,
        "keyint": 2,
        "bframes": 0,
        "open-gop": 1,
        "vui-timing-info": 0,
    }
    stream = encode(scene(96, 72, 6, seed=1), params=params)
    quarter_turn = b"\0\0\1" + bytes([nal.PREFIX_SEI_NUT << 1, 1, 47, 3, 0x08, 0x00, 0x18, 0x80])
    with hevcl.open(quarter_turn + stream, pixels=False) as video:
        frames = list(video)
        assert [frame.field_structure for frame in frames] == ["bottom-field", "top-field"] * 3
        assert {(frame.colour.transfer, frame.rotation, frame.pts_seconds) for frame in frames} == {
            (18, 90, None)
        }
        assert [facts(video[at]) for at in (5, 2)] == [facts(frames[at]) for at in (5, 2)]
        with pytest.raises(hevcl.InputError, match="neither timestamps nor a frame rate"):
            video.frame_at(0)


def test_time_goes_on_when_the_rate_changes():
    data = b"".join(encode(scene(96, 72, 2, seed=1), rate=rate) for rate in (10, 4))
    with hevcl.open(data, pixels=False) as video:
        assert [frame.pts_seconds for frame in video] == pytest.approx([0, 0.1, 0.2, 0.45])


def test_frames_are_plain_values():
    with hevcl.open(CLIP, residual=True) as video:
        frame = video[3]
    assert isinstance(frame.side_data, hevcl.SideData)
    assert not any(plane.flags.writeable for plane in frame.planes)
    assert np.array_equal(np.from_dlpack(frame.planes[0]), frame.planes[0])
    with hevcl.open(CLIP) as video:
        assert facts(pickle.loads(pickle.dumps(video[3]))) == facts(frame)


@pytest.mark.parametrize("offload", ["all", "none"])
def test_rgb_output_equals_to_rgb(offload):
    with (
        hevcl.open(SAMPLES / "tiny.hevc") as plain,
        hevcl.open(SAMPLES / "tiny.hevc", output="rgb", offload=offload) as video,
    ):
        for frame, expected in zip([*video, video[2]], [*plain, plain[2]], strict=True):
            assert frame.planes == () and frame.to_rgb() is frame.rgb and not frame.rgb.flags.writeable
            assert frame.rgb.shape == (56, 72, 3) and np.array_equal(frame.rgb, expected.to_rgb())


def test_device_output(runtime, device):
    with hevcl.open(CLIP) as plain, hevcl.open(CLIP, output="device", device=device) as video:
        assert video.device == runtime.name and video.transfer != "auto" and len(video.offload) == 5
        assert np.array_equal(video[11].planes[1].get(), plain[11].planes[1])
        with pytest.raises(hevcl.UsageError, match="on the device"):
            video[11].to_rgb()


@pytest.mark.parametrize(
    "options",
    [
        {"verify": True, "output": "rgb"},
        {"verify": True, "pixels": False},
        {"output": "rgb", "pixels": False},
        {"output": "screen"},
        {"track": "0"},
        {"threads": 0},
        {"allocator": 1},
    ],
)
def test_wrong_options(options):
    with pytest.raises(hevcl.UsageError):
        hevcl.open(CLIP, **options)


@pytest.mark.parametrize("action", [list, len, lambda video: video.info, lambda video: next(iter(video))])
def test_no_picture_names_the_first_cause(action):
    data = joined(unit for unit in units_of(CLIP.name) if kind(unit) != nal.PPS_NUT)
    with warnings.catch_warnings(), hevcl.open(data) as video:
        warnings.simplefilter("error")
        with pytest.raises(
            hevcl.InputError, match=r"no picture that can be decoded: .*PPS 0, which is missing"
        ):
            action(video)


def test_damage_is_concealed_or_stops():
    data = without_slice("slices.hevc", 25)
    with pytest.warns(hevcl.DecodeWarning, match="frame 8 is damaged"), hevcl.open(data) as video:
        assert [frame.index for frame in video if frame.corrupt] == list(range(8, 16))
    good = []
    with pytest.raises(hevcl.BitstreamError, match="frame 8"), hevcl.open(data, on_error="stop") as video:
        good.extend(video)
    assert len(good) == 8


def test_without_a_device_the_host_decodes_and_says_so_once(monkeypatch):
    monkeypatch.setattr(selection, "list_devices", list)
    placement._said().clear()
    with pytest.warns(hevcl.DecodeWarning, match="no usable OpenCL device") as said:
        for options in ({}, {"offload": "all"}):
            with hevcl.open(CLIP, **options) as video:
                assert md5(video) == md5(video[:]) == CLIP_MD5
            assert (video.device, video.offload) == ("host", ())
    assert len(said) == 1


@pytest.mark.filterwarnings("error")
def test_plain_decoding_takes_the_host_over_a_cpu_device(runtime):
    if {entry.kind for entry in selection.list_devices()} != {"cpu"}:
        pytest.skip("there is another device")
    assert (
        hevcl.open(CLIP).device == hevcl.open(CLIP, output="rgb").device == hevcl.Decoder().device == "host"
    )
    for named in (
        {"offload": "all"},
        {"device": "cpu"},
        {"transfer": "copy"},
        {"allocator": bytearray},
    ):
        assert hevcl.open(CLIP, **named).offload == STAGES, named
    assert hevcl.profile(SAMPLES / "tiny.hevc").run.device != "host"


@pytest.mark.parametrize("offload", ["all", "none"])
@pytest.mark.parametrize("closes", [False, True])
def test_closing_or_dropping_frees_threads_and_pictures(offload, closes):
    def pictures():
        return sum(type(thing) in (DecodedPicture, Memory) for thing in gc.get_objects())

    gc.collect()
    assert threads_end()
    count = pictures()
    gc.disable()
    try:
        video = hevcl.open(CLIP, offload=offload)
        frames = iter(video)
        kept = next(frames), video[20]
        assert own_threads() and pictures() > count
        if closes:
            video.close()
            assert not engine().clients
        else:
            del video, frames
        assert threads_end() and not engine().clients
        assert eventually(lambda: pictures() <= count + len(kept))
    finally:
        gc.enable()
    with hevcl.open(CLIP) as video:
        assert md5(kept) == md5(video[[0, 20]])


def test_use_after_close():
    file = io.BytesIO(CLIP.read_bytes())
    with hevcl.open(file) as video:
        started, fresh = iter(video), iter(video)
        next(started)
    video.close()
    uses = [iter, len, lambda v: v[0], lambda v: v.info, lambda v: next(started), lambda v: next(fresh)]
    for use in uses:
        with pytest.raises(hevcl.UsageError, match="the video is closed"):
            use(video)
    assert not file.closed


def test_videos_in_threads():
    def decode(name):
        with hevcl.open(SAMPLES / name) as video:
            return md5(video), md5(video[::-1][::-1])

    names = ["open-gop.hevc", "clip.ts", "clip.mkv", "slices.hevc"] * 2
    with ThreadPoolExecutor(4) as pool, hevcl.open(CLIP) as shared:
        assert list(pool.map(decode, names)) == [(MANIFEST[name]["md5"],) * 2 for name in names]
        assert md5(pool.map(shared.__getitem__, range(30))) == CLIP_MD5


WORKERS = """
import multiprocessing, sys, warnings
import hevcl

def fresh(offload, **options):
    return hevcl.open(sys.argv[1], offload=offload, **options)[9].planes[0].sum()

def attempt(action):
    try:
        print(eval(action) == expected, flush=True)
    except hevcl.Error as error:
        print("explained" if "fork" in str(error) else error, flush=True)

if __name__ == "__main__":
    warnings.simplefilter("ignore", DeprecationWarning)
    expected = fresh("none")
    on_host, on_device = hevcl.open(sys.argv[1], offload="none"), hevcl.open(sys.argv[1], offload="all")
    started, decoder = iter(on_host), hevcl.Decoder(offload="none")
    on_host[3], on_device[3], next(started)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(fresh, ["all"]) == expected, flush=True)
    for action in sys.argv[2:]:
        child = multiprocessing.get_context("fork").Process(target=attempt, args=[action], daemon=True)
        child.start()
        child.join(60)
        assert child.exitcode == 0
    print(on_device[9].planes[0].sum() == expected, next(started).index)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_spawn_works_and_a_fork_works_or_explains(tmp_path, runtime):
    (tmp_path / "workers.py").write_text(WORKERS)
    working = ["fresh('none')", "on_host[9].planes[0].sum()", "on_device.close() or expected"]
    working += ["fresh('all')", "on_device[9].planes[0].sum()", "list(on_device)[9].planes[0].sum()"]
    refused = [
        "fresh('all', device=0)",
        "fresh('all', output='device')",
        "next(started)",
        "decoder.decode(b'')",
    ]
    lines = python([tmp_path / "workers.py"], CLIP, *working, *refused)
    assert lines == ["True"] * (1 + len(working)) + ["explained"] * len(refused) + ["True 1"]


def test_imports_are_lazy():
    code = (
        "import sys, hevcl, hevcl.cli;"
        "heavy = lambda: sorted({'av', 'numba', 'pyopencl'} & set(sys.modules));"
        "print(heavy()); hevcl.cli.app(['info', sys.argv[1]], standalone_mode=False); print(heavy())"
    )
    lines = python(["-c", code], CLIP)
    assert (lines[0], lines[-1]) == ("[]", "[]")


@pytest.mark.parametrize(
    "use",
    ["len(hevcl.open(sys.argv[1]))", "len(list(hevcl.open(sys.argv[1], offload='none')))"],
    ids=["opening and counting", "decoding on the host"],
)
def test_opencl_is_not_imported_without_need(use):
    code = f"import sys, hevcl; print({use}, 'pyopencl' in sys.modules)"
    assert python(["-c", code], CLIP) == ["30 False"]


def test_public_names():
    things = {name: getattr(hevcl, name) for name in hevcl.__all__}
    assert set(things) <= set(dir(hevcl)) and not hasattr(hevcl, "missing")
    assert all(issubclass(thing, hevcl.Error) for name, thing in things.items() if name.endswith("Error"))


def test_rotation_comes_from_the_container():
    file = io.BytesIO()
    with av.open(SAMPLES / "clip.mp4") as source, av.open(file, "w", "mp4") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(-90)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    with hevcl.open(file.getvalue(), pixels=False) as video:
        assert video.info.rotation == video[5].rotation == -90
