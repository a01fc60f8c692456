"""Building, keeping and loading the compiled core, tried on tiny modules in processes of their own."""

import ast
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hevcl.api.whole_core import every_entry
from hevcl.native import building, store, target
from hevcl.plan.layout import SampleFormat
from hevcl.stages import order
from hevcl.stages.host.entries import entry_for
from tests.support.clips import SAMPLES, eventually

# A compiler notes each time that it comes to compile `odd`, and stays there while the file `hold` exists.
TINY = """
import os, sys, time
import numpy as np
from hevcl.errors import BitstreamError
from hevcl.native.marks import entry_point, native

if "numba" in sys.modules:
    with open("compilers", "a") as log:
        print(os.getpid(), file=log)
    while os.path.exists("hold"):
        time.sleep(0.01)

TABLE = np.array([10, 20])

@native
def double(number):
    return 2 * number

@entry_point()
def odd(number):
    return double(number) + 1

@entry_point()
def look_up(index):
    if index == 7:
        raise BitstreamError("seven")
    return TABLE[index]

@entry_point(releases_gil=False)
def through_another(index):
    return look_up(index) + 1
"""
CALL = "import tiny, sys; print(tiny.odd(20), 'numba' in sys.modules)"


class Scene:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        (folder / "tiny.py").write_text(TINY)

    def start(self, code=CALL, **variables):
        environment = os.environ | {"HEVCL_CACHE_DIR": str(self.cache)} | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([sys.executable, "-B", "-c", code], cwd=self.folder, env=environment, **pipes)

    def run(self, code=CALL, **variables):
        return self.start(code, **variables).communicate()[0].strip()

    @property
    def compilers(self):
        log = self.folder / "compilers"
        return list(map(int, log.read_text().split())) if log.exists() else []

    @property
    def files(self):
        return sorted(self.cache.rglob("*.o"))

    def start_and_hold(self, code=CALL):
        (self.folder / "hold").touch()
        process = self.start(code)
        assert eventually(lambda: self.compilers)
        return process

    def let_go(self):
        (self.folder / "hold").unlink()


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


def is_running(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return status.strip()[:1] not in ("", "Z")


def test_processes_that_start_together_compile_once_and_never_import_numba(scene):
    processes = [scene.start() for _ in range(4)]
    assert [process.communicate()[0] for process in processes] == ["41 False\n"] * 4
    assert scene.run() == "41 False"
    assert len(scene.compilers) == len(scene.files) == 1


def test_exceptions_pass_through_entry_points_with_their_class_and_text(scene):
    code = """
import tiny
for index in (1, 7, 2):
    try:
        print(tiny.through_another(index))
    except Exception as error:
        print(type(error).__name__, error)
"""
    expected = ["21", "BitstreamError seven", "IndexError index is out of bounds"]
    assert scene.run(code, NUMBA_BOUNDSCHECK="0", NUMBA_DISABLE_JIT="1").splitlines() == expected


def test_a_damaged_file_is_compiled_again_and_an_edit_too(scene):
    assert scene.run() == "41 False"
    (path,) = scene.files
    path.write_bytes(path.read_bytes()[:-1])
    assert (scene.run(), len(scene.compilers)) == ("41 False", 2)
    (scene.folder / "tiny.py").write_text(TINY.replace("2 * number", "3 * number"))
    assert (scene.run(), len(scene.files)) == ("61 False", 2)


def test_any_damage_to_a_file_is_seen(tmp_path):
    stored = store.Stored([store.EntryName("a.b", "c", ("uint8", "True"))], bytes(range(200)))
    store.write(path := tmp_path / "x.key.o", stored)
    whole = path.read_bytes()
    assert store.read(path) == stored
    assert store.read(path.rename(tmp_path / "x.other.o")) is None
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            assert store.read(path) is None


def test_a_killed_compiler_is_replaced(scene):
    process = scene.start_and_hold()
    os.kill(scene.compilers[0], signal.SIGKILL)
    scene.let_go()
    assert process.communicate()[0] == "41 False\n"


def test_a_compiler_ends_with_its_killed_parent_and_another_process_takes_over(scene):
    first = scene.start_and_hold()
    second = scene.start()
    first.kill()
    first.communicate()
    assert eventually(lambda: not is_running(scene.compilers[0]))
    scene.let_go()
    assert second.communicate()[0] == "41 False\n"


def test_a_wait_can_be_interrupted_and_taken_up_again(scene):
    code = """
import os, signal, tiny
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    tiny.odd(1)
except KeyboardInterrupt:
    os.remove("hold")
    print(tiny.odd(2))
"""
    process = scene.start_and_hold(code)
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[0], len(scene.compilers)) == ("5\n", 1)


def test_a_fault_in_the_source_is_an_error_that_names_it(scene):
    (scene.folder / "tiny.py").write_text(TINY.replace("2 * number", "2 * nothing"))
    said = scene.run()
    assert "cannot compile the decoder" in said and "'nothing' is not defined" in said


def test_an_unwritable_cache_costs_one_warning(scene):
    scene.cache.write_text("a file in the folder's place stops even root")
    warning, *results = scene.run(f"{CALL}; print(tiny.look_up(0))").splitlines()
    assert str(scene.cache) in warning and "HEVCL_CACHE_DIR" in warning
    assert results == ["41 False", "10"]


@pytest.mark.skipif(target.cpu_level() != "x86-64-v3", reason="this CPU has one level")
def test_the_folder_names_the_feature_level(scene):
    assert scene.run(HEVCL_CPU_LEVEL="x86-64") == scene.run() == "41 False"
    levels = [path.parent.name.rpartition("x86-64")[2] for path in scene.files]
    assert sorted(levels) == ["", "-v3"]
    assert "HEVCL_CPU_LEVEL must be one of" in scene.run(HEVCL_CPU_LEVEL="z80")


def test_old_files_are_removed_and_those_in_use_stay(tmp_path):
    def aged(name, days):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        store.write(path, store.Stored([], b""))
        os.utime(path, (time.time() - days * 86400,) * 2)
        return path

    versions = [aged(f"core/here/m.f.{key}.o", key / 100) for key in range(store.MOST_VERSIONS + 2)]
    kept = [
        *versions[:-2],
        aged("core/here/m.g.0.o", 29),
        aged("core/there/m.f.0.o", 40),
        aged("pocl/a/b", 99),
    ]
    assert store.read(kept[-2])
    aged("core/here/m.h.0.o", 31), aged("0123456789abcdef0123/run-0-0", 31)
    store.remove_old(tmp_path)
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(kept)


def test_a_key_covers_all_that_a_module_imports_at_its_top():
    """The keys find imports by a pattern, as parsing would take longer than the rest of a start."""
    modules = {each for name in every_entry() for each in store.sources_of(name.module)}
    package = Path(store.__file__).parents[2]

    def is_module(name):
        return (path := package.joinpath(*name.split("."))).is_dir() or path.with_suffix(".py").exists()

    for module in modules:
        path = package.joinpath(*module.split("."))
        tree = ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes())
        imported = {alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names}
        for node in (node for node in tree.body if isinstance(node, ast.ImportFrom)):
            imported |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        assert {name for name in imported if is_module(name)} <= set(store.sources_of(module)), module
    assert "hevcl.native.compiler.builtins" in modules
    assert not any(name.startswith(("hevcl.cli", "hevcl.study", "hevcl.api")) for name in modules)


USES = """
import sys, hevcl
from hevcl.native import core
with hevcl.open(sys.argv[1], offload="none") as video:
    next(iter(video))
    print(*core._addresses, sep=" ")
    video[3].to_rgb(), video.batch([0], size=(8, 8), dtype="float16"), video.batch([0], size=(8, 8))
    print(*core._addresses, sep=" ")
print(*{"numba", "pyopencl", "av", "matplotlib", "rich"} & sys.modules.keys())
"""


@pytest.mark.parametrize("name", ["tiny.hevc", "main10.hevc"])
def test_the_lists_of_entry_points_have_what_decoding_loads(name):
    said = subprocess.run(
        [sys.executable, "-c", USES, SAMPLES / name], capture_output=True, text=True, check=True
    )
    first, later, heavy = (set(line.split()) for line in said.stdout.splitlines())
    usual, of_some_streams = set(map(str, building.USUAL)), {"hevcl.syntax.ref_pic_set._read_sets"}
    assert {each for each in first if "stages.host" not in each} | of_some_streams == usual
    assert first < later <= set(map(str, every_entry()))
    assert not heavy


def test_the_whole_core_has_each_formats_stages():
    names = set(every_entry())
    for luma, chroma, is_extended in [
        (8, 9, False),
        (13, 8, False),
        (8, 8, True),
        (10, 10, True),
        (16, 16, True),
    ]:
        for operation in order.INTER, order.TRANSFORM, order.INTRA, order.SCREEN_RESIDUALS:
            assert entry_for(operation, SampleFormat(3, luma, chroma, is_extended, True)).name in names
