"""The workers of a replay, and the order of CTB rows. These are the rules of `engine/rows.py`."""

import heapq
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol

from hevcl.profiling.simulation import Clock, Gate, Then
from hevcl.profiling.workload import Leg
from hevcl.stages import order


class Reference(Protocol):
    final_rows: int  # from the top


class Workers:
    def __init__(self, clock: Clock, count: int) -> None:
        self.clock, self.idle = clock, count
        self.legs: list[RunningLeg] = []  # the oldest first
        self.parses: deque[tuple[float, Then]] = deque()

    def take_tasks(self) -> None:
        while self.idle:
            if legs := [leg for leg in self.legs if leg.ready]:
                leg = min(legs, key=lambda leg: leg.workers)
                leg.take(*heapq.heappop(leg.ready))
            elif self.parses:
                ns, then = self.parses.popleft()
                self.idle -= 1
                self.clock.compute("entropy", ns, partial(self._parsed, then))
            elif legs := [leg for leg in self.legs if leg.following]:
                legs[0].take(*heapq.heappop(legs[0].following))
            else:
                for leg in self.legs:
                    leg.send_band(is_awaited=True)
                return

    def lines_are_final(self) -> None:
        for leg in self.legs:
            leg.release()

    def _parsed(self, then: Then) -> None:
        self.idle += 1
        then()
        self.take_tasks()


class RunningLeg:
    """`carry` takes a share of the picture to the device and back. `frame` is told of rows that are final."""

    def __init__(
        self,
        workers: Workers,
        leg: Leg,
        number: int,
        reads: list[tuple[Reference, list[int]]],
        frame: Reference | None,
        band_share: float,
        carry: Callable[[float, Then], None],
    ) -> None:
        self.number, self.workers, self.done = number, 0, Gate()
        self.ready: list[tuple[int, int]] = []  # rows, with the step that each can take
        self.following: list[tuple[int, int]] = []
        self._pool, self._steps, self._frame, self._carry = workers, leg.steps, frame, carry
        self._count = count = len(leg.steps[0].awaits)
        # A damaged stream can have other pictures in a later pass than in the one that was surveyed.
        self._reads = [(source, rows) for source, rows in reads if len(rows) == count]
        self._at, self._is_taken, self._listed = [0] * count, [False] * count, [-1] * count
        self._band_step = next((at for at, step in enumerate(leg.steps) if not step.stages), -1)
        self._band_rows = int(count * band_share) + 1
        self._released = self._finished = self._arrived = self._sent = self._returned = 0

    def open(self) -> None:
        self._pool.legs = sorted([*self._pool.legs, self], key=lambda leg: leg.number)
        self.release()
        for row in range(self._count):
            self._consider(row)
        self._move_bands()
        self._pool.take_tasks()

    def release(self) -> None:
        while self._released < self._count:
            row = self._released
            for source, rows in self._reads:
                if source.final_rows < rows[row]:
                    return
            self._released += 1
            self._consider(row)

    def take(self, row: int, step: int) -> None:
        if self._at[row] == step and not self._is_taken[row]:  # or it was listed twice
            self._pool.idle, self.workers, self._is_taken[row] = self._pool.idle - 1, self.workers + 1, True
            self._work(row)

    def send_band(self, is_awaited: bool = False) -> None:
        """Less than all rows go only if a worker has nothing to do."""
        count = self._arrived - self._sent
        is_enough = self._arrived == self._count or (is_awaited and count >= self._band_rows)
        if count and is_enough and self._returned == self._sent:
            self._sent = self._arrived
            self._carry(count / self._count, self._return_band)

    def _work(self, row: int) -> None:
        step = self._steps[self._at[row]]
        self._pool.clock.compute(step.stages[row], step.work_ns[row], partial(self._move_on, row))
        if step.awaits[row] in (order.ABOVE_UNDER_WAY, order.NOTHING):  # the row below may follow now
            self._consider(row + 1)

    def _can_start(self, row: int) -> bool:
        at = self._at[row]
        awaits = self._steps[at].awaits[row] if at < len(self._steps) else order.THE_DEVICE
        if awaits == order.REFERENCES:
            return row < self._released
        other = row + 1 if awaits == order.BELOW_HERE else row - 1
        if awaits in (order.NOTHING, order.THE_DEVICE) or not 0 <= other < self._count:
            return awaits != order.THE_DEVICE
        return self._at[other] >= at + (awaits in (order.ABOVE_PAST, order.ABOVE_UNDER_WAY))

    def _consider(self, row: int) -> None:
        if not 0 <= row < self._count or self._is_taken[row] or self._listed[row] == (at := self._at[row]):
            return
        if self._can_start(row):
            self._listed[row] = at
            heapq.heappush(self.ready, (row, at))
        elif at < len(self._steps) and self._may_follow(row, at):
            heapq.heappush(self.following, (row, at))

    def _may_follow(self, row: int, at: int) -> bool:
        is_under_way = self._at[row - 1] == at and self._is_taken[row - 1]
        return is_under_way and self._steps[at].awaits[row] == order.ABOVE_UNDER_WAY

    def _move_on(self, row: int) -> None:
        self._at[row] += 1
        if self._can_start(row):
            self._work(row)
        else:
            self._pool.idle, self.workers, self._is_taken[row] = self._pool.idle + 1, self.workers - 1, False
            self._consider(row)
        self._consider(row - 1)
        self._consider(row + 1)
        self._move_bands()
        self._count_finished()
        self._pool.take_tasks()

    def _move_bands(self) -> None:
        while self._arrived < self._count and self._at[self._arrived] == self._band_step:
            self._arrived += 1
        self.send_band()

    def _return_band(self) -> None:
        for row in range(self._returned, self._sent):
            self._at[row] += 1
        for row in range(self._returned - 1, self._sent):
            self._consider(row)
        self._returned = self._sent
        self.send_band()
        self._count_finished()
        self._pool.take_tasks()

    def _count_finished(self) -> None:
        before = self._finished
        while self._finished < self._count and self._at[self._finished] == len(self._steps):
            self._finished += 1
        if self._finished > before:
            if self._frame:
                self._frame.final_rows = self._finished
                self._pool.lines_are_final()
            if self._finished == self._count:
                self._pool.legs.remove(self)
                self.done.open()
