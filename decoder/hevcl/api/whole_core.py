"""Every entry point of the compiled core that decoding can need, to compile them ahead of time."""

import importlib
import itertools
import pkgutil
from pathlib import Path

from hevcl.errors import OutputError
from hevcl.native import building, store, target
from hevcl.native.marks import Entry
from hevcl.native.store import EntryName
from hevcl.plan.layout import SampleFormat
from hevcl.stages import order
from hevcl.stages.host import entries, render

_PACKAGES = "container", "syntax", "sequence", "entropy", "opencl", "stages", "engine"
# Types widen above 8 and 12 bits; the chroma format is no part of a variant.
_FORMATS = [
    SampleFormat(1, depth, depth, is_extended, has_screen_content)
    for has_screen_content, is_extended, depth in itertools.product((False, True), (False, True), (8, 12, 16))
]


def every_entry() -> list[EntryName]:
    found = [entry for package in _PACKAGES for entry in _marked_in(f"hevcl.{package}")]
    for sample_format in _FORMATS:
        for offload in (), ("inter",):
            steps = order.steps_for(offload, False, sample_format.screen_content)
            found += [entries.entry_for(each, sample_format) for each in steps["operation"].tolist()]
    return list(dict.fromkeys([*building.USUAL, *(entry.name for entry in (*found, *render.variants()))]))


def _marked_in(package: str) -> list[Entry]:
    names = [
        each.name for each in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    ]
    members = [member for name in names for member in vars(importlib.import_module(name)).values()]
    return [member for member in members if isinstance(member, Entry)]


def compile_all() -> tuple[str, Path, int]:
    """Returns the CPU level, the folder, and how many entry points there are."""
    level, names = target.cpu_level(), every_entry()
    if (folder := building.folder_for(level)) != store.cached_folder(level):
        raise OutputError(f"cannot write {store.cached_folder(level)}")
    carried = store.CARRIED / store.folder_name(level)
    missing = [name for name in names if not store.read(carried / store.file_name(name))]
    building.build(missing, level)
    return level, folder if missing else carried, len(names)
