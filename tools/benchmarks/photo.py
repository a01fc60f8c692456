"""The time from a HEIC file's name to upright RGB, in a warm process, beside pillow-heif."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import hevcl
from hevcl.native.process import usable_cores


def with_hevcl(path: Path, **options: Any) -> Any:
    with hevcl.open(path, **options) as photo:
        return photo[0].to_rgb()


def with_pillow_heif(path: Path, threads: int) -> Any:
    import pillow_heif

    pillow_heif.options.DECODE_THREADS = threads
    return np.asarray(pillow_heif.open_heif(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--offload", nargs="*", default=[], help="further sets to time, beside the default")
    parser.add_argument("--repeat", type=int, default=9)
    arguments = parser.parse_args()
    contenders: dict[str, Callable[[Path], Any]] = {"hevcl": with_hevcl}
    contenders |= {f"hevcl, {each}": partial(with_hevcl, offload=each) for each in arguments.offload}
    for threads in sorted({4, usable_cores() or 1}):  # its default, and one a core
        contenders[f"pillow-heif, {threads} threads"] = partial(with_pillow_heif, threads=threads)
    pictures = {name: decode(arguments.photo) for name, decode in contenders.items()}
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(arguments.repeat):
        for name, decode in contenders.items():
            start = time.perf_counter()
            decode(arguments.photo)
            times[name].append(time.perf_counter() - start)
    for name, picture in pictures.items():
        apart = np.abs(picture[..., :3].astype(np.int32) - pictures["hevcl"]).mean()
        print(f"{name:28}{1000 * statistics.median(times[name]):8.1f} ms, {apart:.2f} levels from hevcl's")


if __name__ == "__main__":
    main()
