"""tools/checks/plant_faults.py takes too long to run here. This holds what its result rests on."""

import tomllib

from hevcl.opencl.sources import SourceFile, shipped
from hevcl.stages.device.tuning import TUNINGS
from hevcl.study.kernels.builds import builds_for
from tools.checks.kernel_faults import faults_of
from tools.checks.plant_faults import HARMLESS, STEPS_OF_FILES, compiled_lines


def test_the_rules_plant_one_fault_at_a_time():
    source = SourceFile(
        "a.cl", "// a < b\n#if A > 1\nv = clamp((a + 2) >> 2, 0, top) < s->tc_offset + min(b, 9);"
    )
    assert [fault.text for fault in faults_of(source)] == [
        "v = MIN((a + 2) >> 2, top) < s->tc_offset + min(b, 9);",
        "v = MAX((a + 2) >> 2, 0) < s->tc_offset + min(b, 9);",
        "v = clamp((a + 2) >> 2, 0, top) < s->tc_offset + (b);",
        "v = clamp((a) >> 2, 0, top) < s->tc_offset + min(b, 9);",
        "v = clamp((a + 2) >> 2, 0, top) <= s->tc_offset + min(b, 9);",
    ]


def test_each_harmless_fault_can_still_be_planted():
    names = {fault.name for name in STEPS_OF_FILES for fault in faults_of(shipped(name))}
    groups = tomllib.loads(HARMLESS.read_text("utf-8")).values()
    assert {name for reasons in groups for each in reasons for name in each["faults"]} - names == set()


def test_the_checks_builds_compile_every_branch(runtime):
    kept = [compiled_lines(runtime, build) for build in builds_for(runtime, TUNINGS)]
    lines = {
        (name, n): line for name in STEPS_OF_FILES for n, line in enumerate(shipped(name).text.split("\n"))
    }
    assert lines.keys() - kept[0], "one build cannot have both sides of a condition"
    openings = [
        line
        for place, line in lines.items()
        if line.startswith(("#if", "#el")) and not any(place in each for each in kept)
    ]
    assert [line for line in openings if "defined(__" not in line] == []  # those depend on the device
