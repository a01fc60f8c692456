"""What is muxed comes back: the frames, their times and their shape, however they are read."""

import os
import random
from fractions import Fraction

import numpy as np
import pytest

import hevcl
from tests.support import recordings as r
from tests.support.clips import Pipe
from tests.support.readings import column, read, read_by_index, read_by_packet, samples

CASES = int(os.environ.get("HEVCL_PROPERTY_CASES", "8"))
SEED = int(os.environ.get("HEVCL_PROPERTY_SEED", "0"))
RATES = [Fraction(24000, 1001), 25, Fraction(30000, 1001), 50, 60, Fraction(25, 2), 5, 120]
ORDERS = [{}, {"bframes": 1}, {"bframes": 3}, {"bframes": 3, "open_gop": 1}, {"bframes": 7, "keyint": 16}]
KINDS = ["mp4", "mov", "fragmented", "matroska", "own matroska", "mpegts", "m2ts", "mpeg", "recorder"]
KINDS += ["dhav", "flv", "nut", "avi", "asf"]
# By the turn anticlockwise, after any mirror: x' = a x + c y and y' = b x + d y, with y downwards.
MATRICES = {0: (1, 0, 0, 1), 90: (0, -1, 1, 0), -180: (-1, 0, 0, -1), -90: (0, 1, -1, 0)}
UNSHAPED = {"display_crop": None, "mirrored": False, "rotation": 0}


def random_shape(rng):
    x, y = rng.randrange(30), rng.randrange(20)
    crop = x, y, rng.randint(1, r.WIDTH - x - 1), rng.randint(1, r.HEIGHT - y)
    rotation = rng.choice(list(MATRICES))
    return {"display_crop": rng.choice([None, crop]), "mirrored": rng.random() < 0.5, "rotation": rotation}


def matrix_of(shape):
    a, b, c, d = MATRICES[shape["rotation"]]
    return (-a, -b, c, d) if shape["mirrored"] else (a, b, c, d)


def as_shown(rgb, shape):
    """Each pixel goes where the matrix sends it."""
    x, y, width, height = shape["display_crop"] or (0, 0, r.WIDTH, r.HEIGHT)
    (a, b, c, d), (rows, columns) = matrix_of(shape), np.indices((height, width))
    down, across = b * columns + d * rows, a * columns + c * rows
    shown = np.zeros((np.ptp(down) + 1, np.ptp(across) + 1, 3), rgb.dtype)
    shown[down - down.min(), across - across.min()] = rgb[y + rows, x + columns]
    return shown


def recording(kind, rng):
    """The file, its packets, the times that it should give, its rate, and its shape."""
    rate = Fraction(1000, rng.choice([20, 40, 50])) if kind == "dhav" else Fraction(rng.choice(RATES))
    packets, shape = r.clip(seed=rng.randrange(2), **rng.choice(ORDERS)), UNSHAPED
    start, count = Fraction(rng.choice([0, rng.randrange(50), rng.randrange(100_000)]), 1000), len(packets)
    if "matroska" in kind and rng.random() < 0.5:
        start = -Fraction(rng.randrange(round(800 * count / rate)), 1000)
    if kind in ("mpegts", "m2ts", "mpeg", "recorder", "flv", "nut"):
        start += 2  # no decoding time may be negative
    times = r.steady(
        count, rate, {"avi": 0, "asf": 0, "fragmented": 0, "dhav": r.DHAV_START}.get(kind, start)
    )
    if kind != "dhav" and rng.random() < 0.3:
        gap_at, gap = rng.randrange(10, count), rng.randint(1, int(3 * rate)) / rate
        times[gap_at:] = [time + gap for time in times[gap_at:]]
    order = {"in_decoding_order": kind in ("avi", "asf") or rng.random() < 0.3}

    if kind in ("mp4", "mov"):
        shape = random_shape(rng)
        data = r.mux(packets, kind, times, matrix=matrix_of(shape), **order)
        data = r.with_clap(data, shape["display_crop"]) if shape["display_crop"] else data
    elif kind == "fragmented":
        data = r.mux(packets, "mp4", times, movflags="frag_keyframe+delay_moov", **order)
    elif kind == "matroska":
        shape = random_shape(rng) | {"display_crop": None}
        data = r.mux(packets, kind, times, matrix=matrix_of(shape), **order)
    elif kind == "own matroska":
        shape = random_shape(rng)
        pose = 180 * shape["mirrored"], 0, shape["rotation"]
        data = r.matroska(packets, times, crop=shape["display_crop"], pose=pose, **order)
    elif kind == "dhav":
        data = r.dhav(packets, int(1000 / rate), audio=rng.random() < 0.5)
    elif kind in ("mpegts", "m2ts", "recorder"):
        parts, audio = [(packets, times)], rng.random() < 0.5
        for _ in range(rng.randrange(3)):
            more = r.clip(seed=rng.randrange(2), **rng.choice(ORDERS))
            latest = parts[-1][1][-2]
            restart = rng.choice([2, latest * Fraction(rng.random()), latest + 20 + rng.randrange(9000)])
            parts.append(
                (
                    more,
                    r.steady(len(more), rate, min(latest, max(restart, 2)) if restart < latest else restart),
                )
            )
            packets, times = packets + more, times[:-1] + r.steady(len(more), rate, times[-1])
        if kind == "recorder":
            data = b"".join(r.recorder_program_stream(*part, audio) for part in parts)
        else:
            options = {"mpegts_m2ts_mode": str(int(kind == "m2ts")), "mpegts_copyts": "1", **order}
            audio &= kind == "mpegts"
            data = b"".join(r.mux(part, "mpegts", own, audio=audio, **options) for part, own in parts)
    elif kind == "mpeg":
        data = r.recorder_program_stream(packets, times, header=b"")
    else:
        data = r.mux(packets, kind, times, rate=rate * rng.choice([1, 2]) if kind == "avi" else None, **order)
    return data, packets, times, rate, shape


@pytest.mark.parametrize("seed", range(SEED, SEED + CASES))
@pytest.mark.parametrize("kind", KINDS)
def test_a_random_recording_comes_back(kind, seed):
    data, packets, times, rate, shape = recording(kind, random.Random(f"{kind} {seed}"))
    frames, said = read(data)
    assert said == []
    assert column(frames, "samples") == samples(r.bare(packets))
    seconds = column(frames, "pts_seconds")
    assert seconds == pytest.approx([float(time) for time in times[:-1]], abs=0.0011, rel=0)
    assert all(frame.items() >= shape.items() and not frame["corrupt"] for frame in frames)
    assert {frame["pixel_aspect"] for frame in frames} <= {None, 1}
    assert read_by_index(data) == frames
    if kind not in ("mp4", "mov"):  # their index is at the end
        assert read(Pipe(data))[0] == frames

    with hevcl.open(data, offload="none") as video:
        info = video.info
        assert info.frame_rate == pytest.approx(rate, rel=0.002 + 0.002 * rate / len(packets))
        assert info.duration_seconds == pytest.approx(float(times[-1] - times[0]), abs=0.0025)
        assert {name: getattr(info, name) for name in shape} == shape
        assert [video.frame_at(time).index for time in seconds] == list(range(len(seconds)))
        np.testing.assert_array_equal(video[0].to_rgb(), as_shown(video[0].to_rgb(upright=False), shape))


@pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")  # FFmpeg flags packets at a join
@pytest.mark.parametrize("seed", range(SEED, SEED + CASES))
@pytest.mark.parametrize("kind", KINDS)
def test_packets_give_the_same_frames_times_and_shape(kind, seed):
    data, _, times, _, shape = recording(kind, random.Random(f"{kind} {seed}"))
    frames, by_packet = read(data)[0], read_by_packet(data)
    for name in ("samples", *shape):
        assert column(by_packet, name) == column(frames, name), name
    assert set(column(by_packet, "pixel_aspect")) <= {None, 1}
    known = slice(sum(time < 0 for time in times), None)  # FFmpeg drops Matroska's times before 0
    seconds = column(by_packet, "pts_seconds")
    assert seconds[known] == column(frames, "pts_seconds")[known] and seconds == sorted(set(seconds))


@pytest.mark.parametrize("seed", range(SEED, SEED + CASES))
@pytest.mark.parametrize("kind", KINDS)
def test_with_damage_times_still_rise_and_indexing_equals_iteration(kind, seed):
    rng = random.Random(f"{kind} {seed}")
    data = bytearray(recording(kind, rng)[0])
    for _ in range(rng.randint(1, 4)):
        at, count = (
            rng.choice([rng.randrange(len(data)), rng.randrange(-800, 800)]),
            rng.choice([1, 1, 4, 300]),
        )
        data[at : at + count] = rng.choice([rng.randbytes(count), bytes(count), b"\xff" * count, b""])
    try:
        frames, info = read(bytes(data))[0], hevcl.open(bytes(data)).info
    except hevcl.Error as error:
        assert "\n" not in str(error)
        return
    seconds = [time for time in column(frames, "pts_seconds") if time is not None]
    assert seconds == sorted(set(seconds)) and info.frame_count == len(frames)
    assert read_by_index(bytes(data)) == frames
