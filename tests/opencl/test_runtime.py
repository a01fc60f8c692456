import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pyopencl as cl
import pytest

from hevcl.errors import DeviceError
from hevcl.native.records import address, at, new
from hevcl.opencl import channel
from hevcl.opencl.calls import FUNCTIONS
from hevcl.opencl.loader import loader_function
from hevcl.opencl.runtime import _in_files, device_errors, program_source, runtime_for
from hevcl.opencl.selection import choose_device
from hevcl.opencl.sources import SourceFile

PROBE = """
from hevcl.opencl.probe import probe
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
runtime = runtime_for(choose_device("cpu"))
print(probe(runtime, "zero-copy"), flush=True)
"""


def python(code, **environment):
    """The caller's settings alone say where the caches are."""
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_CACHE_DIR")}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=inherited | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_threads_get_one_runtime_and_one_program():
    with ThreadPoolExecutor(4) as pool:
        programs = list(
            pool.map(lambda _: runtime_for(choose_device("cpu")).program(("probe.cl",)), range(4))
        )
    assert all(program is programs[0] for program in programs)


def test_a_failed_build_has_a_line_for_each_error():
    with pytest.raises(DeviceError, match=r"failed to build.*no_such_type") as caught:
        runtime_for(choose_device("cpu")).program(("probe.cl",), "no_such_type x;\nnor_this y;")
    first, second = str(caught.value).splitlines()
    assert "no_such_type" in first and "nor_this" in second


def test_a_line_of_the_whole_text_is_traced_to_its_file():
    source = program_source((SourceFile("a.cl", "one\ntwo"), SourceFile("b.cl", "one\ntwo")), "prelude")
    found = [_in_files(f"<kernel>:{line}:9: error", source) for line in (1, 4, 6)]
    assert found == ["<kernel>:1:9: error", "a.cl:2:9: error", "b.cl:1:9: error"]


def test_device_errors_name_the_cause():
    with pytest.raises(DeviceError, match="out of memory"), device_errors():
        cl.Buffer(runtime_for(choose_device("cpu")).context, cl.mem_flags.READ_WRITE, 1 << 50)
    with pytest.raises(DeviceError, match=r"failed \(first\)$"), device_errors():
        raise cl.RuntimeError("first\nsecond")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_is_told_to_spawn():
    child = """
import os
from hevcl.opencl.allocations import pinned
from hevcl.errors import DeviceError
inherited = pinned(runtime, 4096)
if os.fork() == 0:
    del inherited
    for use in (lambda: choose_device("auto"), lambda: runtime_for(runtime.device)):
        try:
            use()
        except DeviceError as error:
            print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert python(PROBE + child).count("spawn") == 2


def test_an_unwritable_cache_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert python(PROBE, XDG_CACHE_HOME=str(tmp_path / "file" / "cache")) == "shared\n"


def test_a_cache_without_room_is_not_given_to_pocl(tmp_path, monkeypatch):
    from hevcl.opencl.quirks import pocl_cache

    usage, full = shutil.disk_usage(tmp_path), [tmp_path / "cache"]
    monkeypatch.setenv("POCL_CACHE_DIR", str(full[0]))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: usage._replace(free=1 << (12 if path in full else 40))
    )
    pocl_cache.prepare_pocl_cache()
    assert os.path.dirname(os.environ["POCL_CACHE_DIR"]) == str(tmp_path)
    assert os.environ["POCL_CACHE_DIR"] != str(full[0])
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=0))
    pocl_cache.prepare_pocl_cache()
    assert not os.path.exists(os.environ["POCL_CACHE_DIR"])


@pytest.mark.skipif(sys.platform != "linux", reason="checks ELF files")
def test_a_damaged_cache_is_rebuilt_and_a_whole_one_kept(tmp_path):
    from hevcl.opencl.quirks.pocl_cache import _drop_damaged_programs

    python(PROBE, XDG_CACHE_HOME=str(tmp_path))
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.suffix in (".bc", ".so")}
    assert {path.suffix for path in files} == {".bc", ".so"}
    assert not list(tmp_path.rglob("tempfile_*"))
    for path, whole in files.items():
        for content in (b"", whole[:100], whole[:-8], bytes(len(whole)), whole):
            path.write_bytes(content)
            _drop_damaged_programs(tmp_path / "hevcl" / "pocl")
            assert path.exists() == (content == whole)
    for path in files:
        os.truncate(path, 100)
    assert python(PROBE, XDG_CACHE_HOME=str(tmp_path)) == "shared\n"


def test_a_channel_keeps_the_table_of_functions_that_it_points_to(runtime):
    """The cache drops a table if two threads make the first one at once."""
    first = channel.Channel(runtime)
    channel._functions.cache_clear()
    others = [new(FUNCTIONS) for _ in range(100)]
    assert first.state.functions not in map(address, others)
    assert at(first.state.functions, FUNCTIONS).clFlush == loader_function("clFlush")
