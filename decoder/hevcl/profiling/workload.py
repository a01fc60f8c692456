"""A recorded run as the work that each picture needs, apart from when it was done."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hevcl.profiling.analysis import BUS, POOLS, Machine, copies_are_staged
from hevcl.profiling.timeline import Run, Span, Task
from hevcl.stages.order import NO_STEP, NOTHING, OUTPUT, THE_DEVICE

MOST_SPANS = 40_000  # of a longer run, the first passes or pictures are replayed
_COPY_LATENCY_NS = 10_000  # at most
_USUAL_NOTICE_NS = 80_000  # the shortest sleep that Linux grants, with the submitter's pause


class Command(NamedTuple):
    stage: str
    ns: float  # as recorded
    work_ns: float  # a kernel's time with the device to itself; the time of a copy on a core
    nbytes: float

    def part(self, share: float) -> "Command":
        return Command(self.stage, self.ns * share, self.work_ns * share, self.nbytes * share)


class Step(NamedTuple):
    """For each CTB row: what it awaits, its time with a core to itself, and its largest stage."""

    awaits: list[int]
    work_ns: list[float]
    stages: list[str]


class Leg(NamedTuple):
    steps: list[Step]
    band: list[Command]  # for all rows, of the step that awaits THE_DEVICE


class Picture(NamedTuple):
    reading_ns: float
    parts_ns: list[float]  # of parsing; they can run side by side
    coded_bytes: int
    route: list[list[Command] | Leg]  # trips to the device, and legs on the host
    output: list[Command]
    delivering_ns: float
    reads: dict[int, list[int]]

    def commands(self) -> list[Command]:
        trips = [part.band if isinstance(part, Leg) else part for part in self.route]
        return list(itertools.chain(*trips, self.output))


class Workload(NamedTuple):
    pictures: list[Picture]
    call_ns: float  # of the submitter, for a command or a leg
    gap_ns: float  # between two commands of a queue
    notice_ns: float  # until the submitter sees that a command has ended
    least_copy_ns: float  # however fast the bus


class _Done(NamedTuple):
    span: Span
    task: Task
    work_ns: float


def workload_of(run: Run, machine: Machine) -> Workload:
    timeline, by_picture = run.timeline, defaultdict(list)
    is_staged = copies_are_staged(run.transfer, machine.device_is_cpu, run.bus)
    for done in map(_Done, timeline.spans, timeline.tasks, unshared_times(run, machine)):
        if is_staged and done.span.resource in BUS:  # without its wait for others
            done = done._replace(span=done.span._replace(end_ns=done.span.start_ns + round(done.work_ns)))
        by_picture[done.span.picture].append(done)
    counts = itertools.accumulate(len(by_picture[number]) for number in range(len(timeline.picture_types)))
    fitting = max(sum(count <= MOST_SPANS for count in counts), 1)
    spans = [by_picture[number] for number in range(fitting - fitting % timeline.pictures_a_pass or fitting)]
    pictures = [_picture(own, timeline.reads[number]) for number, own in enumerate(spans)]

    all_done = list(itertools.chain(*spans))
    submits = [done for done in all_done if done.span.stage == "submit" and done.span.track]
    commands = [done.span for done in all_done if done.span.resource not in POOLS]
    submit_ns = sum(done.work_ns for done in submits)
    calls = len(commands) + sum(isinstance(part, Leg) for picture in pictures for part in picture.route)
    least = min([_COPY_LATENCY_NS, *(span.end_ns - span.start_ns for span in commands if span.stage in BUS)])
    gaps, notices = zip(*map(_pauses, spans), strict=True)
    return Workload(
        pictures, submit_ns / max(calls, 1), _median(gaps, 0), _median(notices, _USUAL_NOTICE_NS), least
    )


def _median(lists: Iterable[list[int]], otherwise: int) -> float:
    return float(np.median(list(itertools.chain(*lists)) or otherwise))


def _pauses(own: list[_Done]) -> tuple[list[int], list[int]]:
    """Those between a picture's commands that were enqueued together, and before the submitter went on."""
    commands = sorted(
        (done.span for done in own if done.span.resource not in POOLS), key=lambda s: s.start_ns
    )
    outputs = [done.span for done in own if done.span.stage == "download" and done.task.need == OUTPUT]
    submits = np.array(
        [done.span.start_ns for done in own if done.span.stage == "submit" and done.span.track]
    )
    gaps, notices = [], []
    for command, following in itertools.zip_longest(commands, commands[1:]):
        later = submits[submits >= command.end_ns]
        if following in outputs or command in outputs:  # these also wait for their turn
            continue
        if len(later) and (following is None or later.min() <= following.start_ns):
            notices.append(int(later.min()) - command.end_ns)
        elif following:
            gaps.append(max(following.start_ns - command.end_ns, 0))
    return gaps, notices


def unshared_times(run: Run, machine: Machine) -> list[float]:
    """A span lasts longer when others share its cores or device. This undoes `simulation.Clock`'s rule."""
    spans, cores = run.timeline.spans, machine.cores or run.threads
    resources, starts, ends, nbytes = (
        np.array([getattr(span, name) for span in spans])
        for name in ("resource", "start_ns", "end_ns", "nbytes")
    )
    edges, places = np.unique([starts, np.maximum(ends, starts)], return_inverse=True)
    first, last = places.reshape(2, -1)

    def running(chosen: Any) -> Any:
        begun, ended = (np.bincount(each[chosen], minlength=len(edges)) for each in (first, last))
        return (begun - ended).cumsum()[:-1]

    def spent(pace: Any) -> Any:
        done = np.concatenate([[0], (np.diff(edges) * pace).cumsum()])
        return done[last] - done[first]

    is_kernel, is_copy = resources == "kernels", np.isin(resources, BUS)
    kernels, wanted = running(is_kernel), running(np.isin(resources, POOLS))
    if machine.device_is_cpu:
        wanted += cores * (kernels > 0) + (0 if run.bus else running(is_copy))
    pace = cores / np.maximum(wanted, cores)
    times = np.where(
        is_kernel, spent((pace if machine.device_is_cpu else 1) / np.maximum(kernels, 1)), spent(pace)
    )
    if copies_are_staged(run.transfer, machine.device_is_cpu, run.bus):
        times = np.where(is_copy, spent(1 / np.maximum(running(is_copy), 1)), times)
    if run.bus:
        times[is_copy] = nbytes[is_copy] * (run.copying_ns or 0) / max(nbytes[is_copy].sum(), 1)
    return list(times.tolist())


def _command(done: _Done) -> Command:
    span = done.span
    return Command(
        span.stage, max(span.end_ns - span.start_ns, 0), done.work_ns, span.nbytes * (span.stage in BUS)
    )


def _picture(own: list[_Done], reads: dict[int, list[int]]) -> Picture:
    parses = [done for done in own if done.span.resource == "parsing"]
    parts = [done.work_ns for done in parses]
    callers = [done for done in own if done.span.resource == "submitting" and not done.span.track]
    output, places = [], defaultdict(list)
    for done in own:
        if done.span.stage == "download" and done.task.need == OUTPUT:
            output.append(_command(done))
        elif done.span.resource not in ("parsing", "submitting"):
            places[done.task.leg, done.task.step == NO_STEP].append(done)
    return Picture(
        reading_ns=sum(done.work_ns for done in callers if done.span.stage != "submit"),
        parts_ns=parts if len(parts) > 2 else [sum(parts)],  # two are the syntax, and then the motion
        coded_bytes=sum(done.span.nbytes for done in parses),
        route=[
            [*map(_command, each)] if is_trip else _leg(each) for (_, is_trip), each in sorted(places.items())
        ],
        output=output,
        delivering_ns=sum(done.work_ns for done in callers if done.span.stage == "submit"),
        reads=reads,
    )


def _leg(own: list[_Done]) -> Leg:
    """A step that awaits nothing joins the one before, as a worker goes straight on."""
    rows = 1 + max(done.task.row for done in own)
    by_step, steps, band = defaultdict(list), list[Step](), list[Command]()
    for done in own:
        by_step[done.task.step].append(done)
    for _, each in sorted(by_step.items()):
        if each[0].span.resource != "host":
            steps.append(Step([THE_DEVICE] * rows, [0] * rows, []))
            bands = [
                [_command(done) for done in each if done.task.row == row]
                for row in {d.task.row for d in each}
            ]
            band = [
                Command(same[0].stage, *np.sum([one[1:] for one in same], 0).tolist())
                for same in zip(*bands, strict=True)
            ]
            continue
        each.sort(key=lambda done: done.task.row)
        step = Step(*map(list, zip(*((d.task.need, d.work_ns, d.span.stage) for d in each), strict=True)))
        if steps and steps[-1].stages and set(step.awaits) == {NOTHING}:
            for row, ns in enumerate(step.work_ns):
                if ns > steps[-1].work_ns[row]:
                    steps[-1].stages[row] = step.stages[row]
                steps[-1].work_ns[row] += ns
        else:
            steps.append(step)
    return Leg(steps, band)
