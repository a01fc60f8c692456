"""Many videos at once with `offload="auto"`, beside splits of them between host and device by hand."""

import argparse
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hevcl

_SETTLING_SECONDS = 0.3


def total_fps(data: bytes, offloads: list[str], seconds: float) -> tuple[float, int]:
    """And how many of the videos were on the host."""
    counts, is_over = [0] * len(offloads), threading.Event()

    def decode(index: int) -> bool:
        with hevcl.open(data, offload=offloads[index]) as video:
            while not is_over.is_set():
                for _ in video:
                    counts[index] += 1
                    if is_over.is_set():
                        break
            return not video.offload

    with ThreadPoolExecutor(len(offloads)) as pool:
        results = [pool.submit(decode, index) for index in range(len(offloads))]
        while not (all(counts) or any(result.done() for result in results)):
            time.sleep(0.01)
        time.sleep(_SETTLING_SECONDS)
        start, before = time.perf_counter(), sum(counts)
        time.sleep(seconds)
        fps = (sum(counts) - before) / (time.perf_counter() - start)
        is_over.set()
    return fps, sum(result.result() for result in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="Annex B, which is repeated to make a long video")
    parser.add_argument("--videos", type=int, default=16)
    parser.add_argument("--repeat", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    data, count = arguments.file.read_bytes() * arguments.repeat, arguments.videos
    ways = {
        f"{host} on the host": ["none"] * host + ["all"] * (count - host)
        for host in (0, count // 4, count // 2, count)
    }
    ways["auto"] = ["auto"] * count
    turns = [
        [total_fps(data, each, arguments.seconds) for each in ways.values()] for _ in range(arguments.turns)
    ]
    for name, runs in zip(ways, zip(*turns, strict=True), strict=True):
        rates, on_host = zip(*runs, strict=True)
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        print(f"{name:16}{statistics.median(rates):8,.0f} fps ({spread}); on the host:", *on_host)


if __name__ == "__main__":
    main()
