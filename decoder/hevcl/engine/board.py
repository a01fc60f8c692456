"""The workers' shared job board. Workers run here without the GIL, picture after picture.

A picture is parsed by any worker at any time. Its motion is derived once that of its
collocated picture is under way. Older pictures go first.
"""

import numpy as np
import numpy.typing as npt

from hevcl.entropy.cabac import PADDING
from hevcl.entropy.intra_order import assign_generations
from hevcl.entropy.motion import derive_motion
from hevcl.entropy.packing import lay_out, pack
from hevcl.entropy.slice_data import begin_picture, parse_segments
from hevcl.entropy.state import CODING, JOB, Record
from hevcl.native.intrinsics import (
    acquire_lock,
    address_of,
    leading_zeros,
    perf_counter_ns,
    record_at,
    release_lock,
    store_release,
)
from hevcl.native.jit import compile_for, entry_point, inlined, native
from hevcl.plan.records import Records, integers, record

MAX_THREADS = 256
RING = 1024  # more jobs than are ever unfinished
ALL_DERIVED = 1 << 62

QUEUED, PARSING, PARSED, DERIVING, DONE = range(5)
# Why `work` returns to Python.
STOPPED, NEEDS_LISTS, NEEDS_SLAB = range(3)

BOARD = record(
    stopping="i8",  # first, since workers also reach it by address
    **integers("mutex done_lock awaited sorts_intra oldest submitted idle_count", "i8"),
    **integers("slab slab_next slab_end", "i8"),  # plans are cut from the newest slab
    free_blocks=("i8", 160),  # a linked list for each size class
    idle_locks=("i8", MAX_THREADS),
    jobs=("i8", RING),
    collocated=("i8", RING),
    states=("i1", RING),
)
_FREE_BLOCK = record(next="i8", slab="i8", nbytes="i8")
_SMALLEST_BLOCK = 16384  # from here on, every size class is whole pages


@inlined
def _state(board: Record, number: int) -> int:
    return DONE if number < board.oldest else board.states[number % RING] + 0


@native
def _next_runnable(board: Record) -> int:
    for number in range(board.oldest, board.submitted):
        state = _state(board, number)
        if state == QUEUED or (
            state == PARSED and _state(board, board.collocated[number % RING]) >= DERIVING
        ):
            return number
    return -1


@native
def _unlock_and_wake(board: Record) -> None:
    sleeper = 0
    if board.idle_count and (board.stopping or _next_runnable(board) >= 0):
        board.idle_count -= 1
        sleeper = board.idle_locks[board.idle_count]
    release_lock(board.mutex)
    if sleeper:
        release_lock(sleeper)


@native
def _take_job(board: Record, s: Record) -> None:
    """Sleep until there is work. `job` stays 0 if the board stops."""
    acquire_lock(board.mutex, -1)
    while not board.stopping:
        number = _next_runnable(board)
        if number >= 0:
            board.states[number % RING] += 1
            s.job, s.job_number, s.task = board.jobs[number % RING], number, _state(board, number)
            break
        board.idle_locks[board.idle_count] = s.wake_lock
        board.idle_count += 1
        release_lock(board.mutex)
        acquire_lock(s.wake_lock, -1)
        acquire_lock(board.mutex, -1)
    _unlock_and_wake(board)


@native
def _hand_back(board: Record, s: Record, state: int) -> None:
    if state == DONE:
        store_release(s.job, ALL_DERIVED)
    acquire_lock(board.mutex, -1)
    board.states[s.job_number % RING] = state
    while board.oldest < board.submitted and _state(board, board.oldest) == DONE:
        board.oldest += 1
    if state == DONE and board.awaited == s.job_number:
        board.awaited = -1
        release_lock(board.done_lock)
    release_lock(board.mutex)
    s.job = s.started = 0


@inlined
def _size_class(nbytes: int) -> tuple[int, int]:
    """The class that holds this much, and its size. There are four to each doubling."""
    last = max(nbytes, _SMALLEST_BLOCK) - 1
    shift = 61 - leading_zeros(last)
    return 4 * shift + (last >> shift), ((last >> shift) + 1) << shift


@native
def _allocate_plan(board: Record, job: Record, nbytes: int) -> bool:
    fitting, job.block_bytes = _size_class(nbytes)
    acquire_lock(board.mutex, -1)
    for size_class in range(fitting, fitting + 4):  # or idle blocks would pile up in every class
        if board.free_blocks[size_class]:
            job.plan = board.free_blocks[size_class]
            block = record_at(job.plan, _FREE_BLOCK)
            board.free_blocks[size_class], job.slab, job.block_bytes = block.next, block.slab, block.nbytes
            break
    if not job.plan and board.slab_next + job.block_bytes <= board.slab_end:
        job.plan, job.slab = board.slab_next, board.slab
        board.slab_next += job.block_bytes
    release_lock(board.mutex)
    return job.plan != 0


@entry_point()
def work(boards: Records, parsers: Records) -> int:
    """A worker's life. It returns when it needs memory, and resumes when it is called again."""
    board, s = boards[0], parsers[0]
    s.stop_flag = address_of(board)
    while True:
        if not s.job:
            _take_job(board, s)
            if not s.job:
                return STOPPED
        job = record_at(s.job, JOB)
        if s.task == DERIVING:
            job.motion_worker, job.motion_start = s.index, perf_counter_ns()
            derive_motion(s, job)
            job.motion_end = perf_counter_ns()
            _hand_back(board, s, DONE)
            continue
        if not s.started:
            header = record_at(job.coding, CODING).header
            if header.width * header.height > s.list_samples or job.nbytes + PADDING > s.payload.capacity:
                return NEEDS_LISTS
            job.parse_worker, job.parse_start = s.index, perf_counter_ns()
            begin_picture(s, job)
            s.started = 1
        if not s.needed:
            parse_segments(s, job)
            s.generations.count = 0
            job.interleaves &= s.concealed_ctbs == 0
            if board.sorts_intra and s.intra_blocks.count and not job.interleaves:
                assign_generations(s)
            s.needed = lay_out(s, job)
        if not _allocate_plan(board, job, s.needed):
            return NEEDS_SLAB
        s.needed = 0
        pack(s, job)
        job.parse_end = perf_counter_ns()
        _hand_back(board, s, PARSED if s.prediction_blocks.count else DONE)


@entry_point(releases_gil=False)
def submit(boards: Records, job: npt.NDArray) -> int:
    """Returns the job's address. No worker is woken."""
    board, address = boards[0], job.ctypes.data
    acquire_lock(board.mutex, -1)
    place = board.submitted % RING
    board.jobs[place], board.states[place] = address, QUEUED
    board.collocated[place] = record_at(address, JOB).collocated_number
    board.submitted += 1
    release_lock(board.mutex)
    return address


@entry_point(releases_gil=False)
def wake(boards: Records) -> None:
    """Wake a worker if there is work. It wakes the next, while there is more."""
    acquire_lock(boards[0].mutex, -1)
    _unlock_and_wake(boards[0])


@entry_point(releases_gil=False)
def is_done(boards: Records, number: int) -> bool:
    board = boards[0]
    acquire_lock(board.mutex, -1)
    done = _state(board, number) == DONE
    release_lock(board.mutex)
    return done


@entry_point()
def wait(boards: Records, number: int, microseconds: int) -> None:
    """Sleep until the job is done, or for this long. One thread at a time may wait."""
    board = boards[0]
    acquire_lock(board.mutex, -1)
    acquire_lock(board.done_lock, 0)  # a signal may be left from a wait that timed out
    done = _state(board, number) == DONE
    board.awaited = -1 if done else number
    _unlock_and_wake(board)
    if not done:
        acquire_lock(board.done_lock, microseconds)


@entry_point(releases_gil=False)
def free_plan(boards: Records, address: int, slab: int, nbytes: int) -> None:
    board, block = boards[0], record_at(address, _FREE_BLOCK)
    size_class, block.nbytes = _size_class(nbytes)
    acquire_lock(board.mutex, -1)
    block.next, block.slab = board.free_blocks[size_class], slab
    board.free_blocks[size_class] = address
    release_lock(board.mutex)


@entry_point(releases_gil=False)
def add_slab(boards: Records, slab: int, address: int, nbytes: int) -> None:
    board = boards[0]
    acquire_lock(board.mutex, -1)
    board.slab, board.slab_next, board.slab_end = slab, address, address + nbytes
    release_lock(board.mutex)


@entry_point(releases_gil=False)
def stop(boards: Records) -> None:
    """Each worker that stops wakes the next."""
    board = boards[0]
    acquire_lock(board.mutex, -1)
    board.stopping = 1
    _unlock_and_wake(board)


def compile_all(boards: Records, parsers: Records) -> None:
    """Compile, or load, in the calling thread, where Ctrl-C is heard."""
    if not stop.signatures:  # type: ignore[attr-defined]
        data = np.zeros(1, np.uint8)
        compile_for(work, boards, parsers)
        compile_for(submit, boards, data)
        compile_for(wake, boards)
        compile_for(is_done, boards, 0)
        compile_for(wait, boards, 0, 0)
        compile_for(free_plan, boards, 0, 0, 0)
        compile_for(add_slab, boards, 0, 0, 0)
        compile_for(stop, boards)
