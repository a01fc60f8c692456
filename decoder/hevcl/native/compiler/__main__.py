"""`python -m hevcl.native.compiler LEVEL SEATS FOLDER FILE...` compiles those of the files that are missing.

Any number may run at once. Each takes one of so many seats, and then the first file that no other is at. The
system frees those locks when a process dies, and another then takes over. It ends when its input is closed.
"""

import contextlib
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from hevcl.native import store

_LOOK_SECONDS = 0.1


def _first_free(paths: Iterable[Path]) -> BaseFileLock | None:
    for path in paths:
        with contextlib.suppress(Timeout):
            lock = FileLock(path.with_suffix(".lock"))
            lock.acquire(blocking=False)
            return lock
    return None


def _compile(path: Path, level: str) -> None:
    from hevcl.native.compiler.objects import compile_entry  # only now: many never get any work

    name = store.EntryName.parse(path.stem.rpartition(".")[0])
    stored = compile_entry(name, level)
    if store.file_name(name) != path.name:
        raise SystemExit("hevcl's files have changed since this process imported them")
    store.write(path, stored)


def _end_with(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # whoever started it may go on after Ctrl-C
    gc.disable()  # it would search all that Numba keeps, again and again
    # On Windows, a library that is loaded while standard input is being read would wait for that read.
    threading.Thread(target=_end_with, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    level, seat_count, folder, *files = sys.argv[1:]
    seats = [Path(folder, f"seat-{number}") for number in range(int(seat_count))]
    missing = [Path(folder, file) for file in files]
    while missing := [path for path in missing if not store.read(path)]:
        seat = _first_free(seats)
        while seat and (lock := _first_free(path for path in missing if not store.read(path))):
            if not store.read(path := Path(lock.lock_file).with_suffix(".o")):
                _compile(path, level)
            lock.release()
        if seat:
            seat.release()
        time.sleep(_LOOK_SECONDS)
    os._exit(0)  # Numba takes a while to free all that it has made


main()
