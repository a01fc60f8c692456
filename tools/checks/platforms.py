"""Check hevcl on Windows under Wine, and on 64-bit Arm under qemu, on the host alone.

Each gets conda-forge's Python and the wheels for that platform under build/drivers, and compiles its own
core. That needs x86-64 Linux, micromamba, and Debian's wine and qemu-user. Under qemu it takes a long while.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tools.checks import installations
from tools.checks.installations import ROOT, NotInstalled, Setting

# Between them: tiles, wavefronts, slices, weights, PCM, scaling lists, lossless blocks, RExt and two views.
_VECTORS = """AMP_A_Samsung CONFWIN_A DBLK_E DSLICE_A ENTP_A_QUALCOMM ipcm_A LS_A MERGE_A NUT_A MVCLIP_A
    POC_A RAP_B SAO_A_MediaTek SLIST_C TILES_A WP_A_Toshiba WPP_A_ericsson_MAIN10 Main_422_10_A CCP_8bit
    MVHEVCS_A"""
_BATCH = """
import hashlib, sys, hevcl
with hevcl.open(sys.argv[1], offload="none") as video:
    print(hashlib.md5(video.batch([9, 0, 4], size=(48, 64)).tobytes()).hexdigest(), "numba" in sys.modules)
"""


def _environment(name: str, platform: str, packages: list[str], tags: list[str], extra: list[str]) -> Path:
    """With a fresh copy of this checkout's hevcl in its folder `site`."""
    wanted = [each for each in installations.requirements() if ";" not in each] + extra

    def install(folder: Path) -> None:
        installations.run(*installations.CONDA, "--platform", platform, "--prefix", folder, *packages)
        options = [f"--platform={tag}" for tag in tags] + ["--python-version=3.11", "--only-binary=:all:"]
        installations.run(
            sys.executable, "-m", "pip", "install", "--target", folder / "site", *options, *wanted
        )

    folder = installations.installed(name, (packages, wanted), install)
    shutil.rmtree(package := folder / "site/hevcl", ignore_errors=True)
    for source, target in ("decoder/hevcl", ""), ("cl", "kernels"), ("streams", "samples"):
        shutil.copytree(ROOT / source, package / target, ignore=shutil.ignore_patterns("__pycache__"))
    return folder


def wine() -> Setting:
    """Python 3.12 does not start under Wine 8, and NumPy needs Microsoft's own C library."""
    folder = _environment("windows", "win-64", ["python=3.11"], ["win_amd64"], ["colorama"])
    environment = {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDLLOVERRIDES": "ucrtbase=n,b",
        "WINEDEBUG": "-all",
        "PYTHONPATH": f"Z:{folder / 'site'}",
    }
    return Setting("auto", ("wine", str(folder / "python.exe")), environment)


def qemu() -> Setting:
    tags = [f"manylinux_2_{minor}_aarch64" for minor in range(17, 29)] + ["manylinux2014_aarch64"]
    folder = _environment("arm", "linux-aarch64", ["python=3.11", "sysroot_linux-aarch64=2.28"], tags, [])
    # This script is also `sys.executable`, as the system cannot start an Arm program by itself.
    script, libraries = folder / "bin/emulated-python", folder / "aarch64-conda-linux-gnu/sysroot"
    emulator = f'qemu-aarch64 -cpu neoverse-n1 -L "{libraries}" -0 "$0"'
    script.write_text(f'#!/bin/sh\nexec {emulator} "{folder}/bin/python3.11" "$@"\n')
    script.chmod(0o755)
    environment = {"PYTHONPATH": str(folder / "site"), "HEVCL_CACHE_DIR": str(folder / "cache")}
    return Setting("auto", (str(script),), environment)


def _output(setting: Setting, *arguments: str | Path, given: bytes = b"") -> bytes:
    command, environment = [*setting.python, *arguments], os.environ | setting.environment
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(command, env=environment, cwd=ROOT, input=given, capture_output=True)
    if done.returncode:
        raise RuntimeError(
            f"status {done.returncode}: {(done.stdout + done.stderr).decode(errors='replace')[-2000:]}"
        )
    return done.stdout


def checks(setting: Setting, vectors: Path | None) -> dict[str, Callable[[], bool]]:
    def as_here(
        *arguments: str, given: bytes = b"", read: Callable[[bytes], object] = bytes
    ) -> Callable[[], bool]:
        sides = setting, Setting("auto")
        return lambda: (
            read(_output(sides[0], *arguments, given=given))
            == read(_output(sides[1], *arguments, given=given))
        )

    def exact(manifest: Path, *options: str) -> Callable[[], bool]:
        def run() -> bool:
            said = _output(setting, "tools/checks/conformance.py", manifest, "--offload", "none", *options)
            print(said.decode().strip())
            return b"FAILED" not in said

        return run

    command, piped = ("-m", "hevcl"), (ROOT / "streams/clip.ts").read_bytes()
    found = {
        "decode to an md5": as_here(*command, "decode", "streams/clip.mp4", "--md5", read=bytes.split),
        "decode between pipes": as_here(*command, "decode", "-", "-o", "-", "--format", "y4m", given=piped),
        "info": as_here(*command, "info", "streams/clip.mkv", "--json", read=json.loads),
        "batch": as_here("-c", _BATCH, "streams/clip.mp4", read=bytes.split),
        "the samples": exact(Path("streams/manifest.json")),
    }
    if vectors:
        found["the vectors"] = exact(
            Path(os.path.relpath(vectors, ROOT)), "--match", "|".join(f"/{name}" for name in _VECTORS.split())
        )
    return found


def main() -> int:
    settings = {"wine": wine, "qemu": qemu}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=settings, default=list(settings))
    parser.add_argument("--vectors", type=Path, help="a manifest, of which some conformance streams are run")
    arguments, failed = parser.parse_args(), False
    for name in arguments.only:
        try:
            setting = settings[name]()
        except NotInstalled as error:
            sys.exit(f"{name} could not be set up: {error}")
        for what, check in checks(setting, arguments.vectors).items():
            start = time.monotonic()
            try:
                outcome = "passed" if check() else "FAILED"
            except (RuntimeError, OSError) as error:
                outcome = f"FAILED with {error}"
            failed |= outcome != "passed"
            print(f"{name}, {what}: {outcome} ({time.monotonic() - start:.0f} s)", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
