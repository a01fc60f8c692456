"""Check CUDA batches against the host's while a model runs beside them. It needs an NVIDIA GPU and PyTorch.

Each batch is compared on a stream of its own, behind a queue of the model's work, and is dropped at once. So
memory that is reused too early shows as a difference.
"""

import argparse
import itertools
import random
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import hevcl
from hevcl.api import loader
from hevcl.api.feed import Feed
from hevcl.engine.stream import Stream
from hevcl.opencl.calls import DOWNLOAD
from hevcl.opencl.runtime import take_times
from hevcl.stages.device import converter

_CLIPS = 61  # different ones; a prime, so that a reused block gets another's values
_SIZE = 224, 224


def clips_of(path: Path) -> list[tuple[Path, list[int]]]:
    rng = random.Random(0)
    with hevcl.open(path) as video:
        return [(path, rng.sample(range(min(len(video), 12)), 4)) for _ in range(_CLIPS)]


def differing_batches(clips: Sequence[Any], count: int) -> int:
    import torch

    expected = [torch.from_numpy(each).cuda() for each in hevcl.batches(clips, size=_SIZE, offload="none")]
    layers = [torch.nn.Conv2d(channels, 64, 3) for channels in (3, 64, 64, 64)]
    model, stream = torch.nn.Sequential(*layers).cuda(), torch.cuda.Stream()
    with torch.cuda.stream(stream), torch.no_grad():
        differing = torch.zeros((), dtype=torch.int64, device="cuda")
        batches = hevcl.batches(itertools.islice(itertools.cycle(clips), count), size=_SIZE, to="cuda")
        for batch, same in zip(batches, itertools.cycle(expected)):
            tensor = torch.from_dlpack(batch)
            model(tensor.permute(0, 3, 1, 2).float())
            differing += (tensor != same).any()
        return int(differing)


class _Downloads:
    """Takes a profile's spans from the streams."""

    untimed_pictures = None

    def __init__(self) -> None:
        self.nbytes = self.commands = 0

    def lap(self, *_: object) -> None:
        pass

    resume = lap

    def stream_ends(self, stream: Stream) -> None:
        spans = stream.spans()
        self.nbytes += int(spans["nbytes"][spans["activity"] == DOWNLOAD].sum())
        for event in spans["event"][spans["event"] != 0].tolist():
            take_times(event)
            self.commands += 1


def downloaded(clips: Sequence[Any], **options: Any) -> tuple[int, int, int]:
    """The commands in the engine's profile, and the downloaded bytes of pictures and of batches."""
    profile = _Downloads()
    converter.idle_converters.clear()
    with mock.patch.object(loader, "Feed", partial(Feed, recorder=profile)):
        assert len(list(hevcl.batches(clips, size=_SIZE, **options))) == len(clips)
    converters = itertools.chain(*converter.idle_converters.values())
    return profile.commands, profile.nbytes, sum(each._channel.state.copied_down for each in converters)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--batches", type=int, default=10_000)
    arguments = parser.parse_args()
    clips, start = clips_of(arguments.video), time.perf_counter()
    differing = differing_batches(clips, arguments.batches)
    print(f"{differing} of {arguments.batches} batches differ ({time.perf_counter() - start:.0f} s)")
    results = []
    for options in ({"to": "cuda"}, {"to": "host"}, {"to": "host", "offload": "transform,deblock"}):
        results.append(downloaded(clips, **options))
        print(options, "{} commands; downloaded {} bytes of pictures and {} of batches".format(*results[-1]))
    return int(bool(differing or any(results[0][1:])))


if __name__ == "__main__":
    sys.exit(main())
