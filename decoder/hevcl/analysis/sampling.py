"""Events for every command slow a fast GPU by a third. So only some pictures get them, and stand for all.

Every command is still noted, with its bytes and the moment that it was enqueued.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

TIMED_A_SECOND = 100  # pictures; the events of one take about 45 µs on NVIDIA
_LEAST_OF_A_TYPE = 8  # timed in a run, or the few I pictures could all be missed
_LEAST_OVERLAP = 0.02  # of a resource's timed work: with less, its commands take turns


class Command(NamedTuple):
    picture: int
    queue: int
    resource: str
    stage: str
    role: tuple[Hashable, ...]  # what commands that take alike have in common, the most telling first
    size: int  # bytes: those copied, or the least that the kernel's stage touches
    enqueued_ns: int
    start_ns: int  # this and the next are 0 if it had no event
    end_ns: int


def untimed_pictures(types: Sequence[str], length: int, fps: float, expected: int) -> npt.NDArray[np.bool_]:
    """Which pictures get no events, for `length` pictures of a stream that loops, in a run of about
    `expected`.

    Within each type, one is drawn from every stretch, so that the choice cannot beat with the GOP. Its
    successor is timed too, which shows whether the device works on two pictures at once.
    """
    rng, kinds = np.random.default_rng(0), np.resize(np.array(types), length)
    is_timed = np.zeros(length, bool)
    for kind, count in sorted(Counter(types).items()):
        numbers = np.flatnonzero(kinds == kind)
        stretch = int(min(2 * fps / TIMED_A_SECOND, expected * count / len(types) / _LEAST_OF_A_TYPE))
        stretch = stretch if stretch > 2 else 1
        drawn = np.arange(0, len(numbers), stretch)
        is_timed[numbers[np.minimum(drawn + rng.integers(stretch, size=len(drawn)), len(numbers) - 1)]] = True
    return ~(is_timed | np.roll(is_timed, 1))


def with_estimates(commands: list[Command], sources: Callable[[int], Iterable[int]]) -> list[Command]:
    """Give times to those that have none. They come in the order in which they were enqueued.

    Each starts as soon as its queue, the `sources` of its picture and, if commands take turns there, its
    resource allow. Every timed command sets that reckoning right again.
    """
    timed = [command for command in commands if command.end_ns]
    if len(timed) == len(commands):
        return commands
    duration_of, pause_ns, exclusive = _Durations(timed), _usual_pause(timed), _taking_turns(timed)
    free_at, built_at, filled = defaultdict[int | str, int](int), defaultdict[int, int](int), []
    for command in commands:
        takes_turn = command.resource in exclusive and command.size > 0
        if not command.end_ns:
            awaited = sources(command.picture) if command.stage == "inter" else ()
            start = max(command.enqueued_ns, free_at[command.queue], *(built_at[each] for each in awaited))
            start += pause_ns
            start = max(start, free_at[command.resource] * takes_turn)
            command = command._replace(start_ns=start, end_ns=start + duration_of(command))
        free_at[command.queue] = command.end_ns
        if takes_turn:
            free_at[command.resource] = command.end_ns
        if command.resource == "kernels":
            built_at[command.picture] = command.end_ns
        filled.append(command)
    return filled


class _Durations:
    """A command takes as long as a timed one of its role and about its size."""

    def __init__(self, timed: list[Command]) -> None:
        alike = defaultdict(list)
        for command in timed:
            for length in range(len(command.role) + 1):
                alike[command.stage, command.role[:length]].append(command)
        self._alike = {
            key: (np.array([c.size for c in own]), np.array([c.end_ns - c.start_ns for c in own]))
            for key, own in alike.items()
        }
        self._nearest: dict[Hashable, list[int]] = {}

    def __call__(self, command: Command) -> int:
        key = command.stage, command.role, command.size
        if key not in self._nearest:
            self._nearest[key] = self._find(command)
        times = self._nearest[key]
        times.append(times.pop(0))  # each in turn, which keeps their spread
        return times[-1]

    def _find(self, command: Command) -> list[int]:
        keys = ((command.stage, command.role[:length]) for length in range(len(command.role), -1, -1))
        if (key := next((key for key in keys if key in self._alike), None)) is None:
            return [0]
        sizes, times = self._alike[key]
        distances = np.abs(sizes - command.size)
        count = math.isqrt(len(sizes))
        is_near = distances <= np.partition(distances, count - 1)[count - 1]
        is_copy = command.resource != "kernels" and sizes[is_near].any()
        scale = command.size / sizes[is_near].mean() if is_copy else 1
        return list((times[is_near] * scale).astype(int).tolist())


def _usual_pause(timed: list[Command]) -> int:
    """Between the moment that a command could start and the moment that it does."""
    ends, pauses = dict[int, int](), []
    for command in timed:
        if command.picture in ends:
            pauses.append(command.start_ns - max(command.enqueued_ns, ends[command.picture]))
        ends[command.picture] = command.end_ns
    return max(int(np.median(pauses or [0])), 0)


def _taking_turns(timed: list[Command]) -> set[str]:
    overlap, total, ends = Counter[str](), Counter[str](), Counter[str]()
    for command in sorted(timed, key=lambda command: command.start_ns):
        resource = command.resource
        overlap[resource] += max(min(ends[resource], command.end_ns) - command.start_ns, 0)
        total[resource] += command.end_ns - command.start_ns
        ends[resource] = max(ends[resource], command.end_ns)
    return {resource for resource in total if overlap[resource] <= _LEAST_OVERLAP * total[resource]}


def spread_of_mean(values: np.ndarray, types: np.ndarray, is_timed: np.ndarray) -> float:
    """Two standard errors, as a share of the mean, if each type's timed pictures stand for the rest."""
    variance = 0.0
    for kind in set(types.tolist()):
        count, sample = (types == kind).sum(), values[(types == kind) & is_timed]
        if len(sample) > 1:
            variance += count * (count - len(sample)) * sample.var(ddof=1) / len(sample)
    return float(2 * math.sqrt(variance) / values.sum()) if variance else 0.0
