"""The files that programs are built from."""

from importlib import resources
from typing import NamedTuple


class SourceFile(NamedTuple):
    name: str
    text: str


def shipped(name: str) -> SourceFile:
    return SourceFile(name, (resources.files("hevcl.kernels") / name).read_text("utf-8"))
