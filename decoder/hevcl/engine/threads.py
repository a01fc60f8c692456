"""The engine's threads: workers, a submitter for each device, and the supervisor that starts and ends them.

No caller starts a thread of these, or waits for one in Python, since Ctrl-C could come at any instruction.
"""

import _thread
import contextlib
import os
import queue
import sys
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from hevcl.engine import records, requests, submitter, workers
from hevcl.engine.records import STREAM, SUBMITTER
from hevcl.entropy import tasks
from hevcl.entropy.parser import Parser
from hevcl.entropy.state import SPLIT, ListsTooShort
from hevcl.errors import BitstreamError
from hevcl.native.marks import entry_address, prepare
from hevcl.native.memory import page_aligned
from hevcl.native.process import Origin, PerProcess, at_exit, leak, usable_cores
from hevcl.native.records import address, at, new
from hevcl.sequence.faults import stated
from hevcl.stages.order import HOST_SCRATCH_BYTES

_LINGER_SECONDS = 0.25  # that the threads stay for, after the last stream. The next clip often follows
_WORKER_NICENESS = 5  # a worker must not keep the threads that feed it, and take its frames, from a core
_LOOK_SECONDS, _CLOSING_LOOK_SECONDS = 0.001, 50e-6
_EXIT_PATIENCE_SECONDS = 30
# Microseconds. A look at events costs about five, which a CPU device takes from its own kernels.
_PAUSE_ON_A_CPU, _PAUSE_ON_A_GPU = 250, 30


class Client(Protocol):
    """What the engine needs of a stream. It keeps this alive until no thread and no device uses it."""

    state: STREAM
    address: int
    device_key: object
    owner: "weakref.ref[Any]"  # when that is gone, the stream is closed

    def add_slab(self, nbytes: int) -> None: ...
    def fail(self, error: BaseException) -> None: ...
    def begin_closing(self) -> None: ...
    def free(self) -> None: ...


class Engine:
    """The threads that decode all videos. There is one a process. Get it from `engine`."""

    def __init__(self) -> None:
        self.state = new(records.ENGINE, cores=usable_cores() or 1)
        self.address = address(self.state)
        requests.manage(requests.MAKE_MUTEX, self.address, 0)
        self.clients: dict[int, Client] = {}
        self.origin = Origin()
        # Anything put here makes the supervisor look. `put` runs no Python, so it is a safe callback.
        self.news: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._submitters: dict[object, SUBMITTER] = {}
        self._has_supervisor = threading.Lock()
        self._threads: dict[object, threading.Thread] = {}  # only the supervisor changes this
        self._idents: set[int | None] = set()
        self._unstaffed: set[object] = set()  # devices whose submitter could not be started
        self._is_exiting = False
        leak(self)  # idle threads may outlast the interpreter's modules

    def attach(self, client: Client, is_on_cpu: bool) -> None:
        # Only now: on a first run, these were being compiled while the stream made its stages.
        prepare(requests.ask, requests.submit, requests.collect, workers.work, submitter.submit, tasks.run)
        self.state.entropy = entry_address(tasks.run)
        if client.device_key not in self._submitters:
            pause = _PAUSE_ON_A_CPU if is_on_cpu else _PAUSE_ON_A_GPU
            made = new(records.SUBMITTER, engine=self.address, least_pause=pause)
            requests.manage(requests.MAKE_WAKEUP, self.address, address(made))
            self._submitters.setdefault(client.device_key, made)
        client.state.engine, client.state.submitter = (
            self.address,
            address(self._submitters[client.device_key]),
        )
        self.clients[client.address] = client
        requests.ask(requests.ATTACH, client.address, 0, 0)
        self.call_supervisor()

    def call_supervisor(self) -> None:
        self.news.put(None)
        if not self._has_supervisor.locked():
            try:
                _thread.start_new_thread(self._keep, ())
            except RuntimeError as error:
                raise MemoryError("cannot start a thread") from error

    def see_off(self, client: Client) -> None:
        """Wait for a stream that is closing, and free it."""
        pause = _CLOSING_LOOK_SECONDS
        while self._can_detach(client) and not client.state.is_detached:
            time.sleep(pause)
            pause = min(2 * pause, 40 * _CLOSING_LOOK_SECONDS)
        if client.state.is_detached and not self.origin.is_inherited:
            client.free()

    def _can_detach(self, client: Client) -> bool:
        """Whether waiting for that can end. The garbage collector may close a stream in any thread."""
        is_own_thread = threading.get_ident() in self._idents
        return not (self.origin.is_inherited or is_own_thread or client.device_key in self._unstaffed)

    def stop_for_exit(self) -> None:
        """No device or worker may be at work when the interpreter frees their memory and libraries."""
        self._is_exiting = True
        for client in list(self.clients.values()):
            client.begin_closing()
        self.news.put(None)
        if self._has_supervisor.acquire(timeout=_EXIT_PATIENCE_SECONDS):
            self._has_supervisor.release()

    def _keep(self) -> None:
        while not self.news.empty() and self._has_supervisor.acquire(blocking=False):
            try:
                self._idents.add(threading.get_ident())
                while self._look():
                    pass
                self._retire()
            finally:
                self._idents.clear()
                self._has_supervisor.release()

    def _look(self) -> bool:
        """Wait for news and act on it. Returns False once there has been no stream for a while."""
        if self._is_exiting and not self.clients and self.news.empty():
            return False
        is_idle = not self.clients
        is_closing = any(client.state.is_closing for client in list(self.clients.values()))
        try:
            self.news.get(timeout=_LINGER_SECONDS if is_idle else _LOOK_SECONDS if is_closing else None)
        except queue.Empty:
            if is_idle and not self.clients:
                return False
        for client in list(self.clients.values()):
            if client.owner() is None:
                client.begin_closing()
            if client.state.is_closing and client.state.is_detached:
                client.free()
        self._staff()
        return True

    def _staff(self) -> None:
        """Start the threads that the streams can use. Fewer are made do with."""
        clients = list(self.clients.values())
        threads = [client.state.threads for client in clients] or [0]
        self.state.cores = max(usable_cores() or 1, *threads)
        for key in {client.device_key for client in clients} - self._threads.keys():
            self._start(key, "hevcl-submitter", partial(self._submit, self._submitters[key]))
        for index in range(min(self.state.cores, sum(threads))):
            if not self._start_worker(index):
                break
        self._unstaffed = {client.device_key for client in clients} - self._threads.keys()
        for client in clients:
            if 0 not in self._threads or client.device_key in self._unstaffed:
                client.fail(MemoryError("cannot start a thread"))

    def _start_worker(self, index: int) -> bool:
        with contextlib.suppress(MemoryError):
            if index not in self._threads:
                self._start(index, "hevcl-worker", _Worker(self, index).run)
        return index in self._threads

    def _start(self, key: object, name: str, target: Callable[[], None]) -> None:
        def run() -> None:
            self._idents.add(threading.get_ident())
            target()

        thread = threading.Thread(target=run, name=name, daemon=True)
        with contextlib.suppress(RuntimeError):  # the system has no more threads, or no room for a stack
            thread.start()
            self._threads[key] = thread

    def _retire(self) -> None:
        for each in (None, *self._submitters.values()):
            requests.manage(requests.STOP, self.address, 0 if each is None else address(each))
        while self._threads:
            self._threads.popitem()[1].join()
        self.state.is_stopping = 0

    def _submit(self, state: SUBMITTER) -> None:
        while True:
            try:
                submitter.submit(address(state))
                return
            except Exception as error:
                for client in list(self.clients.values()):
                    was_bundling = not state.stream and client.state.submitter == address(state)
                    if client.address == state.stream or (was_bundling and client.state.bundler):
                        client.fail(error)


class _Worker:
    """Gives a worker what only Python can: memory, and a place to land after an exception."""

    def __init__(self, engine: Engine, index: int) -> None:
        self._clients, self._parser = engine.clients, Parser()
        self._scratch = page_aligned(HOST_SCRATCH_BYTES)
        self._state = new(
            records.WORKER,
            engine=engine.address,
            index=index,
            parser=self._parser.address,
            scratch=self._scratch.ctypes.data,
        )

    def run(self) -> None:
        if sys.platform == "linux":  # where both settings are a thread's own
            with contextlib.suppress(OSError):
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                os.nice(_WORKER_NICENESS)
        while True:
            try:
                if not self._work_on():
                    return
            except Exception as error:
                self._clients[self._state.stream].fail(error)
                self._state.is_abandoned = True

    def _work_on(self) -> bool:
        """Only what the parser raises on purpose is damage. Anything else is a bug, and ends the stream."""
        w = self._state
        try:
            slab_bytes = workers.work(address(w))
        except BitstreamError as error:
            parse = at(w.subject, records.PARSE)
            if w.task == records.PARSING_PART:  # it will be met again, when the picture is parsed whole
                at(parse.job.split, SPLIT).has_failed = True
                return True
            offset = self._parser.skip_segment(parse.job, error)
            if not parse.fault.kind:
                parse.fault = stated(error.cause, offset)
        except ListsTooShort:
            if not self._parser.grow(at(w.subject, records.PARSE).job):
                raise
        else:
            if slab_bytes == workers.STOPPED:
                return False
            self._clients[w.stream].add_slab(slab_bytes)
        return True


_engines: list[Engine] = []


def _new_engine() -> Engine:
    _engines.append(Engine())
    return _engines[-1]


def see_off_dropped_streams() -> None:
    """The supervisor closes them in its own time."""
    for each in _engines:
        for client in list(each.clients.values()):
            if client.owner() is None:
                each.see_off(client)


def _stop_for_exit() -> None:
    for each in _engines:
        if not each.origin.is_inherited:
            each.stop_for_exit()


engine = PerProcess(_new_engine)
at_exit(_stop_for_exit)
