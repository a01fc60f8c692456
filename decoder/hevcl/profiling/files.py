"""Report files: checked before a long run, and written with errors of one line."""

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from hevcl.errors import OutputError

PathLike = str | os.PathLike[str]


def printable(text: str) -> str:
    """File names can hold control characters, and bytes that are no text at all."""
    return "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in text)


def check_outputs(paths: Iterable[PathLike | None], source: PathLike | None = None) -> None:
    """Refuse what could not be written or would destroy the input. Changes no file."""
    seen: list[PathLike] = []
    for path in paths:
        if path is None:
            continue
        if any(_same(path, other) for other in seen):
            raise OutputError(f"cannot write two reports to {path}")
        seen.append(path)
        if path == "-":
            continue
        if source is not None and _same(path, source):
            raise OutputError(f"cannot write {path}: it is the input")
        try:
            if not os.path.exists(path):
                tempfile.TemporaryFile(dir=Path(path).resolve().parent).close()
            elif os.path.isfile(path) or os.path.isdir(path):  # opening a pipe would wait for its reader
                open(path, "ab").close()
        except OSError as error:
            raise OutputError(f"cannot write {path}: {error.strerror}") from error


def write(path: PathLike, content: str | bytes, source: PathLike | None = None) -> None:
    """`-` is standard output."""
    data = content.encode() if isinstance(content, str) else content
    if path == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    if source is not None and _same(path, source):
        raise OutputError(f"cannot write {path}: it is the input")
    try:
        Path(path).write_bytes(data)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error


def _same(first: PathLike, second: PathLike) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)
