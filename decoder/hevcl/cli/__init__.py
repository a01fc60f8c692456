"""The `hevcl` command. Each subcommand is a module, which imports what is heavy only when it runs."""

import atexit
import contextlib
import gc
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, NoReturn

import typer

from hevcl.cli import (
    bandwidth,
    calibrate,
    check,
    compare,
    compile,
    decode,
    devices,
    info,
    inspect,
    kernels,
    predict,
    profile,
    report,
)
from hevcl.cli.interrupt import EXIT_INTERRUPTED, watch_for_ctrl_c
from hevcl.cli.standard_streams import stand_in_for_closed_streams
from hevcl.errors import BuildError, DecodeWarning, Error, UsageError
from hevcl.version import VERSION

_YOUNG_OBJECTS = 50_000  # between two collections; importing makes many, and none is garbage
COMMANDS: list[Callable[..., None]] = [
    decode.decode,
    info.info,
    inspect.inspect,
    predict.predict,
    calibrate.calibrate,
    profile.profile,
    compare.compare,
    report.report,
    devices.devices,
    check.check,
    bandwidth.bandwidth,
    compile.compile_core,
]

app = typer.Typer(
    help="Decode HEVC bit-exactly with OpenCL, and see where the time goes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command(command.__module__.rpartition(".")[2])(command)
_kernels = typer.Typer(help="Try your own kernels.", no_args_is_help=True, rich_markup_mode=None)
for action in (kernels.export, kernels.check, kernels.time):
    _kernels.command()(action)
app.add_typer(_kernels, name="kernels")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"hevcl {VERSION}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exit with 0 when done, 1 on failure, 2 on wrong usage, 3 if frames are damaged, 130 on Ctrl-C."""
    if arguments is None:  # the process is ours
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that spin for a while
        gc.set_threshold(_YOUNG_OBJECTS)
        atexit.register(gc.freeze)  # or the exit searches all modules for cycles
        stand_in_for_closed_streams()
        watch_for_ctrl_c()
    try:
        with _messages_on_stderr():
            try:
                app(arguments, prog_name="hevcl")
            finally:
                sys.stdout.flush()  # a failure to write belongs here, not in the interpreter's exit
    except Error as error:
        for line in str(error).splitlines() if isinstance(error, BuildError) else [str(error)]:
            _say(line)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except MemoryError:
        _say("out of memory")
        sys.exit(1)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # the reader has simply seen enough
            _say(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit flushes again
        sys.exit(1)
    sys.exit(0)


def _say(message: str) -> None:
    line = "".join(char if char.isprintable() else repr(char)[1:-1] for char in message)
    # Looked up each time, because a progress bar swaps the stream to keep messages above itself.
    print(f"hevcl: {line}", file=sys.stderr, flush=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


@contextlib.contextmanager
def _messages_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("hevcl"), _Handler()
    level, show_others = logger.level, warnings.showwarning
    said: set[str] = set()

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, DecodeWarning):
            show_others(message, category, *place, **more)
        elif str(message) not in said:  # a profile decodes the same stream many times
            said.add(str(message))
            _say(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", DecodeWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)
