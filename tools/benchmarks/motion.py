"""Frames a second of motion vectors from hevcl with `pixels=False`, beside FFmpeg decoding the stream.

FFmpeg exports no vectors for HEVC, so its figure is plain decoding, at its best thread count.
Runs are interleaved and timed as in throughput.py, and the median is reported.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hevcl.api.options import thread_count
from tools.benchmarks.contenders import byte_stream, ffmpeg_frames, hevcl_frames
from tools.benchmarks.throughput import Contender


def motion_vectors(stream: bytes, threads: int | None) -> Iterator[Any]:
    for frame in hevcl_frames(stream, side_data=True, pixels=False, threads=threads):
        yield frame.side_data.motion_vectors


def contend(path: Path, arguments: argparse.Namespace) -> str:
    stream = byte_stream(path)
    own = Contender(partial(motion_vectors, threads=arguments.threads))
    counts = [len(rows) for rows in own.decode(stream)]  # also the warm-up
    peers = {count: Contender(partial(ffmpeg_frames, threads=count)) for count in arguments.ffmpeg_threads}
    for _ in range(arguments.runs):
        for contender in (own, *peers.values()):
            contender.run(stream, arguments.seconds)
    best = max(peers, key=lambda count: peers[count].fps)
    return (
        f"{path.name}: {sum(counts) / len(counts):,.0f} vectors a frame at {own.fps:.0f} fps"
        f" ({min(own.rates):.0f}-{max(own.rates):.0f}), {min(own.cpu_ms):.2f} CPU ms"
        f" | FFmpeg/{best} {peers[best].fps:.0f} fps, {min(peers[best].cpu_ms):.2f} CPU ms"
        f" | {own.fps / peers[best].fps:.2f}x"
    )


def main() -> None:
    cores = thread_count(None)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=2.0, help="the least length of a run")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--ffmpeg-threads", type=int, nargs="+", default=[cores, cores * 3 // 2, 2 * cores])
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    for path in arguments.files:
        print(contend(path, arguments), flush=True)


if __name__ == "__main__":
    main()
