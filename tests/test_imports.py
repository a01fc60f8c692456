"""Imports point down the list of docs/architecture.md only, and no module imports itself in a circle."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "decoder" / "hevcl"
LAYERS = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)


def imports_of(sources):
    """From each module to those that it imports, also within functions and for type checking."""
    graph = {}
    for module, source in sources.items():
        names = set()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                members = {f"{node.module}.{alias.name}" for alias in node.names}
                names |= {member if member in sources else node.module for member in members}
        graph[module] = names & sources.keys() - {module}
    return graph


def upward(graph):
    def height(module):
        layer = f"{module}.".split(".")[1]
        if layer in ("", "__main__"):
            return -1 if layer else LAYERS.index("cli") + 0.5  # the public names
        return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)

    return [
        (module, other)
        for module, others in graph.items()
        for other in others
        if height(other) < height(module)
    ]


@pytest.fixture(scope="module")
def graph():
    paths = {path.relative_to(PACKAGE.parent).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}
    return imports_of(
        {".".join(parts).removesuffix(".__init__"): path.read_text("utf-8") for parts, path in paths.items()}
    )


def test_every_package_has_its_place():
    assert sorted(LAYERS) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))


def test_imports_point_down(graph):
    assert upward(graph) == []


def test_there_is_no_cycle(graph):
    graphlib.TopologicalSorter(graph).prepare()


def test_no_test_replaces_a_private_name():
    """What a test may replace is a seam, and has a public name."""
    replaced = re.compile(r'setattr\(\s*(?:[\w.()]+, )?"(?:[\w.]+\.)?(_[A-Za-z]\w*)"')
    assert replaced.findall('setattr(a.b, "' + '_c", 1)') == ["_c"]
    found = {path.name: replaced.findall(path.read_text("utf-8")) for path in (ROOT / "tests").rglob("*.py")}
    assert {name: own for name, own in found.items() if own} == {}


def test_planted_faults_are_found():
    graph = imports_of(
        {"hevcl.plan.a": "def f():\n from hevcl.api import b", "hevcl.api.b": "import hevcl.plan.a"}
    )
    assert upward(graph) == [("hevcl.plan.a", "hevcl.api.b")]
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(graph).prepare()
