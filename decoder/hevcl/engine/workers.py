"""The parsing threads, seen from Python: submit a picture, and get its plan."""

import contextlib
import ctypes
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from hevcl.engine import board
from hevcl.entropy.cabac import PADDING, DataEndsError
from hevcl.entropy.contexts import SUCCESSORS
from hevcl.entropy.inputs import References, Segment
from hevcl.entropy.job import OUTCOME, Outcome, pack_job
from hevcl.entropy.parameters import Coding
from hevcl.entropy.slice_data import CUT_SHORT, DAMAGED
from hevcl.entropy.state import BYTE, CODING, INT32, INT64, JOB, PARSER, RUN, Record
from hevcl.errors import BitstreamError
from hevcl.native.memory import Bytes, page_aligned, round_up
from hevcl.plan.records import CTB, INTRA_BLOCK, LEAF, PREDICTION_BLOCK, TRANSFORM_BLOCK, Plan, PlanBlock

_FIRST_SLAB, _LARGEST_SLAB = 1 << 20, 32 << 20
_LONG_LIST_BYTES = 5 << 20  # from here on, huge pages pay
_SIGNAL_CHECK_MICROSECONDS = 50_000

# For each of a worker's lists: its records, and how many 16 luma samples can need at most.
_LIST_SIZES = {
    "leaves": (LEAF, 1),
    "prediction_blocks": (PREDICTION_BLOCK, 1),
    "transform_blocks": (TRANSFORM_BLOCK, 3),
    "coefficients": (INT64, 48),
    "intra_blocks": (INTRA_BLOCK, 3),
    "ctbs": (CTB, 1),
    "ctb_runs": (RUN, 1),
    "generations": (INT32, 1),
    "block_generations": (INT32, 3),
}

_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))


def _peek(address: int, dtype: np.dtype) -> Record:
    return np.frombuffer(ctypes.string_at(address, dtype.itemsize), dtype)[0]


class Job:
    """A submitted picture, or colour plane. Its plan's memory is reused when the job is dropped."""

    __slots__ = ("_inputs", "_workers", "address", "data", "faults", "number", "outcome", "plan")

    address: int
    outcome: Outcome
    plan: Plan

    def __init__(
        self,
        workers: "Workers",
        number: int,
        data: Bytes,
        inputs: "tuple[Coding, Job | None, Sequence[Segment]]",
    ) -> None:
        self._workers, self.number, self.data = workers, number, data
        self._inputs: tuple[Coding, Job | None, Sequence[Segment]] | None = inputs
        self.faults: Sequence[BitstreamError] = ()

    def __del__(self) -> None:
        if self._inputs is None:
            self._workers.recycle(self.outcome)


class Workers:
    """`allocate` gives the memory that plans are cut from. One thread at a time may use an instance."""

    def __init__(self, threads: int, allocate: Callable[[int], Bytes], sorts_intra: bool) -> None:
        self._allocate = allocate
        self._boards = np.zeros(1, board.BOARD)
        self._locks: list[int] = []
        shared = self._boards[0]
        shared["mutex"], shared["done_lock"] = self._new_lock(held=False), self._new_lock(held=True)
        shared["awaited"], shared["sorts_intra"] = -1, sorts_intra
        self._slabs: list[Bytes] = []
        self._slab_addresses: list[int] = []
        self._blocks: dict[int, PlanBlock] = {}  # by address; a block keeps its size for good
        self._slab_lock = threading.Lock()
        self._unfinished: dict[int, Job] = {}  # workers hold only addresses
        self._faults: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
        self._failure: BaseException | None = None
        self._submitted = 0
        self._thread_count = threads
        self._threads: list[threading.Thread] = []
        self._closed = False
        self._process = os.getpid()
        board.compile_all(self._boards, np.zeros(1, PARSER))

    def _new_lock(self, held: bool) -> int:
        self._locks.append(lock := _allocate_lock())
        if held:
            _acquire_lock(lock, 0)
        return lock

    def submit(
        self,
        segments: Sequence[Segment],
        coding: Coding,
        references: References,
        collocated: Job | None,
        colour_plane: int,
        may_be_cut: bool,
        interleaves: bool = False,
    ) -> Job:
        """`interleaves` asks for the cheaper of the two orders in `intra_order`."""
        data = pack_job(
            segments,
            references,
            coding=coding.address,
            collocated=(collocated.address, collocated.number) if collocated else (0, -1),
            luma_origin=coding.layout.planes[colour_plane].origin,
            may_be_cut=may_be_cut,
            interleaves=interleaves,
        )
        job = self._unfinished[self._submitted] = Job(
            self, self._submitted, data, (coding, collocated, segments)
        )
        self._submitted += 1
        job.address = board.submit(self._boards, data)
        if len(self._threads) < self._thread_count:
            self._start_thread()
        return job

    @property
    def idle_threads(self) -> int:
        return int(self._boards["idle_count"][0])

    def wake(self) -> None:
        board.wake(self._boards)

    def is_done(self, job: Job) -> bool:
        return bool(board.is_done(self._boards, job.number))

    def wait(self, job: Job) -> None:
        while not self.is_done(job):
            if self._failure:
                raise self._failure
            board.wait(self._boards, job.number, _SIGNAL_CHECK_MICROSECONDS)

    def collect(self, job: Job) -> None:
        """Set the `plan`, `outcome` and `faults` of a job that is done."""
        del self._unfinished[job.number]
        job.outcome = outcome = Outcome._make(OUTCOME.unpack_from(job.data.data))
        if job.number in self._faults and job._inputs:
            segments = job._inputs[2]
            faults = self._faults.pop(job.number)
            job.faults = [BitstreamError(cause, segments[index].unit.offset) for index, cause in faults]
        job._inputs = None
        if outcome.plan not in self._blocks:
            start = outcome.plan - self._slab_addresses[outcome.slab]
            self._blocks[outcome.plan] = PlanBlock(self._slabs[outcome.slab][start:][: outcome.block_bytes])
        job.plan = Plan(self._blocks[outcome.plan])

    def recycle(self, outcome: Outcome) -> None:
        # A fork may have copied the mutex while a worker held it.
        if not self._closed and os.getpid() == self._process:
            board.free_plan(self._boards, outcome.plan, outcome.slab, outcome.block_bytes)

    def close(self) -> None:
        """Stop after the pictures in hand."""
        if self._closed:
            return
        self._closed = True
        board.stop(self._boards)
        for thread in self._threads:
            if thread.ident:  # Ctrl-C may have come just before its start
                thread.join()
        for lock in self._locks:
            _free_lock(lock)
        self._unfinished.clear()
        self._slabs.clear()
        while self._blocks:
            self._blocks.popitem()[1].wrapper = None

    def _start_thread(self) -> None:
        parsers = page_aligned(PARSER.itemsize).view(PARSER)
        parsers[0]["index"], parsers[0]["wake_lock"] = len(self._threads), self._new_lock(held=True)
        parsers[0]["successors"] = SUCCESSORS
        thread = threading.Thread(target=self._serve, args=(parsers,), name="hevcl-parse", daemon=True)
        self._threads.append(thread)
        try:
            thread.start()
        except RuntimeError as error:  # the system has no more threads, or no room for a stack
            self._threads.pop()
            self._thread_count = len(self._threads)
            if not self._threads:
                raise MemoryError("cannot start a thread") from error

    def _serve(self, parsers: Record) -> None:
        """Give a worker what only Python can: memory, and a place to land after an exception."""
        parser, lists = parsers[0], {}
        if hasattr(os, "SCHED_BATCH"):  # a worker that wakes must not push aside the thread that feeds it
            with contextlib.suppress(OSError):
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        while True:
            try:
                request = board.work(self._boards, parsers)
                if request == board.STOPPED:
                    return
                job = _peek(int(parser["job"]), JOB)
                if request == board.NEEDS_LISTS:
                    lists.update(_grown_lists(parser, job))
                else:
                    self._add_slab(int(job["block_bytes"]))
            except BaseException as error:
                if not (parser["parsing"] and isinstance(error, BitstreamError | IndexError)):
                    self._failure = error
                    return
                self._faults[int(parser["job_number"])].append((int(parser["segment"]), str(error)))
                parser["segment_failed"] = CUT_SHORT if isinstance(error, DataEndsError) else DAMAGED
                parser["parsing"] = 0

    def _add_slab(self, needed: int) -> None:
        with self._slab_lock:
            if self._boards[0]["slab_end"] - self._boards[0]["slab_next"] < needed:
                slab = self._allocate(max(needed, min(_FIRST_SLAB << 2 * len(self._slabs), _LARGEST_SLAB)))
                self._slabs.append(slab)
                self._slab_addresses.append(slab.ctypes.data)
                board.add_slab(self._boards, len(self._slabs) - 1, slab.ctypes.data, slab.nbytes)


def _grown_lists(parser: Record, job: Record) -> dict[str, Bytes]:
    """Lists for the worst case. Only the pages that a picture fills become real memory."""
    header = _peek(int(job["coding"]), CODING)["header"]
    samples = int(header["width"]) * int(header["height"])
    wanted = {}
    if samples > parser["list_samples"]:
        parser["list_samples"] = samples
        wanted = {name: (dtype, (samples // 16 + 64) * most) for name, (dtype, most) in _LIST_SIZES.items()}
    if job["nbytes"] + PADDING > parser["payload"]["capacity"]:
        wanted["payload"] = (BYTE, round_up(2 * int(job["nbytes"]) + PADDING, 1 << 22))
    lists = {}
    for name, (dtype, capacity) in wanted.items():
        lists[name] = page_aligned(
            capacity * dtype.itemsize, sparse=capacity * dtype.itemsize < _LONG_LIST_BYTES
        )
        parser[name]["address"], parser[name]["capacity"] = lists[name].ctypes.data, capacity
    return lists
