"""Has the missing entry points compiled, by processes of their own, and waits for their files.

Compilers of all processes that share a cache divide the work by locks on files; see compiler/__main__.py.
So nothing here holds a lock, and a wait can be interrupted anywhere.
"""

import atexit
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

from hevcl.errors import Error
from hevcl.native import core, store
from hevcl.native.cache import cache_folder
from hevcl.native.memory_at_hand import memory_at_hand
from hevcl.native.process import PerProcess, leave_if_exiting, usable_cores
from hevcl.native.store import EntryName
from hevcl.native.target import cpu_level

# What any decoding needs. These are compiled along with the first that is missed: first what reads the
# headers, and then the slowest.
_USUAL = """syntax.slice_header.slice_segment_header sequence.unit_loop.run sequence.pictures.begin_picture
    container.annexb._find_units syntax.ref_pic_set._read_sets engine.requests.manage entropy.tasks.run
    engine.submitter.submit entropy.coding_tree.coding_quadtree engine.reconstruction.run_steps
    engine.bundles.send_bundle entropy.motion_pass.derive_motion engine.workers.work
    entropy.slice_data._slice_segment_data entropy.transform_tree.transform_tree
    entropy.residual.residual_coding engine.requests.submit entropy.packing.pack stages.device.launches.launch
    engine.requests.collect engine.requests.ask"""
USUAL = [EntryName.parse(f"hevcl.{name}") for name in _USUAL.split()]
_LOOK_SECONDS, _REPORT_SECONDS = 0.03, 5
_COMPILER_BYTES = 400 << 20
_MOST_STARTS = 3  # for one wait, in case compilers are killed

_log = logging.getLogger("hevcl")


class _CompilerGroup(NamedTuple):
    """Compilers that were started together, for one list."""

    paths: list[Path]
    processes: list[subprocess.Popen[bytes]]
    messages: IO[bytes]

    @property
    def is_at_work(self) -> bool:
        return any([process.poll() is None for process in self.processes])


_groups = PerProcess(list[_CompilerGroup])


def folder_for(level: str) -> Path:
    return _writable(store.cached_folder(level))


@cache
def _writable(folder: Path) -> Path:
    try:
        folder.parent.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        message = "cannot write the cache in %s (%s), so each run compiles; set HEVCL_CACHE_DIR"
        _log.warning(message, cache_folder(), error.strerror)
        stand_in = tempfile.TemporaryDirectory(prefix="hevcl-", ignore_cleanup_errors=True)
        atexit.register(stand_in.cleanup)
        return Path(stand_in.name)
    return folder


def await_files(names: Sequence[EntryName]) -> None:
    """Wait until these entry points are compiled for this CPU.

    What decoding will need next is compiled meanwhile, and after this returns.
    """
    is_usual = any(name in USUAL for name in names)
    along = [name for name in USUAL if is_usual and not core.find(name)]
    build(names, cpu_level(), along)


def build(names: Sequence[EntryName], level: str, along: Sequence[EntryName] = ()) -> None:
    folder, starts, reported = folder_for(level), 0, time.monotonic()
    paths = {name: folder / store.file_name(name) for name in (*names, *along)}
    missing = list(names)
    while missing := [name for name in missing if not store.read(paths[name])]:
        groups = [group for group in _groups() if group.is_at_work]
        if any(all(paths[name] not in group.paths for group in groups) for name in missing):
            if not (missing := [name for name in missing if not store.read(paths[name])]):
                break  # they ended in between
            _check_last_group(starts)
            starts += 1
            _start({name: paths[name] for name in (*missing, *along)}, level)
        if time.monotonic() > reported + _REPORT_SECONDS:
            reported, listed = time.monotonic(), {path for group in _groups() for path in group.paths}
            _say("compiled %d of %d parts", sum(map(Path.exists, listed)), len(listed))
        leave_if_exiting()
        time.sleep(_LOOK_SECONDS)


def _check_last_group(starts: int) -> None:
    if starts and _groups():
        messages = _groups()[-1].messages
        messages.seek(0)
        if (said := messages.read().decode(errors="replace").strip()) or starts == _MOST_STARTS:
            error = Error(
                f"cannot compile the decoder: {said.splitlines()[-1] if said else 'its compiler was killed'}"
            )
            error.add_note(said)
            raise error


def _start(paths: dict[EntryName, Path], level: str) -> None:
    if not sys.executable or getattr(sys, "frozen", False):
        raise Error("cannot compile the decoder with no Python to start; fill the cache with `hevcl compile`")
    if not _groups():
        _say("compiling for this machine; later runs start from the cache")
        store.remove_old(cache_folder())
    most = int(max(min(usable_cores() or 1, memory_at_hand() // _COMPILER_BYTES), 1))
    command = [sys.executable, "-P", "-W", "ignore", "-m", "hevcl.native.compiler", level, str(most)]
    # Numba's settings are for the user's own code, and one without bounds checks must not reach the cache.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",
    }
    group = _CompilerGroup(list(paths.values()), [], tempfile.TemporaryFile())  # noqa: SIM115
    _groups().append(group)
    folder, files = group.paths[0].parent, [path.name for path in group.paths]
    for _ in range(min(most, len(paths))):
        group.processes.append(
            subprocess.Popen(
                [*command, str(folder), *files],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=group.messages,
            )
        )


def _say(message: str, *arguments: object) -> None:
    """Python shows only warnings unless it is told otherwise, and someone at a terminal should know."""
    is_watched = sys.stderr is not None and sys.stderr.isatty()
    _log.log(logging.WARNING if is_watched else logging.INFO, message, *arguments)


@atexit.register
def _stop() -> None:
    for group in _groups():
        for process in group.processes:
            process.kill()
            process.communicate()
        group.messages.close()
