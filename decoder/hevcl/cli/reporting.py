"""What the commands that measure have in common."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from hevcl.cli.options import standard_input

STUDY_SAMPLE = "1080p.hevc"


@contextlib.contextmanager
def rereadable(source: str | None, sample: str = "demo.hevc") -> Iterator[str]:
    """A file that can be decoded many times: a bundled sample for None, and a copy of a pipe."""
    if source is None:
        with resources.as_file(resources.files("hevcl.samples") / sample) as path:
            yield str(path)
    elif source == "-" or Path(source).is_fifo():
        with tempfile.TemporaryDirectory(prefix="hevcl-") as folder:
            copy = Path(folder, "stdin" if source == "-" else Path(source).name)
            with contextlib.ExitStack() as stack:
                pipe = standard_input() if source == "-" else stack.enter_context(open(source, "rb"))
                shutil.copyfileobj(pipe, stack.enter_context(copy.open("wb")))
            yield str(copy)
    else:
        yield source


def report_console(*paths: str | None) -> Console:
    """Tables go to standard output, unless a report does."""
    console = Console(stderr="-" in paths, highlight=False)
    if hasattr(console.file, "reconfigure"):
        console.file.reconfigure(errors="replace")  # not every locale has ±, or a file name's letters
    return console


def progress_bar() -> Progress:
    """Drawn only on a terminal, and only when told to: a drawing thread would disturb the timing."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(
        *columns, console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    )
