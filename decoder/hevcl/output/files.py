"""Output files: checked before a long run, and written with errors of one line."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from hevcl.errors import OutputError

PathLike = str | os.PathLike[str]

_STDIN, _STDOUT = 0, 1


def printable(text: str) -> str:
    """File names can hold control characters, and bytes that are no text at all."""
    return "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in text)


def check_outputs(paths: Iterable[PathLike | None], source: PathLike | None = None) -> None:
    """Refuse what could not be written or would destroy the input. Changes no file.

    `-` is standard output or input. The shell may have put a file behind either, and any command may print.
    """
    seen: list[PathLike] = []
    _spare("-", source)
    for path in paths:
        if path is None:
            continue
        if any(is_same_output(path, other) for other in seen):
            raise OutputError(f"cannot write two reports to {path}")
        seen.append(path)
        _spare(path, source)
        if path == "-":
            continue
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
    _spare(path, source)
    if path == "-":
        if sys.stdout is None:
            raise OutputError("cannot write to standard output: it is closed")
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    try:
        Path(path).write_bytes(data)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error


def is_same_output(first: PathLike, second: PathLike) -> bool:
    if os.devnull in (first, second):
        return False
    one, other = _status(first, _STDOUT), _status(second, _STDOUT)
    if one and other:
        return os.path.samestat(one, other)
    return (first == "-") == (second == "-") and os.path.realpath(first) == os.path.realpath(second)


def _spare(path: PathLike, source: PathLike | None) -> None:
    """A terminal or a socket can be both input and output, and lose nothing."""
    written, read = _status(path, _STDOUT), None if source is None else _status(source, _STDIN)
    is_stored = read and (stat.S_ISREG(read.st_mode) or stat.S_ISBLK(read.st_mode))
    if written and read and is_stored and os.path.samestat(written, read):
        raise OutputError(f"cannot write {'to standard output' if path == '-' else path}: it is the input")


def _status(path: PathLike, descriptor: int) -> os.stat_result | None:
    try:
        return os.stat(descriptor if path == "-" else path)
    except (OSError, ValueError):
        return None
