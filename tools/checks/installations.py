"""Installs OpenCL drivers, compilers and old dependencies under build/drivers, and nowhere else.

This needs x86-64 Linux, `micromamba` for conda-forge's packages and `mmdebstrap` for Debian's.
"""

import configparser
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build" / "drivers"
CONDA = "micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"
_LIBRARIES = Path("usr/lib/x86_64-linux-gnu")


class NotInstalled(Exception):
    pass


@dataclass(frozen=True)
class Setting:
    """How to run Python so that it finds a driver, and the `--device` value for that."""

    device: str
    python: tuple[str, ...] = (sys.executable,)
    environment: dict[str, str] = field(default_factory=dict)
    folder: Path = ROOT


def run(*command: str | Path) -> None:
    try:
        subprocess.run(command, check=True, capture_output=True, text=True)
    except FileNotFoundError:
        raise NotInstalled(f"{command[0]} is not on the PATH") from None
    except subprocess.CalledProcessError as error:
        raise NotInstalled(f"{command[0]} failed: {error.stderr.strip()[-400:]}") from None


def installed(name: str, spec: object, install: Callable[[Path], None]) -> Path:
    """Install anew unless the folder was finished from the same spec."""
    folder = FOLDER / name
    stamp = folder / "spec"
    if not stamp.exists() or stamp.read_text() != repr(spec):
        print(f"installing {name} ...", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        FOLDER.mkdir(parents=True, exist_ok=True)
        install(folder)
        stamp.write_text(repr(spec))
    return folder


def _conda(name: str, package: str) -> Path:
    return installed(name, package, lambda folder: run(*CONDA, "--prefix", folder, package))


def debian(name: str, release: str, *packages: str) -> Path:
    """These packages and all that they need, only unpacked."""
    options = "--quiet", "--variant=extract", f"--include={','.join(packages)}"
    return installed(name, (release, packages), lambda folder: run("mmdebstrap", *options, release, folder))


def launcher(root: Path, program: str | Path) -> tuple[str, ...]:
    """The command that runs a program with an unpacked release's libraries, which may be newer than ours."""
    loader = next(root.glob("**/x86_64-linux-gnu/ld-linux-x86-64.so.2"))
    path = f"{root / _LIBRARIES}:{loader.parent}:{Path('/') / _LIBRARIES}"
    return str(loader), "--library-path", path, str(program)


def bundled_pocl() -> Setting:
    return Setting("PoCL 3")


def pocl_7() -> Setting:
    folder = _conda("pocl-7", "pocl-cpu=7.1")
    return Setting("PoCL 7.1", environment={"OCL_ICD_VENDORS": str(folder / "etc/OpenCL/vendors")})


def intel_cpu() -> Setting:
    folder = _conda("intel-cpu", "intel-opencl-rt")
    environment = {
        "OCL_ICD_VENDORS": str(folder / "etc/OpenCL/vendors"),
        "LD_PRELOAD": str(folder / "lib/libstdc++.so.6"),  # or Debian 12's loader skips it without a word
    }
    return Setting("Intel(R) OpenCL", environment=environment)


def rusticl() -> Setting:
    root = debian("rusticl", "trixie", "mesa-opencl-icd")
    library = (root / _LIBRARIES / "libRusticlOpenCL.so.1").resolve()
    # Its path to libclc is fixed. One of the same length leads there from the working directory.
    if b"/usr/lib/clc/" in (code := library.read_bytes()):
        library.write_bytes(code.replace(b"/usr/lib/clc/", b"usr//lib/clc/"))
    # It looks for clang's headers in ../lib beside the library of clang, and then at a fixed path.
    if not (beside := root / "usr/lib/lib").exists():
        beside.symlink_to(".")
    vendors = root / "etc/OpenCL/vendors"
    (vendors / "mesa.icd").unlink(missing_ok=True)  # Clover, which rusticl replaces
    environment = {"OCL_ICD_VENDORS": str(vendors), "RUSTICL_ENABLE": "llvmpipe"}
    return Setting("llvmpipe", launcher(root, sys.executable), environment, root)


def requirements() -> list[str]:
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    return setup["options"]["install_requires"].strip().splitlines()


def lowest_versions() -> list[str]:
    """Each dependency in setup.cfg, pinned to its lower bound."""
    return [re.sub(r">=([\d.]+)(,<[\d.]+)?", r"==\1", requirement) for requirement in requirements()]


def lowest_dependencies() -> Setting:
    def install(folder: Path) -> None:
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/pip", "install", "--editable", f"{ROOT}[test]", *lowest_versions())

    folder = installed("lowest", lowest_versions(), install)
    return Setting("PoCL 3", (str(folder / "bin/python"),))
