"""Holds each kernel against the reference, on a stream's pictures or on random plans."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from hevcl.container.source import Source
from hevcl.errors import DeviceError
from hevcl.opencl.runtime import Runtime, device_errors
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.reports.tables import Table
from hevcl.stages.device.folder import OwnKernels
from hevcl.stages.device.program import kind_of
from hevcl.stages.device.tuning import TUNINGS
from hevcl.stages.placement import Placement
from hevcl.study.kernels.builds import Build, builds_for, obstacle
from hevcl.study.kernels.case import STEPS, Case, Inputs
from hevcl.study.kernels.mismatches import Mismatch
from hevcl.study.kernels.on_device import Checker
from hevcl.study.kernels.random_cases import random_cases
from hevcl.study.kernels.stagewise import Stagewise, stagewise
from hevcl.study.plans import count_units, parsed_pictures

STAGES_AND_MAPS = ("maps", "transform", "inter", "intra", "deblock", "sao")


class Fault(NamedTuple):
    stage: str
    picture: str
    details: str  # of the picture
    mismatch: Mismatch

    def __str__(self) -> str:
        return f"{self.stage} is wrong in {self.picture} ({self.details}), {self.mismatch}"


@dataclass
class Findings:
    checked: Counter[str] = field(default_factory=Counter)  # pictures, by stage
    faults: dict[str, Fault] = field(default_factory=dict)  # each stage's first, in the order of finding
    builds: dict[Build, str] = field(default_factory=dict)  # what came of each; a stream has none

    def add(self, checker: Checker, case: Case, picture: str, details: str) -> None:
        steps = [step for step in case.steps if STEPS[step].stage not in self.faults]
        if case.planes.start == 0:
            self.checked.update({STEPS[step].stage for step in steps})
        for step in steps:
            if (stage := STEPS[step].stage) not in self.faults and (mismatch := checker.check(case, step)):
                self.faults[stage] = Fault(stage, picture, details, mismatch)

    def tables(self, title: str) -> list[Table]:
        def result(stage: str) -> str:
            if fault := self.faults.get(stage):
                return f"WRONG in {fault.picture}"
            return "exact" if self.checked[stage] else "not used by these pictures"

        rows = [[stage, result(stage), str(self.checked[stage])] for stage in STAGES_AND_MAPS]
        stages = Table(title, ["stage", "result", "pictures"], rows, text_columns=2)
        rows = [[build.shape, build.format_name, outcome] for build, outcome in self.builds.items()]
        builds = Table("Builds, each on random plans", ["shape", "format", "result"], rows, text_columns=3)
        return [builds, stages] if self.builds else [stages]


def check_on_stream(
    source: Source, placement: Placement, frames: int | None, progress: Callable[[], None]
) -> Findings:
    runtime, tuning, findings = placement.runtime, placement.tuning, Findings()
    assert runtime and tuning
    sorts_intra = tuning.has_tickets
    for each in stagewise(parsed_pictures(source, count_units(source, frames), sorts_intra=sorts_intra)):
        checker, coded = (
            Checker(runtime, each.parsed.layout.format, tuning, placement.own_kernels),
            each.parsed.coded,
        )
        findings.add(checker, _case_of(each), f"picture {coded.number}", f"POC {coded.poc}")
        progress()
    return findings


def _case_of(each: Stagewise) -> Case:
    """Each stage starts from what the reference's stage before it leaves."""
    header = each.plan.header
    references = [each.references.get(slot, each.blank) for slot in range(REFERENCE_SLOTS)]
    pictures = each.blank, each.inter, each.with_residuals, each.intra, each.deblock
    middle, end = (rows << header.ctb_log2 for rows in (header.height_in_ctbs // 2, header.height_in_ctbs))
    strips = [(0, middle), (middle, end)] if middle else []
    inputs = Inputs(references, *pictures, ~each.sao, ~each.residuals)
    case = Case(each.parsed.layout, each.plan, each.planes, inputs, strips)
    case.answers |= zip(("inter", "add_inter_residuals", "intra", "deblock"), pictures[1:], strict=True)
    return case


def check_on_random_plans(
    runtime: Runtime,
    own: OwnKernels | None,
    builds: Iterable[Build],
    plans: int | None,
    progress: Callable[[], None],
) -> Findings:
    """Each build gets its first `plans`, or all. Building is slow, so the first with a fault ends it."""
    findings = Findings()
    for build in builds:
        if findings.faults:
            findings.builds[build] = "not tried"
        elif reason := obstacle(runtime, build) or _try_build(findings, runtime, own, build, plans):
            findings.builds[build] = f"NOT CHECKED: {reason}"
        else:
            findings.builds[build] = "has a fault" if findings.faults else "passed"
        progress()
    return findings


def _try_build(
    findings: Findings, runtime: Runtime, own: OwnKernels | None, build: Build, plans: int | None
) -> str | None:
    """Returns why the device cannot run it, unless the kernels are to blame."""
    try:
        _check_build(findings, runtime, own, build, plans)
    except DeviceError as error:
        limit = build.shape != kind_of(runtime) and _error_of_shipped(runtime, build)
        # After a stray access, a GPU may run nothing at all.
        if limit and not _error_of_shipped(runtime, builds_for(runtime, TUNINGS)[0]):
            return f"the shipped kernels fail too: {limit}"
        raise type(error)(f"in shape {build.shape} for {build.format_name}: {error}") from error
    return None


def _error_of_shipped(runtime: Runtime, build: Build) -> str | None:
    try:
        _check_build(Findings(), runtime, None, build, 1)
    except DeviceError as error:
        return str(error).partition("\n")[0]
    return None


def _check_build(
    findings: Findings, runtime: Runtime, own: OwnKernels | None, build: Build, plans: int | None
) -> None:
    with device_errors():
        checker = Checker(runtime, build.format, build.tuning, own)
    for case in random_cases(build.format)[:plans]:
        picture = f"the plan of seed {case.seed}"
        details = f"{case.layout.width}×{case.layout.height}, {build.format_name}, shape {build.shape}"
        try:
            with device_errors():
                findings.add(checker, case, picture, details)
        except DeviceError as error:
            raise DeviceError(f"{error}, with {picture}") from error
