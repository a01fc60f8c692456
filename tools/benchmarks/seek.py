"""The time of a seek in short and long MP4 files, with fragments and without.

python -m tools.benchmarks.seek [FRAMES...]
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import hevcl
from tests.support import recordings

_GOP, _SEEKS = 24, 200
_FORMS = {"plain": {}, "fragmented": {"movflags": "frag_keyframe+empty_moov"}}


def repeated(frames: int) -> list[recordings.Packet]:
    gop = recordings.clip(_GOP, keyint=_GOP, bframes=3)
    return [each._replace(frame=each.frame + first) for first in range(0, frames, _GOP) for each in gop]


def seek_milliseconds(path: Path) -> list[float]:
    rng, times = random.Random(0), []
    with hevcl.open(path, offload="none") as video:
        video.frame_at(video.times[-1])  # so that the whole index is known
        for frame in rng.choices(range(len(video)), k=_SEEKS):
            start = time.perf_counter()
            video[frame]
            times.append(1e3 * (time.perf_counter() - start))
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "long.mp4"
        for frames in map(int, sys.argv[1:] or ["1200", "120000"]):
            for name, options in _FORMS.items():
                path.write_bytes(recordings.mux(repeated(frames), "mp4", **options))
                times = seek_milliseconds(path)
                median, mean = statistics.median(times), statistics.mean(times)
                print(f"{frames:>8} frames, {name:10}  median {median:6.2f} ms, mean {mean:6.2f} ms")


if __name__ == "__main__":
    main()
