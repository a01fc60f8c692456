"""Plant single faults in the kernels, and see that `hevcl kernels check` with no stream catches them.

It fails on a survivor that harmless_faults.toml does not explain. It needs POSIX and a CPU device.
"""

import argparse
import multiprocessing
import os
import re
import resource
import signal
import tempfile
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hevcl.errors import BuildError, DeviceError
from hevcl.opencl.runtime import Runtime, device_errors, runtime_for
from hevcl.opencl.selection import choose_device
from hevcl.opencl.sources import SourceFile, shipped
from hevcl.plan.layout import SampleFormat
from hevcl.stages.device.folder import OwnKernels
from hevcl.stages.device.prelude import FILES, decoding_prelude
from hevcl.stages.device.tuning import TUNINGS
from hevcl.study.kernels.builds import Build, builds_for
from hevcl.study.kernels.on_device import Checker
from hevcl.study.kernels.random_cases import RandomCase, random_cases
from tools.checks.kernel_faults import Fault, faults_of

HARMLESS = Path(__file__).with_name("harmless_faults.toml")
# To save time, a fault gets only the steps that use its file.
STEPS_OF_FILES = {
    "transform.cl": ("transform", "fused_transform", "add_inter_residuals"),
    "inter.cl": ("inter",),
    "screen.cl": ("screen_residuals", "keep_halves", "intra"),
    "intra.cl": ("intra",),
    "maps.cl": ("draw_maps", "deblock"),
    "deblock.cl": ("deblock",),
    "sao.cl": ("sao",),
    "common.cl": ("sao", "draw_maps", "transform", "fused_transform", "deblock", "intra", "inter"),
}
SURVIVED, NO_BUILD = "survived", "does not compile"
_CPU_SECONDS, _SECONDS = 15, 300  # for one kernel on one plan; the latter is for a hang that sleeps
_ENDINGS: dict[int, str] = {signal.SIGPROF: "hung", signal.SIGALRM: "hung"}

Cases = dict[SampleFormat, list[RandomCase]]
Lines = set[tuple[str, int]]


def _runtime() -> Runtime:
    device = choose_device("cpu")
    assert device
    return runtime_for(device)


def compiled_lines(runtime: Runtime, build: Build) -> Lines:
    """Those that the preprocessor keeps. A named kernel stands for each stretch between conditions."""
    stretches: list[Lines] = []
    directives = []
    for name, text in map(shipped, FILES):
        lines = text.split("\n")
        for number, line in enumerate(lines):
            is_conditional = re.match(r"#(if|else|elif|endif)", line)
            if is_conditional or re.match(r"#(undef|define \w+ [^\\]*$)", line):
                directives.append(line)
            if is_conditional or number == 0:
                directives.append(f"kernel void stretch_{len(stretches)}(global int *unused) {{}}")
                stretches.append(set())
            stretches[-1].add((name, number))
    skeleton = SourceFile("skeleton", "\n".join(directives))
    kept = runtime.program((skeleton,), decoding_prelude(build.format, build.tuning)).kernel_names
    return set().union(*(stretches[int(number)] for number in re.findall(r"\d+", kept)))


def _lines_by_build() -> dict[Build, Lines]:
    return {build: compiled_lines(_runtime(), build) for build in builds_for(_runtime(), TUNINGS)}


def _attempt(fault: Fault | None, builds: list[Build], cases: Cases) -> str:
    """The first mismatch ends it."""
    files = tuple(fault.planted_in(each) if fault else each for each in map(shipped, FILES))
    runtime, own = _runtime(), OwnKernels("planted", files, TUNINGS)
    try:
        with device_errors():
            for build in builds:
                checker = Checker(runtime, build.format, build.tuning, own)
                for case in cases[build.format]:
                    for step in case.steps:
                        if not fault or step in STEPS_OF_FILES[fault.file]:
                            signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
                            signal.alarm(_SECONDS)
                            if checker.check(case, step):
                                return f"wrong samples in shape {build.shape}"
    except BuildError:
        return NO_BUILD
    except DeviceError:
        return "the device failed"
    return SURVIVED


def _in_a_process(work: Callable[[], Any]) -> Any:
    """Its result, or how it died. This process never starts OpenCL, so it can fork with the plans ready."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run(cache: str) -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.environ["POCL_CACHE_DIR"] = cache
        sender.send(work())

    with tempfile.TemporaryDirectory(prefix="hevcl-faults-") as cache, receiver:
        child = context.Process(target=run, args=(cache,))
        child.start()
        sender.close()
        try:
            result = receiver.recv()
        except EOFError:
            child.join()
            if (code := child.exitcode or 0) >= 0:
                raise SystemExit("a trial ended in an error of Python's, which is no catch") from None
            return _ENDINGS.get(-code, "crashed")
        child.kill()  # a fault may have spoilt what an exit needs
        child.join()
        return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="only the faults whose printed line has this pattern")
    parser.add_argument("--list", action="store_true", help="print the faults, and try none")
    parser.add_argument("--optimise", action="store_true", help="build as the command does, which is slower")
    options = parser.parse_args()
    if not options.optimise:
        os.environ["PYOPENCL_BUILD_OPTIONS"] = "-cl-opt-disable"

    def label(fault: Fault) -> str:
        return f"{fault.rule} in line {fault.line + 1} of {fault.name}"

    every = [fault for name in STEPS_OF_FILES for fault in faults_of(shipped(name))]
    faults = [fault for fault in every if re.search(options.match, label(fault))]
    if options.list:
        print(*map(label, faults), sep="\n")
        return 0

    lines_by_build = _in_a_process(_lines_by_build)
    cases = {each: random_cases(each) for each in {build.format for build in lines_by_build}}
    for case in (case for each in cases.values() for case in each):
        for step in case.steps[1:]:
            case.expected(step)
    if (outcome := _in_a_process(partial(_attempt, None, list(lines_by_build), cases))) != SURVIVED:
        raise SystemExit(f"with no fault planted: {outcome}")

    groups = tomllib.loads(HARMLESS.read_text("utf-8"))
    harmless = {name: kind for kind, reasons in groups.items() for each in reasons for name in each["faults"]}
    outcomes, unexplained = defaultdict[str, Counter[str]](Counter), 0
    for fault in faults:
        builds = [build for build, lines in lines_by_build.items() if (fault.file, fault.line) in lines]
        outcome = _in_a_process(partial(_attempt, fault, builds, cases))
        if outcome == SURVIVED:
            outcome += f", {harmless.get(fault.name, 'UNEXPLAINED')}"
            unexplained += fault.name not in harmless
        outcomes[outcome][fault.file] += 1
        print(f"{outcome}: {label(fault)}", flush=True)
    print(f"\n{len(faults)} faults")
    for outcome, files in sorted(outcomes.items()):
        print(
            f"{files.total():4} {outcome}:", ", ".join(f"{count} in {name}" for name, count in files.items())
        )
    return int(unexplained > 0)


if __name__ == "__main__":
    raise SystemExit(main())
