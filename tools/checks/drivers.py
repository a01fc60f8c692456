"""Set up other OpenCL drivers and check hevcl on each, and compile its kernels for integrated GPUs.

All is installed under build/drivers. That needs x86-64 Linux, micromamba and mmdebstrap.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tools.checks import gpu_compilers, installations, strict_driver
from tools.checks.installations import ROOT, NotInstalled, Setting

SAMPLES = ROOT / "streams" / "manifest.json"
SPLITS = "--offload", "all", "transform,deblock"
# A loader that rejects the layer says nothing.
_IS_STRICT = """
from hevcl.opencl import probe, runtime, selection
assert probe.probe(runtime.runtime_for(selection.choose_device("cpu")), "mapped") == "hidden copy"
"""


def _python(setting: Setting, *arguments: str | Path) -> bool:
    environment = os.environ | setting.environment | {"HEVCL_TEST_DEVICE": setting.device}
    return subprocess.run([*setting.python, *arguments], env=environment, cwd=setting.folder).returncode == 0


def _conformance(setting: Setting, manifest: Path, *options: str) -> bool:
    return _python(
        setting, ROOT / "tools/checks/conformance.py", manifest, "--device", setting.device, *options
    )


def _pytest(setting: Setting, *options: str) -> bool:
    return _python(setting, "-m", "pytest", "--quiet", *options)


def _exact(setting: Setting, vectors: Path | None, *options: str) -> bool:
    """The samples in every mode that the driver has, and then the vectors."""
    passed = _conformance(setting, SAMPLES, *SPLITS, "--transfer", "every", *options)
    if vectors:
        passed &= _conformance(
            setting, vectors, "--match", "conformance|scc", "--jobs", "2", *SPLITS, *options
        )
    return passed


def pocl_3(vectors: Path | None) -> bool:
    return _exact(installations.bundled_pocl(), vectors)


def strict(vectors: Path | None) -> bool:
    """In every mode, the vectors too."""
    installations.FOLDER.mkdir(parents=True, exist_ok=True)
    pocl = installations.bundled_pocl()
    setting = replace(pocl, environment=pocl.environment | strict_driver.environment(installations.FOLDER))
    passed = _python(setting, "-c", _IS_STRICT) and _python(
        setting, "-m", "hevcl", "check", "--device", setting.device
    )
    options = "--match", "conformance|scc", "--jobs", "2", "--transfer", "every"
    return passed & (not vectors or _conformance(setting, vectors, *options))


def pocl_7(vectors: Path | None) -> bool:
    setting = installations.pocl_7()
    return _exact(setting, vectors) & _pytest(setting, "tests/stages/test_implicit_barriers.py")


def intel_cpu(vectors: Path | None) -> bool:
    return _exact(installations.intel_cpu(), vectors)


def intel_cpu_in_gpu_shape(vectors: Path | None) -> bool:
    setting = installations.intel_cpu()
    twins = _pytest(setting, "tests/stages/test_kernels.py", "-k", "pass_the_check and gpu")
    return twins & _exact(setting, vectors, "--gpu-shape")


def rusticl(vectors: Path | None) -> bool:
    """Without the vectors: each sample format takes it minutes to build."""
    return _exact(installations.rusticl(), None)


def lowest_dependencies(vectors: Path | None) -> bool:
    return _pytest(installations.lowest_dependencies(), "tests/api/test_samples.py")


def compiles(compiler: Any, targets: tuple[str, ...], may_spill: bool, vectors: Path | None) -> bool:
    passed = True
    for target in targets:
        for name, sample_format in gpu_compilers.FORMATS.items():
            usages = gpu_compilers.usages(compiler, target, sample_format)
            passed &= bool(usages) and (may_spill or not any(usage.spilled_bytes for usage in usages))
            print(f"{target + ', ' + name:24}lanes  registers  spilled bytes")
            for kernel, lanes, registers, spilled_bytes in usages:
                print(f"  {kernel:22}{lanes:5}{registers:11}{spilled_bytes:15}", flush=True)
    return passed


CHECKS: dict[str, Callable[[Path | None], bool]] = {
    "pocl-3": pocl_3,
    "strict": strict,
    "pocl-7": pocl_7,
    "intel-cpu": intel_cpu,
    "intel-cpu-gpu-shape": intel_cpu_in_gpu_shape,
    "rusticl": rusticl,
    "lowest-dependencies": lowest_dependencies,
    "intel-gpu-compiler": partial(compiles, gpu_compilers.intel, ("skl", "tgllp"), True),
    "amd-gpu-compiler": partial(compiles, gpu_compilers.amd, ("gfx90c",), False),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--vectors", type=Path, help="a manifest, whose conformance streams are run too")
    parser.add_argument(
        "--if-installable", action="store_true", help="what cannot be installed is no failure"
    )
    arguments = parser.parse_args()

    results, failed = {}, False
    for name in arguments.only:
        print(f"== {name}", flush=True)
        try:
            passed = CHECKS[name](arguments.vectors and arguments.vectors.resolve())
            results[name] = "passed" if passed else "FAILED"
        except NotInstalled as error:
            passed, results[name] = (
                arguments.if_installable,
                f"NOT RUN, as it could not be installed: {error}",
            )
        except subprocess.CalledProcessError as error:
            passed, results[name] = False, f"FAILED: the compiler ended with status {error.returncode}"
        failed |= not passed
    for name, result in results.items():
        print(f"{name:22}{result}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
