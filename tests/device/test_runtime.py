import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pyopencl as cl
import pytest

from hevcl.device import selection
from hevcl.device.runtime import device_errors, runtime_for
from hevcl.device.selection import choose_device, list_devices
from hevcl.errors import DeviceError, UsageError

GPU, CPU = cl.device_type.GPU, cl.device_type.CPU

PROBE = """
from hevcl.device.probe import probe
from hevcl.device.runtime import runtime_for
from hevcl.device.selection import choose_device
runtime = runtime_for(choose_device("cpu"))
print(probe(runtime, "zero-copy"), flush=True)
"""


def python(code, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "POCL_CACHE_DIR"}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=inherited | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(monkeypatch, *devices):
    """Pretend that one platform has these devices: name, type, whether it shares the host's memory."""
    platform = SimpleNamespace(name="Acme", version="OpenCL 3.0")
    common = dict(available=True, compiler_available=True, endian_little=True, version="OpenCL 3.0")
    platform.get_devices = lambda: [
        SimpleNamespace(name=name, type=kind, host_unified_memory=unified, platform=platform, **common)
        for name, kind, unified in devices
    ]
    monkeypatch.setattr(cl, "get_platforms", lambda: [platform])


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ("auto", "Card 2"),
        ("GPU", "Card 2"),
        ("cpu", "Core"),
        (1, "Card"),
        ("1", "Card"),
        ("card", "Card"),
        ("cor", "Core"),
        ("acme", "Card 2"),
    ],
)
def test_choice(monkeypatch, spec, name):
    install(monkeypatch, ("Core", CPU, True), ("Card", GPU, True), ("Card 2", GPU, False))
    assert choose_device(spec).name == name


@pytest.mark.parametrize("spec", ["gpu", 1, -1, "Card"])
def test_a_missing_device_is_never_replaced(monkeypatch, spec):
    install(monkeypatch, ("Core", CPU, True))
    with pytest.raises(DeviceError, match=r"found 0: Core \(cpu\)"):
        choose_device(spec)


@pytest.mark.parametrize("spec", ["", None, True, 1.5])
def test_a_meaningless_device(spec):
    with pytest.raises(UsageError):
        choose_device(spec)


def test_no_platform(monkeypatch):
    def fail():
        raise cl.LogicError("clGetPlatformIDs failed: PLATFORM_NOT_FOUND_KHR")

    monkeypatch.setattr(cl, "get_platforms", fail)
    assert list_devices() == [] and choose_device("auto") is None
    with pytest.raises(DeviceError, match="found none"):
        choose_device("cpu")


@pytest.mark.skipif(sys.platform != "linux", reason="PoCL links differently elsewhere")
def test_pocl_without_a_linker_is_unusable(monkeypatch):
    monkeypatch.setattr(selection.shutil, "which", lambda name: None)
    with pytest.raises(DeviceError, match="`ld`"):
        choose_device("pocl")


def test_threads_get_one_runtime_and_one_program():
    with ThreadPoolExecutor(4) as pool:
        programs = list(
            pool.map(lambda _: runtime_for(choose_device("cpu")).program(("probe.cl",)), range(4))
        )
    assert all(program is programs[0] for program in programs)


def test_a_failed_build_is_one_line():
    with pytest.raises(DeviceError, match=r"failed to build.*no_such_type") as caught:
        runtime_for(choose_device("cpu")).program(("probe.cl",), "no_such_type x;")
    assert "\n" not in str(caught.value)


def test_device_errors_name_the_cause():
    with pytest.raises(DeviceError, match="out of memory"), device_errors():
        cl.Buffer(runtime_for(choose_device("cpu")).context, cl.mem_flags.READ_WRITE, 1 << 50)
    with pytest.raises(DeviceError, match=r"failed \(first\)$"), device_errors():
        raise cl.RuntimeError("first\nsecond")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_is_told_to_spawn():
    child = """
import os
from hevcl.device.allocations import pinned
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


@pytest.mark.skipif(sys.platform != "linux", reason="checks ELF files")
def test_a_damaged_cache_is_rebuilt_and_a_whole_one_kept(tmp_path):
    from hevcl.device.caches import _drop_damaged_programs

    python(PROBE, XDG_CACHE_HOME=str(tmp_path))
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.suffix in (".bc", ".so")}
    assert {path.suffix for path in files} == {".bc", ".so"}
    for path, whole in files.items():
        for content in (b"", whole[:100], whole[:-8], bytes(len(whole)), whole):
            path.write_bytes(content)
            _drop_damaged_programs(tmp_path / "hevcl" / "pocl")
            assert path.exists() == (content == whole)
    for path in files:
        os.truncate(path, 100)
    assert python(PROBE, XDG_CACHE_HOME=str(tmp_path)) == "shared\n"
