"""Keeps PoCL's cache on disk from ending the process, as it does if that is full or damaged."""

import atexit
import contextlib
import os
import shutil
import struct
import tempfile
from pathlib import Path

from hevcl.native.cache import cache_folder
from hevcl.native.process import Origin

_LEAST_ROOM = 64 << 20  # for the programs of one run


def prepare_pocl_cache() -> None:
    """Call once, before the first device is listed: PoCL reads its settings then."""
    directory = Path(os.environ.get("POCL_CACHE_DIR") or cache_folder() / "pocl")
    # PoCL ends the process if a write to its cache fails. Where it can make no file, it lists no device.
    if not _has_room(directory):
        directory = _temporary_cache() or Path(os.devnull, "pocl")
    os.environ["POCL_CACHE_DIR"] = str(directory)
    _drop_damaged_programs(directory)


def remove_leftovers() -> None:
    """Call once PoCL has started. It makes an empty file to try its cache, and leaves it there."""
    with contextlib.suppress(OSError, KeyError):
        for path in Path(os.environ["POCL_CACHE_DIR"]).glob("tempfile_??????"):
            with contextlib.suppress(OSError):
                if not path.stat().st_size:
                    path.unlink()


def _temporary_cache() -> Path | None:
    for parent in (None, "/dev/shm"):
        with contextlib.suppress(OSError):
            directory = Path(tempfile.mkdtemp(prefix="hevcl-pocl-", dir=parent))
            atexit.register(_remove_own, directory, Origin())
            # PoCL loads its kernels from there as libraries.
            if _has_room(directory) and not (parent and os.statvfs(directory).f_flag & os.ST_NOEXEC):
                return directory
    return None


def _has_room(directory: Path) -> bool:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
            file.seek(_LEAST_ROOM)
            file.write(b"a quota, or a limit on the size of files, shows only here")
        return shutil.disk_usage(directory).free >= _LEAST_ROOM
    except OSError:
        return False


def _remove_own(directory: Path, origin: Origin) -> None:
    if not origin.is_inherited:  # a forked child inherits the exit handlers
        shutil.rmtree(directory, ignore_errors=True)


def _drop_damaged_programs(directory: Path) -> None:
    """PoCL ends the process when a cached file is cut short or overwritten, but rebuilds a missing one."""
    for bitcode in directory.glob("[A-P][A-P]/*/program.bc"):
        with contextlib.suppress(OSError):
            if not _whole_bitcode(bitcode):
                bitcode.unlink()
            for library in bitcode.parent.glob("*/*/*.so"):
                if not _whole_library(library):
                    library.unlink()


def _whole_bitcode(path: Path) -> bool:
    """LLVM bitcode is a magic number, then blocks that state their length in words."""
    with path.open("rb", buffering=0) as file:
        magic = file.read(4)
        if magic != b"BC\xc0\xde":
            return magic == b"\xde\xc0\x17\x0b"  # Apple's wrapper
        blocks = 0
        while len(header := file.read(8)) == 8 and header[0] & 3 == 1:
            file.seek(4 * int.from_bytes(header[4:], "little"), os.SEEK_CUR)
            blocks += 1
        return blocks >= 3 and not header and file.tell() == path.stat().st_size


def _whole_library(path: Path) -> bool:
    """A 64-bit ELF file ends with its section table. Other formats are taken on trust."""
    with path.open("rb", buffering=0) as file:
        header = file.read(64)
    if len(header) < 64 or not header.startswith(b"\x7fELF\x02\x01"):
        return len(header) == 64 and header.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe", b"MZ"))
    table, entry_size, entries = struct.unpack_from("<Q10xHH", header, 40)
    return bool(table + entry_size * entries <= path.stat().st_size)
