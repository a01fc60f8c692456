"""What the checks against damaged streams cost, by comparison with a copy of hevcl that has none.

The two versions take turns, which cancels a machine's drift. The checks are in the headers and in
entropy decoding, so those are also timed alone: picture by picture, on one core. That is more exact,
and the most that a whole decode can lose. Give it undamaged streams only: the copy trusts its input.
"""

import argparse
import ast
import contextlib
import importlib
import os
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hevcl
from hevcl.native.memory import page_aligned
from paired import summary

_COPY = "hevcl_unchecked"
_CHECKED_FILES = "bitstream/*.py", "entropy/*.py", "pipeline/sequencer.py", "intrinsics.py", "jit.py"


class _WithoutChecks(ast.NodeTransformer):
    def visit_If(self, node: ast.If) -> Any:
        self.generic_visit(node)
        if node.orelse or not isinstance(node.body[0], ast.Raise):
            return node
        reads_bits = any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node.test))
        return ast.Expr(node.test) if reads_bits else ast.Pass()

    def visit_With(self, node: ast.With) -> Any:
        """The bounds check of `array_at`."""
        return ast.Pass() if "return_user_exc" in ast.unparse(node) else self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> Any:
        return ast.keyword(node.arg, ast.Constant(False)) if node.arg == "boundscheck" else node


def write_copy(folder: Path, keeps_checks: bool) -> None:
    package = shutil.copytree(Path(hevcl.__file__).parent, folder / _COPY)
    for path in package.rglob("*.py"):
        path.write_text(path.read_text().replace("from hevcl", f"from {_COPY}"))
    for pattern in () if keeps_checks else _CHECKED_FILES:
        for path in package.glob(pattern):
            path.write_text(ast.unparse(_WithoutChecks().visit(ast.parse(path.read_text()))))
    # Numba knows the first of two equal dtypes by identity, and compares the other's fields in each call.
    # That would cost the version that ran second some 7% of its submitting thread's time.
    with (package / "entropy/board.py").open("a") as board:
        board.write("\nfrom hevcl.engine.board import BOARD\n")


def parse_times(package: str, path: Path, passes: int) -> Iterator[tuple[int, bytes]]:
    """Each picture's nanoseconds and coefficients, as it is parsed for a GPU."""
    modules = "bitstream.source", "pipeline.sequencer", "entropy.parameters", "entropy.workers"
    sources, sequencing, parameters, parsing = (importlib.import_module(f"{package}.{m}") for m in modules)
    with sources.open_source(path) as source:
        units = list(source.units())
    sequencer, nanoseconds = sequencing.Sequencer(), 0
    with contextlib.closing(parsing.Workers(1, page_aligned, sorts_intra=True)) as workers:
        for unit in [*units, None] * passes:
            start = time.perf_counter_ns()
            sequencer.push(unit) if unit else sequencer.end_stream()
            nanoseconds += time.perf_counter_ns() - start
            sequencer.due.clear()
            while sequencer.coded:
                picture = sequencer.coded.popleft()
                coding = parameters.coding_for(picture.header.sps, picture.header.pps)
                collocated = picture.collocated.jobs[0] if picture.collocated else None
                job = workers.submit(picture.segments, coding, picture.references, collocated, 0, False)
                workers.wait(job)
                workers.collect(job)
                picture.jobs, times = [job], job.outcome
                picture.slots, picture.collocated, picture.previous = (), None, None
                nanoseconds += times.parse_end - times.parse_start + times.motion_end - times.motion_start
                yield nanoseconds, job.plan.section("coefficients").tobytes()
                nanoseconds = 0


def parsing_losses(path: Path, passes: int) -> list[float]:
    """For each pass over the stream, the share of its time that the copy saves."""
    pairs = []
    both = zip(parse_times("hevcl", path, passes + 1), parse_times(_COPY, path, passes + 1), strict=True)
    for (shipped_ns, coefficients), (copy_ns, copy_coefficients) in both:
        if coefficients != copy_coefficients:
            raise SystemExit(f"{path.name}: the copy reads other coefficients")
        pairs.append((shipped_ns, copy_ns))
    pictures = len(pairs) // (passes + 1)
    totals = [map(sum, zip(*pairs[n * pictures :][:pictures], strict=True)) for n in range(1, passes + 1)]
    return [1 - copy_ns / shipped_ns for shipped_ns, copy_ns in totals]


def decoding_losses(path: Path, passes: int, repeat: int) -> list[float]:
    """The same for whole decodes with default options, of the stream `repeat` times over."""
    data, shares = path.read_bytes() * repeat, []
    for turn in range(passes + 1):
        seconds = {}
        for package in ("hevcl", _COPY) if turn % 2 else (_COPY, "hevcl"):
            start = time.perf_counter()
            with importlib.import_module(f"{package}.pipeline.video").open(data) as video:
                deque(video, maxlen=0)
            seconds[package] = time.perf_counter() - start
        shares.append(1 - seconds[_COPY] / seconds["hevcl"])
    return shares[1:]


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    yield
    os.sched_setaffinity(0, cores)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="Annex B streams")
    parser.add_argument("--passes", type=int, default=20, help="after one to warm up")
    parser.add_argument("--repeat", type=int, default=1, help="raise it where a decode takes under a second")
    parser.add_argument("--control", action="store_true", help="keep the checks, to see the method's error")
    parser.add_argument("--only", choices=("parsing", "decoding"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_copy(Path(folder), arguments.control)
        sys.path.insert(0, folder)
        for path in arguments.files:
            if arguments.only != "decoding":
                with one_core():
                    losses = parsing_losses(path, arguments.passes)
                print(f"{path.name}: parsing loses {summary(losses)}", flush=True)
            if arguments.only != "parsing":
                losses = decoding_losses(path, arguments.passes, arguments.repeat)
                print(f"{path.name}: decoding loses {summary(losses)}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
