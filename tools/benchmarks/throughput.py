"""Frames a second of hevcl, FFmpeg at its best thread count, and NVDEC where there is one.

Each decoder gets the same bytes in memory: the stream, repeated until its run lasts long enough.
A run is timed from opening the decoder to the last frame in host memory. Runs are interleaved,
and the median is reported. hevcl's md5 is checked first, against the manifest or else FFmpeg.

With --together N, hevcl decodes N videos in threads of one process, FFmpeg runs in a process a core,
and NVDEC in as many threads as --nvdec-sessions says.

With --live, each decoder gets a packet a call, and FFmpeg has a slice thread a core.
"""

import argparse
import json
import math
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import av

import hevcl
from hevcl.native.process import usable_cores
from hevcl.output.digest import Digest
from tools.benchmarks import live
from tools.benchmarks.contenders import (
    byte_stream,
    ffmpeg_frames,
    ffmpeg_md5,
    hevcl_frames,
    nvdec_frames,
    portable_frames,
)
from tools.benchmarks.many_streams import Decoder, total_rate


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


def check_md5(
    path: Path, stream: bytes, expected_md5: str | None, count: int, options: dict[str, Any]
) -> None:
    """In `count` videos at once. This is also the warm-up."""

    def md5(_: int) -> str:
        digest = Digest()
        for frame in hevcl_frames(data, **options):
            digest.add(plane if options["output"] == "host" else plane.get() for plane in frame.planes)
        return digest.hexdigest()

    data = path.read_bytes() if expected_md5 else stream
    with ThreadPoolExecutor(count) as pool:
        if set(pool.map(md5, range(count))) != {expected_md5 or ffmpeg_md5(stream)}:
            raise SystemExit(f"{path}: hevcl's md5 is wrong")


def contend_together(stream: bytes, options: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    rates = partial(total_rate, stream=stream, seconds=arguments.seconds, runs=arguments.runs)
    found = {"hevcl": rates(partial(hevcl_frames, **options), count=arguments.together)}
    if arguments.ffmpeg_threads:
        found["ffmpeg"] = rates(
            partial(ffmpeg_frames, threads=1), count=usable_cores() or 1, in_processes=True
        )
    if arguments.nvdec and not nvdec_refusal(stream):
        found["nvdec"] = rates(partial(nvdec_frames, output=arguments.output), count=arguments.nvdec_sessions)
    return found | {"ffmpeg_threads": 1} | bus_use(stream, found["hevcl"]["fps"], options)


def contend_live(stream: bytes, options: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    packets, cores = live.packets_of(stream), usable_cores() or 1
    with hevcl.Decoder(**options) as decoder:
        digest = Digest()
        for packet in (*packets, None):
            for frame in decoder.decode(packet) if packet else decoder.flush():
                digest.add(frame.planes)
    if digest.hexdigest() != ffmpeg_md5(stream):
        raise SystemExit("Decoder's md5 is wrong")
    times = partial(live.call_times, packets=packets, seconds=arguments.seconds, runs=arguments.runs)
    found = {"hevcl": times(live.hevcl_call(**options))}
    if arguments.ffmpeg_threads:
        found["ffmpeg"] = times(live.ffmpeg_call(cores))
    if arguments.nvdec and not nvdec_refusal(stream):
        found["nvdec"] = times(live.nvdec_call())
    return found | {"ffmpeg_threads": cores}


def bus_use(stream: bytes, fps: float, options: dict[str, Any]) -> dict[str, float]:
    """What hevcl delivers, beside the rate of downloads alone."""
    from hevcl.api.options import Options
    from hevcl.opencl.bandwidth import ceilings

    placement = Options(**options).placement()
    ceiling = placement.runtime and ceilings(placement.runtime, placement.transfer_name).download_gbps
    nbytes = sum(plane.nbytes for plane in next(hevcl_frames(stream, **options)).planes)
    return {"gbps": fps * nbytes / 1e9, "download_gbps": ceiling} if ceiling else {}


def nvdec_refusal(stream: bytes) -> str | None:
    try:
        next(nvdec_frames(stream))
    except (av.FFmpegError, RuntimeError, ValueError, StopIteration) as error:
        return str(error)
    return None


def contend_alone(stream: bytes, options: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    contenders = {"hevcl": Contender(partial(hevcl_frames, **options))}
    for name in arguments.also:
        decode, changes = (portable_frames, {}) if name == "portable" else (hevcl_frames, {"offload": name})
        contenders[name] = Contender(partial(decode, **options | changes))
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
    result: dict[str, Any] = {"ffmpeg_threads": best if trials else None}
    if arguments.nvdec:
        if refusal := nvdec_refusal(stream):
            result["nvdec_refusal"] = refusal
        else:
            contenders["nvdec"] = Contender(partial(nvdec_frames, output=arguments.output))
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


def row(result: dict[str, Any], also: list[str]) -> str:
    def figures(entry: dict[str, Any]) -> str:
        cpu = f" {entry['cpu_ms']:6.2f} CPU ms"
        if "slowest_call_ms" in entry:
            usual, first = entry["slowest_call_ms"], entry["slowest_call_of_first_pass_ms"]
            cpu += f", calls up to {usual:.0f} ms ({first:.0f} at first)"
        return f"{entry['fps']:6.0f} fps ({min(entry['runs']):.0f}-{max(entry['runs']):.0f}){cpu}"

    own = result["hevcl"]
    text = f"{result['stream']:42} hevcl {figures(own)}"
    for name, label in (("ffmpeg", f"FFmpeg/{result['ffmpeg_threads']}"), ("nvdec", "NVDEC")):
        if (peer := result.get(name)) and peer["fps"]:
            text += f" | {label} {figures(peer)}, {own['fps'] / peer['fps']:.2f}x"
    for name in also:
        if other := result.get(name):
            text += f" | {name} {figures(other)}, {other['fps'] / own['fps']:.2f} of it"
    if "gbps" in result:
        text += f" | {result['gbps']:.1f} of {result['download_gbps']:.1f} GB/s"
    return text


def main() -> int:
    cores = usable_cores() or 1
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
    parser.add_argument("--output", default="host", choices=["host", "device"], help="of hevcl and NVDEC")
    parser.add_argument("--together", type=int, metavar="N", help="decode this many videos at once")
    parser.add_argument(
        "--also", nargs="+", default=[], help="further offload sets, or `portable` for other GPUs' tuning"
    )
    parser.add_argument("--live", action="store_true", help="time each call of a Decoder")
    parser.add_argument("--nvdec-sessions", type=int, default=14)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()

    entries = json.loads(arguments.manifest.read_text()) if arguments.manifest else []
    known = {(arguments.manifest.parent / entry["path"]).resolve(): entry["md5"] for entry in entries}
    results = []
    options = {
        name: getattr(arguments, name) for name in ("device", "offload", "transfer", "threads", "output")
    }
    contend = contend_together if arguments.together else contend_live if arguments.live else contend_alone
    for path in arguments.files:
        stream = byte_stream(path)
        check_md5(path, stream, known.get(path.resolve()), arguments.together or 1, options)
        results.append({"stream": path.name} | contend(stream, options, arguments))
        print(row(results[-1], arguments.also), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1))
    return 0


if __name__ == "__main__":
    sys.exit(main())
