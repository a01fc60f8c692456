"""The files of the compiled core: their names, their keys, and where they lie.

A file is the object code of one entry point. Its key is a digest of the source that it can have been made
from, and its folder names the platform and the CPU's feature level. Neither depends on the version of Python.
"""

import contextlib
import hashlib
import os
import platform
import re
import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hevcl.native.cache import cache_folder

_NATIVE = Path(__file__).parent
_PACKAGE = _NATIVE.parent
CARRIED = _NATIVE / "built"  # by a wheel
_IMPORT = re.compile(rb"^from (hevcl[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_DAY_SECONDS = 24 * 3600
UNUSED_DAYS, MOST_VERSIONS = 30, 6  # beyond either, a file is removed; the latter is for each entry point
_CHECKSUM_BYTES = 32


class EntryName(NamedTuple):
    module: str
    function: str
    choices: tuple[str, ...] = ()  # see `specialised_entry`

    def __str__(self) -> str:
        return "-".join((f"{self.module}.{self.function}", *self.choices))

    @classmethod
    def parse(cls, text: str) -> "EntryName":
        path, *choices = text.split("-")
        module, _, function = path.rpartition(".")
        return cls(module, function, tuple(choices))

    @property
    def symbol(self) -> str:
        return re.sub(r"\W", "_", str(self))


class Stored(NamedTuple):
    calls: list[EntryName]  # other entry points, by their symbols
    code: bytes


def _file_of(module: str) -> str | None:
    if module.partition(".")[0] != _PACKAGE.name:
        return sys.modules[module].__file__
    stem = os.path.join(_PACKAGE, *module.split(".")[1:])
    return next(
        (path for path in (f"{stem}.py", os.path.join(stem, "__init__.py")) if os.path.isfile(path)), None
    )


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """The digest of a module, and the names that it imports from hevcl, of which some are modules."""
    if not (path := _file_of(module)):
        return b"", []
    with open(path, "rb") as file:
        text = file.read()
    imported = []
    for source, names in _IMPORT.findall(text):
        imported.append(source := source.decode())
        if os.path.isdir(os.path.join(_PACKAGE, *source.split(".")[1:])):
            imported += [f"{source}.{name.decode()}" for name in re.findall(rb"\w+", names)]
    return hashlib.sha256(text).digest(), imported


def sources_of(module: str) -> list[str]:
    """It, the compiler, and all that those import at their top, however indirectly."""
    found = [module, "hevcl.native.compiler.objects"]
    seen = set(found)
    for each in found:
        found += (new := [name for name in dict.fromkeys(_read(each)[1]) if name not in seen])
        seen.update(new)
    return sorted(each for each in found if _read(each)[0])


@cache
def _key(module: str) -> str:
    return hashlib.sha256(b"".join(_read(each)[0] for each in sources_of(module))).hexdigest()[:20]


def file_name(name: EntryName) -> str:
    return f"{name}.{_key(name.module)}.o"


def folder_name(level: str) -> str:
    return f"{sys.platform}-{platform.machine().lower()}-{level}"


def cached_folder(level: str) -> Path:
    return cache_folder() / "core" / folder_name(level)


def read(path: Path) -> Stored | None:
    """None if it is missing or damaged."""
    try:
        with open(path, "rb") as file:
            data, age = file.read(), time.time() - os.fstat(file.fileno()).st_mtime
    except OSError:
        return None
    checksum, payload = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    if hashlib.sha256(path.name.encode() + payload).digest() != checksum:
        return None
    if age > _DAY_SECONDS:
        with contextlib.suppress(OSError):
            os.utime(path)  # it is in use
    calls, _, code = payload.partition(b"\n")
    return Stored([EntryName.parse(each) for each in calls.decode().split()], code)


def write(path: Path, stored: Stored) -> None:
    """Write a file whose lock is held. It appears whole, or not at all."""
    payload = " ".join(map(str, stored.calls)).encode() + b"\n" + stored.code
    draft = path.with_suffix(".draft")
    draft.write_bytes(hashlib.sha256(path.name.encode() + payload).digest() + payload)
    draft.replace(path)


def remove_old(cache: Path) -> None:
    """Other installations may share the cache, so a file is not old merely by having another key."""
    for path in _old_files(cache):
        with contextlib.suppress(OSError):
            path.unlink()
            path.parent.rmdir()  # if that was its last


def _old_files(cache: Path) -> Iterator[Path]:
    ages, versions = {}, dict[object, int]()
    # The second pattern clears away the files that version 0.1 left.
    for path in (*cache.glob("core/*/*.*"), *cache.glob("[0-9a-f]" * 20 + "/*")):
        with contextlib.suppress(OSError):
            ages[path] = time.time() - path.stat().st_mtime
    for path in sorted(ages, key=ages.__getitem__):
        kind = path.parent, path.stem.rpartition(".")[0] or path.stem, path.suffix
        versions[kind] = versions.get(kind, 0) + 1
        if ages[path] > UNUSED_DAYS * _DAY_SECONDS or versions[kind] > MOST_VERSIONS:
            yield path
