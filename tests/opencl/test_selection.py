"""Which device and transfer mode a `device` option comes to, on machines that are only described."""

import sys
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import pyopencl as cl
import pytest

from hevcl.api.options import Options
from hevcl.cli.devices import devices
from hevcl.errors import DecodeWarning, DeviceError, UsageError
from hevcl.opencl import probe, runtime, selection
from hevcl.opencl.loader import library_name
from hevcl.opencl.selection import choose_device, list_devices
from hevcl.opencl.transfer import unavailable

AMD, INTEL, NVIDIA = 0x1002, 0x8086, 0x10DE


@dataclass(eq=False)
class Described:
    """What a driver says of a device, and then what the probe's trials would find on it."""

    name: str
    vendor_id: int = 0
    host_unified_memory: bool = False
    type: int = cl.device_type.GPU
    driver_version: str = "1.0"
    extensions: str = ""
    copies_on_map: bool = False
    host_memory_slowdown: float = 1
    builds: bool = True

    available = compiler_available = endian_little = True
    version, max_compute_units, global_mem_size = "OpenCL 1.2", 8, 4 << 30
    max_work_group_size = 256
    int_ptr = property(id)


CORE = Described("Core", INTEL, True, cl.device_type.CPU)
APU = Described("gfx1103", AMD, True, driver_version="3652.0 (PAL,LC)", host_memory_slowdown=1.5)
UNDECLARED_APU = Described("gfx90c", AMD, driver_version="3581.0 (HSA1.1,LC)", host_memory_slowdown=1.5)
RADEON = Described("gfx1100", AMD, driver_version="3581.0 (HSA1.1,LC)", host_memory_slowdown=20)
IRIS = Described("Iris Xe", INTEL, True)
GEFORCE = Described("GeForce", NVIDIA, copies_on_map=True, host_memory_slowdown=20)


@pytest.fixture
def install(monkeypatch):
    def check_kernels_run(runtime):
        if not runtime.device.builds:
            raise DeviceError(f"kernels failed to build for {runtime.name}: no device library")

    monkeypatch.setattr(cl, "Context", lambda devices: None)
    monkeypatch.setattr(cl, "CommandQueue", lambda context: None)
    monkeypatch.setattr(runtime, "started_runtimes", {})
    monkeypatch.setenv(
        "OCL_ICD_ASSUME_ICD_EXTENSION", "0"
    )  # any of the loader's settings is a sign of a driver
    monkeypatch.setattr(selection, "check_kernels_run", check_kernels_run)
    monkeypatch.setattr(probe, "map_is_a_copy", lambda runtime, mode: runtime.device.copies_on_map)
    monkeypatch.setattr(probe, "read_slowdown", lambda runtime, mode: runtime.device.host_memory_slowdown)
    selection._warn_once.cache_clear()

    def install(*described, platform="Acme"):
        listed = [replace(device) for device in described]
        only = SimpleNamespace(name=platform, version="OpenCL 3.0", get_devices=lambda: listed)
        for device in listed:
            device.platform = only
        monkeypatch.setattr(cl, "get_platforms", lambda: [only])

    return install


def automatic(**options):
    placement = Options(**options).placement()
    return placement.device_name, placement.transfer_name


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ((CORE, APU), ("gfx1103", "zero-copy")),
        ((CORE, UNDECLARED_APU), ("gfx90c", "zero-copy")),
        ((CORE, RADEON), ("gfx1100", "pinned")),
        ((CORE, IRIS), ("Iris Xe", "zero-copy")),
        ((CORE, GEFORCE), ("GeForce", "pinned")),
        ((IRIS, CORE, GEFORCE), ("GeForce", "pinned")),
        ((APU, RADEON), ("gfx1100", "pinned")),
        ((UNDECLARED_APU, RADEON), ("gfx1100", "pinned")),
        ((UNDECLARED_APU, GEFORCE), ("GeForce", "pinned")),
        ((RADEON, UNDECLARED_APU), ("gfx1100", "pinned")),
    ],
    ids=lambda value: "+".join(getattr(each, "name", each) for each in value),
)
def test_what_auto_picks(install, machine, expected):
    install(*machine)
    assert automatic() == expected


def test_a_simulator_is_not_timed(install):
    install(Described("Simulator", type=cl.device_type.CPU | cl.device_type.GPU, host_memory_slowdown=20))
    assert automatic() == ("Simulator", "zero-copy")


def test_only_the_chosen_device_is_started(install):
    install(CORE, GEFORCE, GEFORCE, IRIS)
    automatic()
    automatic(device="cpu", offload="none")
    assert [each.name for each in runtime.started_runtimes.values()] == ["GeForce"]


def test_the_callers_memory_is_not_reached_across_a_bus(install):
    install(RADEON)
    assert automatic(allocator=bytearray) == ("gfx1100", "copy")


def test_devices_tells_remote_memory_from_shared(install, capsys):
    install(UNDECLARED_APU, RADEON)
    devices()
    apu, radeon = capsys.readouterr().out.split("1: gfx1100 (default)")
    assert "shared" in apu and "remote" not in apu
    assert "remote" in radeon and "shared  " not in radeon and "pinned (auto)" in radeon


@pytest.mark.parametrize(
    ("device", "has_it"),
    [
        (APU, True),
        (RADEON, False),
        (replace(RADEON, extensions="cl_khr_fp64 cl_amd_device_memory_flags"), True),
        (replace(IRIS, driver_version="1.0 (PAL)"), False),
    ],
)
def test_persistent_memory_is_offered_where_the_flag_is_honoured(install, device, has_it):
    install(device)
    assert (unavailable(runtime.runtime_for(choose_device("auto")), "persistent") is None) == has_it


def test_auto_says_once_that_the_best_device_builds_nothing_and_takes_the_next(install, capsys):
    install(CORE, replace(RADEON, builds=False), IRIS)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert automatic() == automatic() == automatic(device="gpu") == ("Iris Xe", "zero-copy")
        devices()
    (warning,) = caught
    assert warning.category is DecodeWarning
    assert all(part in str(warning.message) for part in ("gfx1100", "no device library", "using device 2"))
    listing = capsys.readouterr().out
    assert "1: gfx1100\nAcme; unusable: kernels failed" in listing and "2: Iris Xe (default)" in listing
    with pytest.raises(DeviceError, match=r"device 1 \(gfx1100\) is unusable: kernels failed"):
        choose_device("gfx1100")


def test_auto_takes_the_host_if_nothing_builds(install):
    install(replace(RADEON, builds=False))
    with pytest.warns(DecodeWarning, match="no device library.*on the host") as caught:
        assert automatic() == ("host", "none")
    assert len(caught) == 1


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
def test_choice(install, spec, name):
    install(CORE, replace(IRIS, name="Card"), replace(GEFORCE, name="Card 2"))
    assert choose_device(spec).name == name


@pytest.mark.parametrize("spec", ["gpu", 1, -1, "Card"])
def test_a_missing_device_is_never_replaced(install, spec):
    install(CORE)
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
def test_pocl_without_a_linker_is_unusable(install, monkeypatch):
    install(CORE, platform="Portable Computing Language")
    monkeypatch.setattr(selection.shutil, "which", lambda name: None)
    with pytest.raises(DeviceError, match="`ld`"):
        choose_device("cpu")


def test_on_windows_the_loader_is_the_wheels_own_if_it_has_one(tmp_path):
    module = tmp_path / "pyopencl" / "_cl.cp312-win_amd64.pyd"
    assert library_name("win32", module) == "OpenCL"
    (tmp_path / "pyopencl.libs").mkdir()
    for name in ("msvcp140-a4c2229b.dll", "opencl-9c0d8560.dll"):
        (tmp_path / "pyopencl.libs" / name).touch()
    assert Path(library_name("win32", module)) == tmp_path / "pyopencl.libs" / "opencl-9c0d8560.dll"
    assert library_name("linux", module) == str(module)


@pytest.mark.parametrize(
    ("platform", "listed", "hints"),
    [("rusticl", [], True), ("rusticl", [CORE], True), ("rusticl", [IRIS], False), ("Acme", [], False)],
)
def test_devices_says_how_to_see_the_gpus_that_rusticl_hides(install, capsys, platform, listed, hints):
    install(*listed, platform=platform)
    devices()
    assert ("RUSTICL_ENABLE=radeonsi" in capsys.readouterr().out) == hints


def test_a_gpu_with_small_groups_gets_fewer_lanes(install, monkeypatch):
    install(IRIS)
    monkeypatch.setattr(Described, "max_work_group_size", 96)
    tuning = Options().placement().tuning
    assert (tuning.intra_lanes, tuning.sao_lanes, tuning.transform_lanes) == (64, 64, 32)
