"""`offload="auto"` in a process: what it knows of its jobs and its device."""

import math
import threading
import time
from functools import lru_cache
from typing import Protocol

from hevcl.api.self_calibration import STEP_S, note_decoding
from hevcl.engine.settings import Settings
from hevcl.errors import Error
from hevcl.model import known
from hevcl.model.choice import Choice, Demand, choose, demands_of
from hevcl.model.jobs import Job, Kind, Use, kind_of, use_of
from hevcl.native.process import PerProcess, exit_gate
from hevcl.native.weak import WeakMembers
from hevcl.sequence.track import Track
from hevcl.stages.placement import Placement, device_start_seconds
from hevcl.syntax.sps import Sps

_SOON_S = 1  # a job that was chosen for so lately is about to start
_NO_GPU = "there is no usable GPU"


class _Feed(Protocol):
    @property
    def is_at_work(self) -> bool: ...


class _Options(Protocol):
    settings: Settings
    chosen: "Chosen | None"


class ProcessState:
    """The jobs of this process, and what they have found out about the device."""

    def __init__(self) -> None:
        self.lock, self.jobs = threading.RLock(), WeakMembers[Chosen]()
        self.forgone_s = self.unnoted_s = 0.0
        self.has_chosen_device = self.has_no_device = False


process_state = PerProcess(ProcessState)


class Chosen:
    """The placement of one video, decoder or thread of `batches`."""

    def __init__(self, job: Job, threads: int, use: Use) -> None:
        self.pictures, self.feeds, self._made_at = job.pictures, WeakMembers[_Feed](), time.monotonic()
        state, (machine, is_calibrated) = process_state(), known.machine_to_go_by()
        # Kernels on the CPU are slower than the host's own stages, and would take cores beyond `threads`.
        if state.has_no_device or not machine.device or machine.device.is_cpu:
            self._choice, self.reason = Choice((), _NO_GPU), _NO_GPU
            return
        demands = _demands(job.kind, threads, use, machine.measured)
        with state.lock:
            start_s = 0.0
            if not (state.has_chosen_device or device_start_seconds()):
                start_s = max(machine.device.start_s - state.forgone_s, 0)  # short jobs repay it together
            others = [each._choice.demand for each in state.jobs if each._choice.demand and each.is_at_work]
            self._choice = choose(job, demands, machine, others, start_s)
            state.forgone_s += self._choice.forgone_s
            state.has_chosen_device |= bool(self.offload)
            state.jobs.add(self)
        prices = "this machine's calibration" if is_calibrated else "stand-in prices, until `hevcl calibrate`"
        self.reason = f"{self._choice.reason} (a model, by {prices})"

    @property
    def offload(self) -> tuple[str, ...]:
        return self._choice.offload

    @property
    def is_final(self) -> bool:
        return self._choice.holds_below == math.inf

    @property
    def is_at_work(self) -> bool:
        feeds = list(self.feeds)
        return any(feed.is_at_work for feed in feeds) if feeds else time.monotonic() < self._made_at + _SOON_S

    def holds_for(self, pictures: float) -> bool:
        """Whether the choice still holds after so many more pictures. They are added to its job."""
        self.pictures += pictures
        return self.pictures < self._choice.holds_below

    def note(self, placement: Placement) -> None:
        """Take note of the placement that the choice came to."""
        (machine, is_calibrated), runtime = known.machine_to_go_by(), placement.runtime
        if self.offload and not runtime:
            process_state().has_no_device, self.reason = True, _NO_GPU
        device = machine.device if is_calibrated else None
        if runtime and device and (device.name, device.driver) != (runtime.name, runtime.driver):
            known.forget()

    def add_time(self, seconds: float) -> None:
        process_state().unnoted_s += seconds

    def end_job(self) -> None:
        """Calibrate, once the jobs on stand-in prices have been long enough to repay that."""
        state, self._made_at = process_state(), -math.inf
        if state.unnoted_s < STEP_S or state.has_no_device or known.machine_to_go_by()[1]:
            return
        seconds, state.unnoted_s = state.unnoted_s, 0
        note_decoding(seconds, lambda: not any(job.is_at_work for job in state.jobs))


def choose_for_track(
    options: _Options, track: Track, pictures: float, converted: int, opens_a_file: bool
) -> Chosen:
    """The placement for so many more pictures, or fewer if it ends. A pipe's first picture is waited for."""
    try:
        with exit_gate():
            sps, (total, is_intra) = track.coded_opening().sps, track.source.estimated_pictures
            pictures = track.pictures_to_decode(pictures)
    except Error:  # decoding will tell
        sps, total, is_intra, pictures = None, 1, False, min(pictures, 1)
    source, before = track.source, options.chosen
    if before and before.holds_for(pictures):
        return before
    kind = kind_of(sps, source.size / total if source.size else None, is_intra)
    if before:
        before.feeds, before._made_at = WeakMembers(), -math.inf  # it is no rival of its own successor
    job = Job(kind, before.pictures if before else pictures)
    return Chosen(job, options.settings.threads, use_of(pictures, converted, opens_a_file))


def choose_for_endless(options: _Options, sps: Sps | None) -> Chosen:
    return Chosen(Job(kind_of(sps), math.inf), options.settings.threads, Use())


@lru_cache(maxsize=256)
def _demands(kind: Kind, threads: int, use: Use, measured: str) -> list[Demand]:
    """The last argument tells calibrations apart."""
    return demands_of(kind, known.machine_to_go_by()[0], threads, use)
