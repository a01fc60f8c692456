"""OpenCL leaves two buffers over the same host memory undefined, and Intel's older driver aborts."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pyopencl as cl
import pytest

from hevcl.native.memory import PAGE, page_aligned
from tests.support.decodes import MAIN_SPLITS, SAMPLES, answer, digest, frames, sample


class Wraps:
    """Notes each buffer that wraps host memory, and whether a live one has some of that memory."""

    def __init__(self):
        self.made, self.overlaps, self._spans = 0, 0, weakref.WeakKeyDictionary()

    def note(self, buffer, memory):
        start = np.frombuffer(memory, np.uint8).ctypes.data
        end = start + memory.nbytes
        self.overlaps += any(start < stop and first < end for first, stop in list(self._spans.values()))
        self._spans[buffer] = start, end
        self.made += 1


@pytest.fixture
def wraps(monkeypatch):
    seen = Wraps()

    class Buffer(cl.Buffer):
        def __init__(self, context, flags, size=0, hostbuf=None):
            super().__init__(context, flags, size, hostbuf)
            if flags & cl.mem_flags.USE_HOST_PTR:
                seen.note(self, hostbuf)

    monkeypatch.setattr(cl, "Buffer", Buffer)
    gc.disable()  # a buffer that only a collection would free counts as live
    yield seen
    gc.enable()


def test_an_overlap_is_noticed(runtime, wraps):
    memory, flags = page_aligned(3 * PAGE), cl.mem_flags.USE_HOST_PTR
    kept = [cl.Buffer(runtime.context, flags, hostbuf=part) for part in (memory[:PAGE], memory[PAGE:])]
    assert wraps.overlaps == 0
    kept.append(cl.Buffer(runtime.context, flags, hostbuf=memory[2 * PAGE :]))
    assert wraps.overlaps == 1


@pytest.mark.parametrize("offload", [*MAIN_SPLITS[:2], "sao"])
def test_plans_and_frames_are_wrapped_once(device, wraps, offload):
    """A picture that skips a stage leaves that kernel with the plan of an earlier one."""
    names = 3 * ["tools.hevc", "pan.hevc", "tiny.hevc", "open-gop.hevc", "slices.hevc"]
    stream = b"".join((SAMPLES / name).read_bytes() for name in names)
    count = sum(1 for _ in frames(stream, device=device, offload=offload, transfer="zero-copy", threads=1))
    assert count == sum(answer(name)[1] for name in names)
    assert wraps.made > 0 and wraps.overlaps == 0


@pytest.mark.parametrize("offload", MAIN_SPLITS[:2])
def test_the_next_video_may_have_the_same_memory_from_the_caller(device, wraps, offload):
    arena = page_aligned(256 << 20, sparse=True)
    for name in ("tiny.hevc", "slices.hevc", "tools.hevc"):
        used = 0

        def allocate(nbytes):
            nonlocal used
            used += nbytes
            return arena[used - nbytes : used]

        options = {"device": device, "offload": offload, "transfer": "zero-copy", "allocator": allocate}
        assert digest(frames(sample(name), **options)) == answer(name)
    assert wraps.made > 0 and wraps.overlaps == 0


_DROPPING_AT_EXIT = """
import mmap, sys, threading, time
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
from hevcl.opencl.transfer import choose_transfer

class SlowToFree(mmap.mmap):
    def __del__(self):
        is_freeing.set()
        while True:
            time.sleep(0.0001)

is_freeing = threading.Event()
transfer = choose_transfer(runtime_for(choose_device(sys.argv[1])), "zero-copy", lambda n: SlowToFree(-1, n))
held = [transfer.device_memory(4096, for_frames=True)]
threading.Thread(target=held.clear, daemon=True).start()
assert is_freeing.wait(60)
"""


def test_the_exit_may_end_a_thread_that_is_freeing_wrapped_memory(device):
    result = subprocess.run([sys.executable, "-c", _DROPPING_AT_EXIT, device], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
