"""Every error and warning that hevcl raises."""


class Error(Exception):
    """The base of all hevcl errors. Its text is one line that names the cause."""


class UsageError(Error, ValueError):
    """An option has a value that means nothing, or options contradict each other."""


class InputError(Error):
    """The input cannot be read, or holds no HEVC."""


class NotSeekableError(InputError, TypeError):
    """A pipe was asked for its length, or for a frame by index. As a TypeError, `list` ignores it."""


class UnsupportedError(Error):
    """The stream uses a tool that hevcl does not decode, or passes a stated limit."""


class BitstreamError(Error):
    """The stream breaks the standard. `offset` is the byte where the NAL unit starts, if known."""

    def __init__(self, cause: str, offset: int | None = None) -> None:
        super().__init__(cause if offset is None else f"{cause} (at byte {offset})")
        self.cause = cause
        self.offset = offset


class DeviceError(Error):
    """An OpenCL device is missing, lacks a feature, or failed."""


class BuildError(DeviceError):
    """Kernels do not compile. Unlike any other, its text has further lines: one for each further error."""


class OutputError(Error):
    """A result cannot be written."""


class FrameIndexError(Error, IndexError):
    """The video has no such frame."""


class DecodeWarning(UserWarning):
    """Decoding goes on, but not as asked: a fallback, or damage in the stream."""


def no_such(kind: str, index: int, count: int) -> str:
    """For a message about one of several things that count from 0."""
    short = kind.split()[-1]
    return f"has no {kind} {index}, only {f'{short}s 0 to {count - 1}' if count > 1 else f'{short} 0'}"
