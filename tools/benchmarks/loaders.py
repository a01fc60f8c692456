"""Random clips of MP4 files for a model: hevcl beside PyAV, torchcodec and NVDEC.

Each input is copied into MP4 files of about 300 frames. A clip is 16 frames at stride 4, resized to 224×224.
The others get a process a core, and keep their clips there; hevcl delivers all to one process.
"""

import argparse
import importlib.util
import io
import itertools
import multiprocessing
import os
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.codec.hwaccel import HWAccel

import hevcl
from tools.benchmarks.contenders import byte_stream

FRAMES, STRIDE, SIDE = 16, 4, 224
_FILE_FRAMES, _RATE = 300, 30
_NVDEC_PROCESSES = 8


class Rate(NamedTuple):
    clips: float  # a second
    cpu_ms: float  # a clip


def write_mp4(stream: bytes, path: Path, frames: int) -> None:
    """Whole repeats of a stream that starts with an IDR picture, as near to `frames` as can be."""
    with av.open(io.BytesIO(stream), "r", "hevc") as source, av.open(path, "w", "mp4") as output:
        template: Any = source.streams.video[0]
        packets, shown = [packet for packet in source.demux() if packet.size], []
        for number, packet in enumerate(packets):
            packet.pts = number
        for each in (*packets, None):
            shown += [frame.pts for frame in template.codec_context.decode(each)]
        track, places = output.add_stream_from_template(template), np.argsort(shown)
        delay = int((np.arange(len(places)) - places).max())
        for number in range(max(round(frames / len(packets)), 1) * len(packets)):
            at = number % len(packets)
            packet = av.Packet(bytes(packets[at]))
            packet.stream, packet.time_base = track, Fraction(1, _RATE)
            packet.pts, packet.dts, packet.duration = number - at + int(places[at]), number - delay, 1
            packet.is_keyframe = packets[at].is_keyframe
            output.mux(packet)


def _wanted(count: int, share: float) -> range:
    start = int(share * (count - (FRAMES - 1) * STRIDE))
    return range(start, start + FRAMES * STRIDE, STRIDE)


def random_clips(paths: list[str], seed: int) -> Iterator[tuple[str, float]]:
    rng = random.Random(seed)
    while True:
        yield rng.choice(paths), rng.random()


def hevcl_clips(paths: list[str], seed: int) -> Iterator[Any]:
    for path, share in random_clips(paths, seed):
        yield path, partial(lambda share, video: _wanted(len(video), share), share)


def pyav_clip(path: str, share: float, on_nvdec: bool = False) -> Any:
    hardware = (
        HWAccel("cuda", allow_software_fallback=False, options={"primary_ctx": "1"}) if on_nvdec else None
    )
    with av.open(path, hwaccel=hardware) as container:
        stream: Any = container.streams.video[0]
        stream.codec_context.thread_count = 1
        step, pictures = int(1 / (stream.average_rate * stream.time_base)), []
        stamps = [frame * step for frame in _wanted(stream.frames, share)]
        container.seek(stamps[0], stream=stream)
        scaler = av.video.reformatter.VideoReformatter()
        for frame in container.decode(stream):
            if frame.pts in stamps:
                pictures.append(scaler.reformat(frame, SIDE, SIDE, "rgb24", threads=1).to_ndarray())
                if len(pictures) == FRAMES:
                    return np.stack(pictures)
    raise RuntimeError(f"{path}: frames are missing")


def torchcodec_clip(path: str, share: float) -> Any:
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    video = VideoDecoder(
        path, seek_mode="approximate", num_ffmpeg_threads=1, transforms=[Resize((SIDE, SIDE))]
    )
    return video.get_frames_at(list(_wanted(len(video), share))).data


def _timed(batches: Iterator[Any], seconds: float) -> tuple[int, float, float]:
    count, start, cpu_start = 0, time.perf_counter(), time.process_time()
    while time.perf_counter() < start + seconds:
        count += next(batches).shape[0] == FRAMES
    return count, time.perf_counter() - start, time.process_time() - cpu_start


def _process(read: Callable[..., Any], paths: list[str], seconds: float, barrier: Any, seed: int) -> Any:
    batches = itertools.starmap(read, random_clips(paths, seed))
    try:
        next(batches)
    finally:
        barrier.wait()
    return _timed(batches, seconds)


def in_processes(read: Callable[..., Any], count: int, paths: list[str], seconds: float) -> Rate:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(count) as pool:
        results = pool.map(partial(_process, read, paths, seconds, manager.Barrier(count)), range(count), 1)
    clips, _, cpu = map(sum, zip(*results, strict=True))
    return Rate(sum(own / wall for own, wall, _ in results), 1000 * cpu / clips)


def with_hevcl(paths: list[str], seconds: float, **options: Any) -> Rate:
    with hevcl.batches(hevcl_clips(paths, 0), size=(SIDE, SIDE), **options) as batches:
        next(batches)
        _timed(batches, seconds / 3)
        clips, wall, cpu = _timed(batches, seconds)
    return Rate(clips / wall, 1000 * cpu / clips)


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    contenders: dict[str, Callable[[list[str], float], Rate]] = {
        "pyav": partial(in_processes, pyav_clip, cores),
        "hevcl": with_hevcl,
        "approximate": partial(with_hevcl, seek_mode="approximate"),
        "host": partial(with_hevcl, offload="none"),
        "device": partial(with_hevcl, offload="all"),
        "cuda": partial(with_hevcl, to="cuda"),
        "torchcodec": partial(in_processes, torchcodec_clip, cores),
        "nvdec": partial(in_processes, partial(pyav_clip, on_nvdec=True), min(cores, _NVDEC_PROCESSES)),
    }
    usual = ["pyav", "hevcl", "approximate", *["torchcodec"] * bool(importlib.util.find_spec("torchcodec"))]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", choices=contenders, default=usual)
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=6)
    arguments = parser.parse_args()
    for stream in arguments.streams:
        with tempfile.TemporaryDirectory() as folder:
            write_mp4(byte_stream(stream), first := Path(folder, "first.mp4"), _FILE_FRAMES)
            paths = [shutil.copy(first, f"{folder}/{number}.mp4") for number in range(arguments.files)]
            print(f"{stream.name}, {cores} cores\n  {'':14}clips a second   CPU ms a clip", flush=True)
            for name in arguments.only:
                rate = contenders[name](paths, arguments.seconds)
                print(f"  {name:14}{rate.clips:14.1f}{rate.cpu_ms:16.1f}", flush=True)


if __name__ == "__main__":
    main()
