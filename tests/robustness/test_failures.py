"""When the machine fails, decoding ends with the cause named and no thread left, or recovers."""

import itertools
import os
import signal
import subprocess
import sys
import threading

import pyopencl as cl
import pytest

import hevcl
from hevcl.cli import main
from hevcl.engine import resources, threads
from hevcl.engine.stream import Stream
from hevcl.entropy import parser
from hevcl.opencl import allocations
from hevcl.opencl.runtime import device_error
from hevcl.stages.device import program
from tests.support.clips import MANIFEST, SAMPLES, md5, threads_end

CLIP = SAMPLES / "open-gop.hevc"
CLIP_MD5 = MANIFEST[CLIP.name]["md5"]
PLACEMENTS = [("all", "auto"), ("all", "pinned"), ("transform,deblock", "copy")]


@pytest.fixture(autouse=True)
def leaves_no_thread_and_decodes_again(monkeypatch, device):
    assert threads_end()
    yield
    monkeypatch.undo()
    threads.engine().call_supervisor()
    assert threads_end()
    with hevcl.open(CLIP, device=device, offload="all") as video:
        assert md5(video) == CLIP_MD5


@pytest.fixture
def fail(monkeypatch):
    """Make a function raise from its call number `first` on."""

    def fail(owner, name, first, error):
        original, calls = getattr(owner, name), itertools.count()

        def failing(*arguments, **keywords):
            if next(calls) >= first:
                raise error()
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, failing)

    return fail


@pytest.fixture
def command(capsys, device):
    def command(*flags):
        with pytest.raises(SystemExit) as caught:
            main(["decode", str(CLIP), "--device", device, *map(str, flags)])
        lines = capsys.readouterr().err.splitlines(True)
        return caught.value.code, "".join(line for line in lines if "compiling" not in line)

    return command


def device_is_full():
    return device_error(cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, "simulated")


@pytest.mark.parametrize(("offload", "transfer"), PLACEMENTS)
@pytest.mark.parametrize("first", [0, 1, 3, 5])
def test_a_device_out_of_memory(runtime, fail, command, offload, transfer, first):
    fail(allocations, "device_buffer", first, device_is_full)
    code, said = command("--offload", offload, "--transfer", transfer, "--threads", 2)
    assert code == 1 and said.count("\n") == 1 and "the device is out of memory" in said


def test_a_buffer_that_the_driver_refuses(runtime, monkeypatch, command):
    allocate = allocations.device_buffer
    monkeypatch.setattr(allocations, "device_buffer", lambda runtime, nbytes: allocate(runtime, 1 << 50))
    code, said = command("--offload", "all")
    assert code == 1 and said.count("\n") == 1 and "the device is out of memory" in said


@pytest.mark.parametrize("offload", ["all", "sao"])
def test_a_kernel_that_fails_to_build(runtime, monkeypatch, command, tmp_path, offload):
    monkeypatch.setattr(program, "decoding_prelude", lambda *_: "#error planted")
    monkeypatch.setattr(program, "FILES", ())
    (tmp_path / "out").write_text("old")
    code, said = command("--offload", offload, "-o", tmp_path / "out")
    assert code == 1 and "kernels failed to build" in said and "planted" in said
    assert (tmp_path / "out").read_text() == "old"


@pytest.mark.parametrize(
    ("owner", "name", "first"),
    [
        (parser, "page_aligned", 0),
        (parser, "page_aligned", 4),
        (resources, "page_aligned", 0),
        (resources, "page_aligned", 3),
        (resources, "page_aligned", 8),
        (resources.Resources, "add_slab", 0),
    ],
)
def test_the_host_out_of_memory(fail, command, owner, name, first):
    fail(owner, name, first, MemoryError)
    assert command("--offload", "none", "--threads", 3) == (1, "hevcl: out of memory\n")


def test_fewer_threads_are_made_do_with(runtime, device, fail):
    fail(threading.Thread, "start", 2, RuntimeError)
    with hevcl.open(CLIP, device=device, transfer="zero-copy", threads=4) as video:
        assert md5(video) == CLIP_MD5


def test_no_thread_at_all(fail, command):
    fail(threading.Thread, "start", 0, RuntimeError)
    assert command("--offload", "none") == (1, "hevcl: out of memory\n")


@pytest.mark.parametrize(("offload", "transfer"), [*PLACEMENTS, ("none", "auto")])
@pytest.mark.parametrize("step", ["submit", "collect", "_list_returns"])
def test_ctrl_c_between_any_two_steps(runtime, fail, command, offload, transfer, step):
    fail(Stream, step, 1, KeyboardInterrupt)
    code, said = command("--offload", offload, "--transfer", transfer)
    assert (code, said.strip()) == (130, "")


def test_ctrl_c_while_compiling(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "hevcl", "decode", CLIP, "--offload", "none"],
        env=os.environ | {"HEVCL_CACHE_DIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        assert b"compiling" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read().strip()) == (130, b"")
    assert not list(tmp_path.rglob("*unit_loop*.o"))  # it did not compile to the end first


STUCK_IN_THE_DRIVER = """
import sys
import pyopencl as cl
from hevcl.cli import main
from hevcl.opencl.runtime import Runtime

def build(runtime, *_):
    print("building", flush=True)
    event = cl.UserEvent(runtime.context)
    try:
        event.wait()
    finally:
        event.wait()  # as closing does, for what is queued

Runtime._build = build
main()
"""


def test_ctrl_c_while_the_driver_does_not_return(runtime, device):
    with subprocess.Popen(
        [sys.executable, "-c", STUCK_IN_THE_DRIVER, "decode", CLIP, "--device", device, "--offload", "all"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"building\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()


DRIVER_THREADS = """
import os, re, signal, sys
from pathlib import Path
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
before = set(os.listdir("/proc/self/task"))
runtime_for(choose_device(sys.argv[1]))
for thread in [str(os.getpid()), *set(os.listdir("/proc/self/task")) - before]:
    blocked = re.search(r"SigBlk:\\s*(\\w+)", Path(f"/proc/self/task/{thread}/status").read_text())[1]
    print(int(blocked, 16) >> (signal.SIGINT - 1) & 1)
"""


def test_ctrl_c_does_not_reach_the_linker_that_pocls_threads_start(runtime, device):
    if sys.platform != "linux" or runtime.device.platform.name != "Portable Computing Language":
        pytest.skip("this is about PoCL on Linux")
    caller, *drivers = subprocess.check_output([sys.executable, "-c", DRIVER_THREADS, device]).split()
    assert (caller, set(drivers)) == (b"0", {b"1"})


DROP_AFTER_FORK = """
import ctypes, gc, os, signal, sys
import hevcl
from hevcl.engine.threads import engine
decoder = hevcl.Decoder(offload="none")
frames, mutex = decoder.decode(open(sys.argv[1], "rb").read()), ctypes.c_void_p(engine().state.mutex)
if os.fork() == 0:
    signal.alarm(20)
    ctypes.pythonapi.PyThread_acquire_lock(mutex, 0)  # as if a worker had held it
    decoder.close()
    del decoder, frames
    gc.collect()
    os._exit(0)
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_fork_drops_pictures_without_taking_the_engines_mutex():
    done = subprocess.run([sys.executable, "-c", DROP_AFTER_FORK, CLIP], capture_output=True, text=True)
    assert done.returncode == 0 and "Error" not in done.stderr
