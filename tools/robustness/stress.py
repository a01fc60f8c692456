"""Interrupt, close, fork and exit at random moments. Fails on a crash, a hang or a wrong answer.

Each round's seed decides what it does, though not the instruction that it hits. This needs POSIX.
"""

import argparse
import contextlib
import faulthandler
import gc
import io
import os
import random
import signal
import subprocess
import sys
import threading
import time
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from importlib import resources
from typing import Any

import hevcl
from hevcl.engine.threads import engine

SAMPLES = resources.files("hevcl.samples")
_BARE = "tiny.hevc", "open-gop.hevc", "slices.hevc", "pan.hevc"
_NAMES = *_BARE, "clip.mkv", "clip.ts"
_HANG_SECONDS = 120
_ROUNDS_A_PROCESS = 20  # each process's exit is a round too


class WrongAnswer(Exception):
    pass


def _checksum(frame: hevcl.Frame) -> int:
    return zlib.crc32(b"".join(plane.tobytes() for plane in frame.planes))


@cache
def _data(name: str) -> bytes:
    return (SAMPLES / name).read_bytes()


@cache
def expected_sums(name: str) -> list[int]:
    with hevcl.open(_data(name), offload="none", on_error="stop") as video:
        return [_checksum(frame) for frame in video]


def _check(name: str, frames: list[hevcl.Frame], count: int | None = None) -> None:
    if any(frame.corrupt or _checksum(frame) != expected_sums(name)[frame.index] for frame in frames):
        raise WrongAnswer(f"a frame of {name} is wrong")
    if count not in (None, len(frames)):
        raise WrongAnswer(f"{name} gave {len(frames)} frames, not {count}")


def _read(video: hevcl.Video, name: str, seed: int) -> None:
    """In one of the ways that callers have, to the end."""
    rng, count = random.Random(seed), len(expected_sums(name))
    way = rng.randrange(3)
    if way == 0:
        _check(name, list(iter(video)) if rng.random() < 0.2 else [frame for frame in video], count)
    elif len(video) != count:
        raise WrongAnswer(f"{name} has a length of {len(video)}, not {count}")
    elif way == 1:
        for index in rng.choices(range(count), k=4):
            frame = video[index]
            _check(name, [frame], int(frame.index == index))


def _moment(rng: random.Random) -> float:
    """From the first microseconds to the end of a decode, evenly by magnitude."""
    return float(10 ** rng.uniform(-4.7, -1.5))


@contextlib.contextmanager
def _interrupts(rng: random.Random) -> Iterator[None]:
    """One, or a few close together. The handler raises only within the body, so this cleans up whole."""
    left, moment, gap = rng.choice([1, 1, 2, 3]), _moment(rng), 10 ** rng.uniform(-4.5, -3)

    def interrupt(number: int, frame: Any) -> None:
        nonlocal left
        while frame and frame.f_code is not _exposed.__code__:
            frame = frame.f_back
        if not left:
            return
        left -= frame is not None
        signal.setitimer(signal.ITIMER_REAL, gap)  # a repeating timer could outrun this handler, and nest it
        if frame:
            raise KeyboardInterrupt

    # Python drops what a finalizer raises, and an interrupt may fall into one, or into a Python hook.
    dropped: list[Any] = []
    sys.unraisablehook = dropped.append
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, moment)
    try:
        yield
    finally:
        left = 0
        signal.setitimer(signal.ITIMER_REAL, 0)
        sys.unraisablehook = sys.__unraisablehook__
        while dropped:
            if (lost := dropped.pop()).exc_type is not KeyboardInterrupt:
                sys.unraisablehook(lost)


def _exposed(action: Callable[[], None]) -> None:
    action()


def interrupt_a_video(rng: random.Random, options: dict[str, Any]) -> None:
    """Afterwards, the same video must give right answers."""
    name, videos = rng.choice(_NAMES), []
    source = io.BytesIO(_data(name)) if rng.random() < 0.5 else str(SAMPLES / name)

    def open_and_read() -> None:
        videos.append(hevcl.open(source, **options))
        _read(videos[0], name, rng.getrandbits(32))
        if rng.random() < 0.3:
            videos.pop().close()

    with _interrupts(rng), contextlib.suppress(KeyboardInterrupt):
        _exposed(open_and_read)
    for video in videos:
        _read(video, name, rng.getrandbits(32))
        _check(name, [video[-1]])
        if rng.random() < 0.5:
            video.close()


def interrupt_a_decoder(rng: random.Random, options: dict[str, Any]) -> None:
    name, frames = rng.choice(_BARE), []

    def decode() -> None:
        with hevcl.Decoder(**options) as decoder:
            for start in range(0, len(_data(name)), 3000):
                frames.extend(decoder.decode(_data(name)[start : start + 3000]))
            frames.extend(decoder.flush())
        _check(name, frames, len(expected_sums(name)))

    with _interrupts(rng), contextlib.suppress(KeyboardInterrupt):
        _exposed(decode)
    _check(name, frames)


def _in_threads(action: Callable[[], None], count: int, meanwhile: Callable[[], None]) -> None:
    failures = []

    def run() -> None:
        try:
            action()
        except BaseException as error:
            if not (isinstance(error, hevcl.UsageError) and "the video is closed" in str(error)):
                failures.append(error)

    threads = [threading.Thread(target=run) for _ in range(count)]
    for thread in threads:
        thread.start()
    meanwhile()
    for thread in threads:
        thread.join()
    if failures:
        raise failures[0]


def close_under_readers(rng: random.Random, options: dict[str, Any]) -> None:
    name, moment, seed = rng.choice(_NAMES), _moment(rng), rng.getrandbits(32)
    video = hevcl.open(str(SAMPLES / name), **options)

    def read() -> None:
        for turn in range(1000):
            _read(video, name, seed + turn)

    def close() -> None:
        time.sleep(moment)
        video.close()

    _in_threads(read, rng.randint(1, 3), close)


def close_a_silent_pipe(rng: random.Random, options: dict[str, Any]) -> None:
    name, moment, (reading, writing) = rng.choice(_BARE), _moment(rng), os.pipe()
    os.write(writing, _data(name)[: rng.randrange(2000, 60000)])
    with open(reading, "rb") as pipe, open(writing, "wb"):
        video = hevcl.open(pipe, **options)

        def read() -> None:
            for frame in video:
                _check(name, [frame])

        def close() -> None:
            time.sleep(moment)
            video.close()

        _in_threads(read, 1, close)


def fork_beside_a_reader(rng: random.Random, options: dict[str, Any]) -> None:
    """The child gets right frames or an explanation from what it inherits, and can decode on the host."""
    name, moment, seed = rng.choice(_NAMES), _moment(rng), rng.getrandbits(32)
    video = hevcl.open(str(SAMPLES / name), **options)
    started = iter(video)
    kept = [next(started)]

    def in_child() -> None:
        for use in (lambda: _check(name, list(started)), lambda: _read(video, name, seed)):
            try:
                use()
            except hevcl.Error as error:
                if "fork" not in str(error):
                    raise
        _check(name, kept if options["offload"] == "none" else [])
        with hevcl.open(_data(name), offload="none") as fresh:
            _read(fresh, name, seed)
        video.close()
        kept.clear()
        gc.collect()

    def fork() -> None:
        time.sleep(moment)
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            faulthandler.register(signal.SIGALRM, all_threads=False, chain=True)
            signal.alarm(_HANG_SECONDS // 2)
            try:
                in_child()
            except BaseException as error:
                sys.excepthook(type(error), error, error.__traceback__)
                os._exit(1)
            os._exit(0)
        if status := os.waitpid(child, 0)[1]:
            raise WrongAnswer(f"a forked child ended with status {status}")

    _in_threads(lambda: _read(video, name, seed + 1), 1, fork)
    _check(name, [*kept, *started], len(expected_sums(name)))


def exit_under_readers(rng: random.Random, options: dict[str, Any]) -> None:
    """Daemon threads decode for ever, and another thread outlives the main one."""

    def read(seed: int, turns: int) -> None:
        own = random.Random(seed)
        for _ in range(turns):
            name = own.choice(_NAMES)
            _read(hevcl.open(_data(name), **options), name, own.getrandbits(32))

    for _ in range(rng.randint(1, 3)):
        threading.Thread(target=read, args=(rng.getrandbits(32), 1 << 60), daemon=True).start()
    if rng.random() < 0.5:
        threading.Thread(target=read, args=(rng.getrandbits(32), 3)).start()
    time.sleep(_moment(rng))


KINDS = (
    *[interrupt_a_video] * 4,
    interrupt_a_decoder,
    *[close_under_readers] * 2,
    close_a_silent_pipe,
    *[fork_beside_a_reader] * 2,
)


def _plan(
    seed: int, placements: list[str], device: str
) -> tuple[Callable[..., None], random.Random, dict[str, Any]]:
    rng = random.Random(seed)
    offload, _, transfer = rng.choice(placements).partition("/")
    options = {"offload": offload, "transfer": transfer or "auto", "threads": rng.choice([1, 2, 5])}
    is_last = seed % _ROUNDS_A_PROCESS == _ROUNDS_A_PROCESS - 1
    return (
        exit_under_readers if is_last else rng.choice(KINDS),
        rng,
        options | {"device": device} if offload != "none" else options,
    )


def run_rounds(seeds: range, placements: list[str], device: str) -> None:
    """In this process. Anything on standard error fails them."""
    faulthandler.enable()
    warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
    warnings.filterwarnings("ignore", "OpenCL does not work in a process forked")
    for name in _NAMES:
        expected_sums(name)
    for seed in seeds:
        faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
        kind, rng, options = _plan(seed, placements, device)
        if kind is exit_under_readers:
            _expect_no_stream()
        print(seed, kind.__name__, flush=True)
        kind(rng, options)


def _expect_no_stream() -> None:
    """Those that an interrupt kept from being closed are closed when they are dropped."""
    gc.collect()
    while engine().clients:
        engine().call_supervisor()
        time.sleep(0.001)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first round's seed")
    parser.add_argument("--device", default="auto")
    placements = ["none", "all", "all/pinned", "transform,deblock/copy"]
    parser.add_argument("--placements", nargs="+", default=placements, metavar="OFFLOAD[/TRANSFER]")
    parser.add_argument("--here", action="store_true", help="run the rounds in this process")
    arguments = parser.parse_args()
    end = arguments.first + arguments.rounds
    if arguments.here:
        run_rounds(range(arguments.first, end), arguments.placements, arguments.device)
        return 0

    command = [
        sys.executable,
        __file__,
        "--here",
        "--device",
        arguments.device,
        "--placements",
        *arguments.placements,
    ]
    done, failures, first = Counter[str](), 0, arguments.first
    while first < end:
        count = min(_ROUNDS_A_PROCESS - first % _ROUNDS_A_PROCESS, end - first)
        seeds = "--first", str(first), "--rounds", str(count)
        try:
            result = subprocess.run(
                [*command, *seeds], capture_output=True, text=True, timeout=3 * _HANG_SECONDS
            )
            rounds, problem = result.stdout.splitlines(), result.stderr or result.returncode
        except subprocess.TimeoutExpired:
            rounds, problem = [f"{first} exit"], "it never ended"
        done.update(line.split()[1] for line in rounds)
        if problem:
            failures += 1
            print(f"FAILED in round {rounds[-1] if rounds else first}: {problem}", flush=True)
        first += count
    print(
        f"{done.total()} rounds, {failures} failures:",
        ", ".join(f"{name} {count}" for name, count in done.items()),
    )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
