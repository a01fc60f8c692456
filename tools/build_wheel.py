"""Build a wheel that carries the compiled core for this platform, so that its first run compiles nothing."""

import argparse
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from hevcl.api.whole_core import every_entry
from hevcl.native import building, store, target

ROOT = Path(__file__).resolve().parent.parent
_SOURCES = "decoder", "cl", "streams", "setup.cfg", "pyproject.toml", "README.md", "LICENSE"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--into", type=Path, default=ROOT / "dist")
    arguments = parser.parse_args()
    names, level = every_entry(), target.cpu_level()
    print(f"Compiling {len(names)} parts for {level}, unless the cache has them ...", flush=True)
    building.build(names, level)
    with tempfile.TemporaryDirectory() as folder:
        leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
        for source in (ROOT / name for name in _SOURCES):
            if source.is_dir():
                shutil.copytree(source, Path(folder, source.name), ignore=leftovers)
            else:
                shutil.copy(source, folder)
        carried = Path(folder, store.CARRIED.relative_to(ROOT), store.folder_name(level))
        carried.mkdir(parents=True)
        for name in names:
            shutil.copy(building.folder_for(level) / store.file_name(name), carried)
        tag = f"--config-settings=--build-option=--plat-name={sysconfig.get_platform()}"
        command = (
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "--quiet",
            "--no-deps",
            tag,
            "--wheel-dir",
            arguments.into,
        )
        subprocess.run([*command, folder], check=True)
    print(*arguments.into.glob("hevcl-*.whl"), sep="\n")


if __name__ == "__main__":
    main()
