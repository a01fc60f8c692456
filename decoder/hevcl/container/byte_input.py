"""Paths, bytes, files and pipes behind one way of reading: by offset."""

import contextlib
import copy
import functools
import io
import os
import select
import stat
import threading
from typing import Any, BinaryIO, NamedTuple

from hevcl.container.overwriting import Original
from hevcl.errors import InputError, UnsupportedError, UsageError
from hevcl.native.process import PerProcess
from hevcl.native.weak import OnDrop

Input = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO

READ_FAILURES = OSError, ValueError, EOFError

_CHUNK = 1 << 18
_LEAST_PIECE, MOST_PIECES = 1 << 15, 16
_PATIENCE_MILLISECONDS = 50


class Stamp(NamedTuple):
    """A file as it was when it was opened."""

    path: str
    size: int | None
    modified_ns: int


def name_of(what: Input) -> str:
    """The input's name, for messages."""
    if isinstance(what, str | os.PathLike):
        path = os.fsdecode(what)
        return path if path and path.isprintable() else repr(path)
    name = getattr(what, "name", None)
    return (
        name
        if isinstance(name, str) and name.isprintable()
        else "<stream>"
        if hasattr(what, "read")
        else "<bytes>"
    )


class ByteInput:
    """A path, bytes or a file object, read by offset.

    Offsets count from where the file stood when it was handed over.

    Until `stop_keeping`, a pipe keeps all that was read, so that its head can be examined. Of a
    caller's file, which may be remote, the last of those reads stay for good, as every demuxer repeats them.

    Each system call hands the GIL to another thread, which slows `batches`. So opening a path makes few.
    """

    def __init__(self, what: Input) -> None:
        self._lock = PerProcess(threading.Lock)
        self._closed = False
        self._finalizer: OnDrop | None = None  # of a file that was opened by path
        self._original: Original | None = None
        self._file: Any
        self._descriptor: int | None = None
        self._kept = bytearray()
        self._kept_from = 0
        self._pieces: list[tuple[int, bytes]] = []  # that a file has kept, with their offsets
        self._keeping = True
        self._pipe_ended = False
        self._base = 0
        self.size: int | None = None
        self.stamp: Stamp | None = None
        self.shrunk_to: int | None = None  # where a read has found an end before `size`

        self.name = name_of(what)
        if isinstance(what, str | os.PathLike):
            path = os.fsdecode(what)
            try:
                self._file = io.FileIO(path)
            except (OSError, ValueError) as error:
                raise self._failure(error) from error
            self._finalizer = OnDrop(self._file.close)
            self._descriptor = self._file.fileno()
        elif isinstance(what, io.TextIOBase):
            raise UsageError("the input file must be opened in binary mode")
        elif hasattr(what, "read"):
            self._file = what
        else:
            try:
                self._file = io.BytesIO(what if isinstance(what, bytes) else memoryview(what).tobytes())
            except TypeError:
                kind = type(what).__name__
                raise UsageError(f"the input must be a path, bytes or a binary file, not {kind}") from None
        status = self._status()
        self.seekable = self._measure(status)
        if status and self._finalizer and self.seekable:
            self.stamp = Stamp(os.path.abspath(path), self.size, status.st_mtime_ns)
        if status and self.size and stat.S_ISREG(status.st_mode):
            try:
                self._original = Original(self._file.fileno(), status)
            except OSError as error:
                raise self._failure(error) from error

    @property
    def descriptor(self) -> int | None:
        """The descriptor of a file that was opened by path. Call `check_unchanged` after reading from it."""
        self.check_open()
        return self._descriptor

    def read(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes, without waiting for more than the first. Empty only at the end."""
        try:
            with self._lock():
                self.check_open()
                if self.size is None:
                    return self._read_pipe(offset, count)
                if offset >= self.size:
                    return b""
                count = min(count, self.size - offset)
                original = self._original if self._finalizer and self._keeping else None
                if original and (chunk := original.from_its_ends(offset, count)):
                    return chunk
                if self._finalizer and hasattr(os, "pread"):
                    # A forked process shares the file's position, so do not depend on it.
                    chunk = os.pread(self._file.fileno(), count, self._base + offset) if count else b""
                else:
                    chunk = self._read_file(offset, count)
                self._check_original()
                if count and not chunk:
                    self.shrunk_to = min(offset, self.shrunk_to or offset)
                return chunk
        except READ_FAILURES as error:
            self.check_open()
            raise self._failure(error) from error

    def read_fully(self, offset: int, count: int) -> bytes:
        """Fewer than `count` bytes only at the end."""
        chunks = []
        while count > 0 and (chunk := self.read(offset, count)):
            chunks.append(chunk)
            offset, count = offset + len(chunk), count - len(chunk)
        return b"".join(chunks)

    def check_open(self) -> None:
        if self._closed:
            raise InputError(f"{self.name}: the input is closed")

    def check_unchanged(self) -> None:
        """Raises unless all that was read until now is of the file as it was opened."""
        self.read(0, 0)

    def closer(self) -> OnDrop:
        """Dropping it ends all reading, also in a thread that holds this input."""
        return OnDrop(functools.partial(setattr, self, "_closed", True))

    def again(self) -> "ByteInput":
        """The same seekable input, also if this one is closed."""
        if self.stamp is None:
            twin = copy.copy(self)
            twin._closed = False
            return twin
        twin = ByteInput(self.stamp.path)
        if twin.stamp != self.stamp:
            twin.close()
            raise InputError(f"{self.name}: has changed since it was opened")
        twin.name = self.name
        return twin

    def in_memory(self, most: int) -> "ByteInput":
        """All of a pipe, in its place."""
        whole = ByteInput(self.read_fully(0, most + 1))
        whole.name = self.name
        self.close()
        if (whole.size or 0) > most:
            raise UnsupportedError(f"{self.name}: is larger than the limit of {most >> 20} MiB for a pipe")
        return whole

    def has_shrunk(self) -> bool:
        """Whether a read has come short for that reason."""
        return self.shrunk_to is not None and not self.read((self.size or 0) - 1, 1)

    def stop_keeping(self) -> None:
        self._keeping = False

    def close(self) -> None:
        # Without the lock, which a reader that waits on a pipe holds.
        self._closed = True
        if self._finalizer:
            self._file.close()

    def _measure(self, status: os.stat_result | None) -> bool:
        kind = stat.S_IFMT(status.st_mode) if status else None
        if kind in (stat.S_IFCHR, stat.S_IFIFO):  # Windows calls even a pipe seekable
            return False
        if status and kind == stat.S_IFREG and self._finalizer:
            self.size = status.st_size
            return True
        with contextlib.suppress(OSError, ValueError, AttributeError, EOFError):
            if not hasattr(self._file, "seekable") or self._file.seekable():
                self._base = self._file.tell()
                self._file.seek(0, os.SEEK_END)
                self.size = max(self._file.tell() - self._base, 0)
        return self.size is not None

    def _status(self) -> os.stat_result | None:
        """None unless the system's file is read as it is."""
        raw = self._file.raw if type(self._file) in (io.BufferedReader, io.BufferedRandom) else self._file
        with contextlib.suppress(OSError, ValueError):  # reading will tell
            return os.fstat(raw.fileno()) if type(raw) is io.FileIO else None
        return None

    def _check_original(self) -> None:
        if self._original and self._original.is_overwritten(self._file.fileno()):
            raise InputError(f"{self.name}: has changed since it was opened")

    def _read_file(self, offset: int, count: int) -> bytes:
        for start, piece in self._pieces:
            if start <= offset < start + len(piece):
                return piece[offset - start : offset - start + count]
        self._file.seek(self._base + offset)
        if not self._keeping:
            return self._checked(self._file.read(count))
        piece = self._checked(self._file.read(min(max(count, _LEAST_PIECE), (self.size or 0) - offset)))
        self._pieces = [(offset, piece), *self._pieces[: MOST_PIECES - 1]]
        return piece[:count]

    def _read_pipe(self, offset: int, count: int) -> bytes:
        while offset >= self._kept_from + len(self._kept) and not self._pipe_ended:
            if not self._keeping:
                self._kept_from += len(self._kept)
                self._kept.clear()
            if self._kept_from + len(self._kept):  # before the first read, the file's buffer may hold data
                self._wait_for_data()
            try:
                chunk = self._file.read1(_CHUNK)
            except (AttributeError, io.UnsupportedOperation):
                chunk = self._file.read(_CHUNK)
            self._kept += self._checked(chunk)
            self._pipe_ended = not chunk
        start = offset - self._kept_from
        return bytes(self._kept[start : start + count])

    def _wait_for_data(self) -> None:
        """A thread that blocks in a read holds the file's lock, which stops its `close`, and an exit."""
        raw = self._file.raw if type(self._file) is io.BufferedReader else self._file
        if type(raw) is io.FileIO and hasattr(select, "poll"):
            pipe = select.poll()
            pipe.register(raw, select.POLLIN)
            while not pipe.poll(_PATIENCE_MILLISECONDS):
                self.check_open()
            self.check_open()

    def _checked(self, chunk: Any) -> bytes:
        if chunk is None or isinstance(chunk, str):
            raise InputError(f"{self.name}: the file must be binary and blocking")
        return bytes(chunk)

    def _failure(self, error: Exception) -> InputError:
        if isinstance(error, FileNotFoundError):
            return InputError(f"{self.name}: no such file")
        if isinstance(error, IsADirectoryError):
            return InputError(f"{self.name}: is a directory")
        own: Any = type(error)
        kind = _input_error_and(own)
        failure = kind.__new__(kind)
        failure.args = (f"{self.name}: cannot be read: {getattr(error, 'strerror', None) or error}",)
        vars(failure).update(vars(error))
        return failure


@functools.cache
def _input_error_and(kind: type[Exception]) -> type[InputError]:
    """What a file raises must reach a caller who catches it by its own class, and one who catches ours."""
    members = {"__str__": Exception.__str__, "__reduce__": lambda self: (InputError, self.args)}
    return type(InputError.__name__, (kind, InputError), members | {"__module__": InputError.__module__})
