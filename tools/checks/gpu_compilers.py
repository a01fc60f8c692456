"""Compiles the decoding kernels for Intel's and AMD's integrated GPUs, which need not be present."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from hevcl.opencl.runtime import BUILD_OPTIONS, program_source
from hevcl.plan.layout import SampleFormat
from hevcl.stages.device.program import BUNDLE_FILES, bundle_prelude
from hevcl.stages.device.tuning import ANY_GPU_TUNING
from tools.checks.installations import debian, launcher

FORMATS = {"8-bit 4:2:0": SampleFormat(1, 8, 8, False), "10-bit 4:2:0": SampleFormat(1, 10, 10, False)}


class Usage(NamedTuple):
    kernel: str
    lanes: int  # work-items in one hardware thread
    registers: int
    spilled_bytes: int  # of scratch memory: for a thread on Intel, for a work-item on AMD


def _number(pattern: str, text: str) -> int:
    return int(re.findall(pattern, text)[0])


def intel(target: str, source: Path) -> Iterator[Usage]:
    root = debian("intel-compiler", "bookworm", "intel-opencl-icd")
    command = *launcher(root, root / "usr/bin/ocloc"), "compile", "-file", str(source), "-device", target
    dumps = {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": str(source.parent)}
    options = "-options", " ".join(BUILD_OPTIONS)
    subprocess.run(
        [*command, *options], env=os.environ | dumps, cwd=source.parent, check=True, stdout=subprocess.DEVNULL
    )
    for path in source.parent.glob("*_simd*.asm"):
        text = path.read_text()
        code = re.sub(r"//.*", "", text)
        yield Usage(
            kernel=re.findall(r"//\.kernel (\w+)", text)[0],
            lanes=_number(r"_simd(\d+)", path.name),
            registers=len(set(re.findall(r"\br(\d+)", code))),
            spilled_bytes=sum(map(int, re.findall(r"//\.spill size (\d+)", text))),
        )


def amd(target: str, source: Path) -> Iterator[Usage]:
    root = debian("amd-compiler", "bookworm", "clang-19", "rocm-device-libs")
    clang, library = root / "usr/lib/llvm-19", next(root.glob("usr/lib/*/amdgcn/bitcode"))
    command = *launcher(root, clang / "bin/clang"), "-no-canonical-prefixes", "-x", "cl", *BUILD_OPTIONS
    options = "-O3", "--target=amdgcn-amd-amdhsa", f"-mcpu={target}", f"--rocm-device-lib-path={library}"
    output = "-fintegrated-cc1", "-mcode-object-version=4", "-S", "-o", "-"
    done = subprocess.run(
        [*command, *options, *output, source], check=True, stdout=subprocess.PIPE, text=True
    )
    for entry in done.stdout.split(".group_segment_fixed_size:")[1:]:
        yield Usage(
            kernel=re.findall(r"\n    \.name: +(\w+)", entry)[0],
            lanes=_number(r"\.wavefront_size: +(\d+)", entry),
            registers=_number(r"\.vgpr_count: +(\d+)", entry),
            spilled_bytes=_number(r"\.private_segment_fixed_size: +(\d+)", entry),
        )


def usages(
    compiler: Callable[[str, Path], Iterator[Usage]], target: str, sample_format: SampleFormat
) -> list[Usage]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernels.cl")
        source.write_text(program_source(BUNDLE_FILES, bundle_prelude(sample_format, ANY_GPU_TUNING)))
        return sorted(compiler(target, source))
