"""Frames a second of hevcl, FFmpeg at its best thread count, and NVDEC where there is one.

Each decoder gets the same bytes in memory: the stream, repeated until its run lasts long enough.
A run is timed from opening the decoder to the last frame in host memory. Runs are interleaved,
and the median is reported. hevcl's md5 is checked first, against the manifest or else FFmpeg.
"""

import argparse
import io
import json
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel

import hevcl
from hevcl.api.options import thread_count
from hevcl.container.source import open_source
from hevcl.output.digest import Digest
from hevcl.syntax.nal import EOS_NUT

Decoder = Callable[[bytes], Iterable[Any]]


def hevcl_frames(stream: bytes, **options: Any) -> Iterator[Any]:
    with hevcl.open(stream, **options) as video:
        yield from video


def ffmpeg_frames(stream: bytes, threads: int) -> Iterator[av.VideoFrame]:
    with av.open(io.BytesIO(stream), "r", format="hevc") as container:
        context = container.streams.video[0].codec_context
        context.thread_type, context.thread_count = "AUTO", threads
        yield from container.decode(video=0)


def nvdec_frames(stream: bytes) -> Iterator[av.VideoFrame]:
    hardware = HWAccel("cuda", allow_software_fallback=False)
    with av.open(io.BytesIO(stream), "r", format="hevc", hwaccel=hardware) as container:
        yield from container.decode(video=0)


def byte_stream(path: Path) -> bytes:
    """Any input as Annex B, which can be repeated by concatenation."""
    with open_source(path) as source:
        units = [unit.data for unit in source.units()]
    return b"".join(b"\0\0\0\1" + unit for unit in (*units, bytes([EOS_NUT << 1, 1])))


def ffmpeg_md5(stream: bytes) -> str:
    digest = Digest()
    for frame in ffmpeg_frames(stream, 1):
        kind = "u1" if frame.format.components[0].bits == 8 else "<u2"
        planes: Any = frame.planes
        digest.add(np.frombuffer(p, kind).reshape(p.height, -1)[:, : p.width] for p in planes)
    return digest.hexdigest()


@dataclass
class Contender:
    decode: Decoder
    copies: int = 1
    rates: list[float] = field(default_factory=list)
    cpu_ms: list[float] = field(default_factory=list)  # a frame, all threads

    def run(self, stream: bytes, seconds: float) -> None:
        """Record one run of at least `seconds`. Shorter ones only serve to find the length."""
        while True:
            data = stream * self.copies
            start, cpu_start = time.perf_counter(), time.process_time()
            frames, end = 0, start
            for _ in self.decode(data):
                frames, end = frames + 1, time.perf_counter()
            if end - start >= seconds or not frames:
                self.rates.append(frames / max(end - start, 1e-9))
                self.cpu_ms.append(1000 * (time.process_time() - cpu_start) / max(frames, 1))
                return
            self.copies = math.ceil(self.copies * 1.2 * seconds / (end - start))

    @property
    def fps(self) -> float:
        return statistics.median(self.rates)


def contend(path: Path, expected_md5: str | None, arguments: argparse.Namespace) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in ("device", "offload", "transfer", "threads")}
    stream, digest = byte_stream(path), Digest()
    for frame in hevcl_frames(path.read_bytes() if expected_md5 else stream, **options):  # also the warm-up
        digest.add(frame.planes)
    if digest.hexdigest() != (expected_md5 or ffmpeg_md5(stream)):
        raise SystemExit(f"{path}: hevcl's md5 is wrong")

    contenders = {"hevcl": Contender(partial(hevcl_frames, **options))}
    trials = {
        threads: Contender(partial(ffmpeg_frames, threads=threads)) for threads in arguments.ffmpeg_threads
    }
    try:
        for trial in trials.values():
            trial.run(stream, arguments.seconds / 2)
    except av.FFmpegError:
        trials = {}  # FFmpeg cannot decode it
    if trials:
        best = max(trials, key=lambda threads: trials[threads].fps)
        contenders["ffmpeg"] = Contender(trials[best].decode, trials[best].copies)
    result: dict[str, Any] = {"stream": path.name, "ffmpeg_threads": best if trials else None}
    if arguments.nvdec:
        try:
            next(nvdec_frames(stream))
            contenders["nvdec"] = Contender(nvdec_frames)
        except (av.FFmpegError, RuntimeError, ValueError, StopIteration) as error:
            result["nvdec_refusal"] = str(error)
    for _ in range(arguments.runs):
        for contender in contenders.values():
            contender.run(stream, arguments.seconds)
    for name, contender in contenders.items():
        result[name] = {
            "fps": contender.fps,
            "runs": contender.rates,
            "cpu_ms": statistics.median(contender.cpu_ms),
        }
    return result


def row(result: dict[str, Any]) -> str:
    own = result["hevcl"]
    text = (
        f"{result['stream']:42} hevcl {own['fps']:6.0f} fps ({min(own['runs']):.0f}-{max(own['runs']):.0f})"
    )
    text += f" {own['cpu_ms']:6.2f} CPU ms"
    for name, label in (("ffmpeg", f"FFmpeg/{result['ffmpeg_threads']}"), ("nvdec", "NVDEC")):
        if (peer := result.get(name)) and peer["fps"]:
            text += f" | {label} {peer['fps']:5.0f} fps {peer['cpu_ms']:6.2f} CPU ms"
            text += f", {own['fps'] / peer['fps']:.2f}x"
    return text


def main() -> int:
    cores = thread_count(None)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--manifest", type=Path, help="where to find the files' md5")
    parser.add_argument("--seconds", type=float, default=2.0, help="the least length of a run")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--ffmpeg-threads", type=int, nargs="*", default=[cores, cores * 3 // 2, 2 * cores])
    parser.add_argument("--nvdec", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--offload", default="all")
    parser.add_argument("--transfer", default="auto")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()

    entries = json.loads(arguments.manifest.read_text()) if arguments.manifest else []
    known = {(arguments.manifest.parent / entry["path"]).resolve(): entry["md5"] for entry in entries}
    results = []
    for path in arguments.files:
        results.append(contend(path, known.get(path.resolve()), arguments))
        print(row(results[-1]), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1))
    return 0


if __name__ == "__main__":
    sys.exit(main())
