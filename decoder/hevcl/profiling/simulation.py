"""A clock for replays, and what its jobs wait for. Times are nanoseconds."""

import heapq
import itertools
from collections import Counter, deque
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, NamedTuple

Then = Callable[[], None]
# A process yields what it waits for: a function that calls its argument when the wait is over.
Process = Generator[Callable[[Then], None], None, None]


class _Link(NamedTuple):
    """A job that has ended, and the one whose end let it start."""

    label: str
    ns: float
    before: Any


class Clock:
    """Jobs on the CPU share its cores evenly, once they want more than there are."""

    def __init__(self, cores: int) -> None:
        self.now, self._cores = 0.0, cores
        self._wanted, self._progress = 0, 0.0  # cores; and the work that a job would have done so far
        self._timers: list[tuple[Any, ...]] = []
        self._computing: list[tuple[Any, ...]] = []
        self._order = itertools.count()
        self._latest: _Link | None = None

    def wait(self, label: str, ns: float, then: Then) -> None:
        heapq.heappush(
            self._timers, (self.now + ns, next(self._order), label, self.now, self._latest, then, 0)
        )

    def compute(self, label: str, ns: float, then: Then, cores: int = 1) -> None:
        job = self._progress + ns, next(self._order), label, self.now, self._latest, then, cores
        heapq.heappush(self._computing, job)
        self._wanted += cores

    def start(self, process: Process) -> None:
        if (awaited := next(process, None)) is not None:
            awaited(partial(self.start, process))

    def run(self) -> None:
        timers, computing = self._timers, self._computing
        while timers or computing:
            pace = self._cores / self._wanted if self._wanted > self._cores else 1
            computed_at = self.now + (computing[0][0] - self._progress) / pace if computing else 0
            is_timer = not computing or (timers and timers[0][0] <= computed_at)
            at, _, label, start, before, then, cores = heapq.heappop(timers if is_timer else computing)
            at = at if is_timer else computed_at
            self._progress += (at - self.now) * pace
            self.now, self._wanted, self._latest = at, self._wanted - cores, _Link(label, at - start, before)
            then()

    def critical_path(self) -> Counter[str]:
        """The chain of jobs that leads up to now, each started by the end of the one before."""
        times: Any = Counter()
        link = self._latest
        while link:
            times[link.label] += link.ns
            link = link.before
        return Counter(times)


class Gate:
    def __init__(self, is_open: bool = False) -> None:
        self.is_open, self._waiting = is_open, list[Then]()

    def wait(self, then: Then) -> None:
        if self.is_open:
            then()
        else:
            self._waiting.append(then)

    def open(self) -> None:
        self.is_open, waiting, self._waiting = True, self._waiting, []
        for then in waiting:
            then()


class Slots:
    """First come, first served."""

    def __init__(self, count: int = 1) -> None:
        self._free, self._waiting = count, deque[Then]()

    def take(self, then: Then) -> None:
        if self._free:
            self._free -= 1
            then()
        else:
            self._waiting.append(then)

    def release(self) -> None:
        if self._waiting:
            self._waiting.popleft()()
        else:
            self._free += 1
