"""What a caller can do to a video: files that fail, Ctrl-C, silent pipes, other threads and forks."""

import _thread
import contextlib
import gc
import io
import itertools
import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future
from functools import cache

import av
import pytest

import hevcl
from hevcl.container import byte_input
from hevcl.container.demux import demuxer as demuxing
from hevcl.container.demux.cursor import Cursor
from hevcl.container.mp4 import samples
from hevcl.container.source import open_source
from hevcl.engine.threads import engine
from hevcl.sequence import index
from tests.support.clips import SAMPLES, eventually, facts, threads_end

PATIENCE_SECONDS = 120  # against hangs; it may have to cover a compilation


class Flaky(io.BytesIO):
    """Gives little at a time, and raises `failure` once, when `reads_left` are used up."""

    reads, reads_left, failure = 0, None, None

    def read(self, count):
        self.reads += 1
        if self.reads_left is not None:
            self.reads_left -= 1
            if self.reads_left == -1:
                raise self.failure("not now")
        return super().read(min(count, 2000))


@cache
def frames_of(name):
    with hevcl.open(SAMPLES / name, offload="none") as video:
        return [facts(frame) for frame in video]


def in_a_thread(function):
    """A daemon, so that a hang fails one test and not the exit."""
    future = Future()

    def run():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@pytest.mark.parametrize("name", ["clip.mkv", "clip.mp4", "clip.ts", "open-gop.hevc"])
@pytest.mark.parametrize("failure", [TimeoutError, KeyboardInterrupt])
def test_an_index_is_whole_or_absent(name, failure, monkeypatch):
    data, expected = (SAMPLES / name).read_bytes(), frames_of(name)
    monkeypatch.setattr(samples, "FIRST_SKIMMED", 2)  # or opening reads a short MP4 file's whole index
    monkeypatch.setattr(index, "PICTURES_A_READ", 2)
    monkeypatch.setattr(byte_input, "MOST_PIECES", 1)
    with hevcl.open(file := Flaky(data), offload="none") as video:
        file.reads = 0
        assert len(video) == len(expected) and file.reads > 3
    for good_reads in range(file.reads):
        with hevcl.open(file := Flaky(data), offload="none") as video:
            file.reads_left, file.failure = good_reads, failure
            with pytest.raises(failure, match="not now") as raised:
                len(video)
            assert isinstance(raised.value, hevcl.InputError) == (failure is TimeoutError)
            assert len(video) == len(expected)
            for at in (-1, good_reads % len(expected)):
                assert facts(video[at]) == expected[at]


@pytest.mark.parametrize("name", ["clip.mkv", "clip.mp4", "clip.ts", "open-gop.hevc"])
@pytest.mark.parametrize("failure", [TimeoutError, KeyboardInterrupt])
@pytest.mark.filterwarnings("error::hevcl.DecodeWarning")
def test_a_failed_read_in_a_seek_reaches_the_caller_and_leaves_no_trace(name, failure):
    data, expected = (SAMPLES / name).read_bytes(), frames_of(name)
    for good_reads in itertools.count():
        with hevcl.open(file := Flaky(data), offload="none") as video:
            len(video)
            file.reads_left, file.failure = good_reads, failure
            with contextlib.suppress(failure):
                assert facts(video[-1]) == expected[-1]
                if file.reads_left >= 0:
                    break
            assert [facts(frame) for frame in video[-3:]] == expected[-3:]
    assert good_reads


@pytest.mark.parametrize("name", ["clip.mkv", "clip.mp4", "clip.ts", "open-gop.hevc"])
@pytest.mark.parametrize("failure", [TimeoutError, KeyboardInterrupt])
def test_a_failed_read_in_opening_reaches_the_caller(name, failure):
    data = (SAMPLES / name).read_bytes()
    hevcl.open(counted := Flaky(data), offload="none").close()
    assert counted.reads
    for good_reads in range(counted.reads):
        file = Flaky(data)
        file.reads_left, file.failure = good_reads, failure
        with pytest.raises(failure, match="not now"):
            hevcl.open(file, offload="none")


_STORM = """
import contextlib, random, signal, sys
from hevcl.container.source import open_source

def read():
    with open_source(data) as source:
        return len(list(source.units()))

def interrupt(number, frame):
    while frame and frame.f_code is not read.__code__:
        frame = frame.f_back
    if frame and left:
        left.pop()
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 2e-5))
        raise KeyboardInterrupt

data, answers = open(sys.argv[1], "rb").read(), []
expected, sys.unraisablehook = read(), id
signal.signal(signal.SIGALRM, interrupt)
for _ in range(2000):
    left = [None] * 8
    signal.setitimer(signal.ITIMER_REAL, 10 ** random.uniform(-4.5, -2.5))
    with contextlib.suppress(KeyboardInterrupt):
        answers.append(read())
signal.setitimer(signal.ITIMER_REAL, 0)
assert len(answers) < 2000 and set(answers) <= {expected}
"""


@pytest.mark.parametrize("name", ["clip.mkv", "clip.ts"])
def test_interrupts_in_quick_succession_never_reach_pyav(name):
    result = subprocess.run([sys.executable, "-c", _STORM, SAMPLES / name], capture_output=True, text=True)
    assert (result.returncode, result.stderr[-500:]) == (0, "")


class Interrupter:
    """Raises KeyboardInterrupt at one instruction, or entry to a function, of those that PyAV calls."""

    def __init__(self, steps):
        self.steps_left = steps

    def __call__(self, frame, event, _):
        if event == "call":
            if not self._is_called_back(frame):
                return None
            frame.f_trace_opcodes = True
        if event in ("call", "opcode"):
            self.steps_left -= 1
            if self.steps_left == -1:
                raise KeyboardInterrupt
        return self

    @staticmethod
    def _is_called_back(frame):
        """Whether the demuxer's own code is running, with the cursor's below it."""
        while frame.f_back and frame.f_back.f_globals is not vars(demuxing):
            frame = frame.f_back
        return frame.f_globals["__name__"] == Cursor.__module__


@pytest.mark.parametrize("name", ["clip.mkv", "clip.mp4", "clip.ts"])
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_is_never_swallowed_while_pyav_reads(name, monkeypatch, capfd):
    data, cursors, tracer = (SAMPLES / name).read_bytes(), [], sys.gettrace()
    data = data if name == "clip.mp4" else data[: len(data) // 4]  # the time grows with the square
    monkeypatch.setattr("hevcl.container.opening.sample_table", lambda _: None)  # so that PyAV reads MP4 too
    # Cursors are freed only between the runs: their finalisers hear no signal, but would be traced.
    monkeypatch.setattr(demuxing, "Cursor", lambda *given: cursors.append(Cursor(*given)) or cursors[-1])
    expected = list(open_source(data).units())
    for steps in itertools.chain(range(400), itertools.count(400, 7)):  # later calls repeat the same code
        interrupter, units = Interrupter(steps), None
        sys._getframe().f_trace_opcodes = True  # or Python 3.12 reports none in any frame
        gc.disable()
        sys.settrace(interrupter)
        try:
            with contextlib.suppress(KeyboardInterrupt), open_source(data) as source:
                units = list(source.units())
        finally:
            sys.settrace(tracer)
            gc.enable()
        cursors.clear()
        if interrupter.steps_left >= 0:
            break
        assert units is None, f"swallowed at step {steps}"
    assert steps > 200 and units == expected
    assert capfd.readouterr().err == ""


@contextlib.contextmanager
def silent_pipe(data):
    """Its writer gives the data, and then stays open."""
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as reader, open(write_end, "wb") as writer:
        written = in_a_thread(lambda: (writer.write(data), writer.flush()))
        yield reader
        written.result(PATIENCE_SECONDS)


def showable(name):
    """How many frames the data allows to be shown, if more may follow."""
    with hevcl.Decoder(pixels=False) as decoder:
        if name.endswith(".hevc"):
            return len(decoder.decode((SAMPLES / name).read_bytes()))
        with av.open(SAMPLES / name) as container:
            packets = [bytes(packet) for packet in container.demux(video=0) if packet.size]
        # A PES packet without a length ends only with the next, and FFmpeg's parser holds back one more.
        return sum(len(decoder.decode(av.Packet(packet))) for packet in packets[:-2])


@pytest.mark.parametrize("name", ["pan.hevc", "open-gop.hevc", "clip.ts"])
@pytest.mark.parametrize("offload", ["all", "none"])
def test_a_live_pipe_gives_all_that_can_be_shown(device, name, offload):
    count, arrived = showable(name), queue.SimpleQueue()
    assert count > len(frames_of(name)) - 6
    with (
        silent_pipe((SAMPLES / name).read_bytes()) as pipe,
        hevcl.open(pipe, device=device, offload=offload, threads=32) as video,
    ):
        in_a_thread(lambda: [arrived.put(facts(frame)) for frame in video])
        assert [arrived.get(timeout=PATIENCE_SECONDS) for _ in range(count)] == frames_of(name)[:count]


def assert_closing_ends(video, use, has_begun):
    assert threads_end()
    thread_count, reading = _thread._count(), in_a_thread(use)
    assert eventually(lambda: has_begun() or reading.done(), PATIENCE_SECONDS)
    in_a_thread(video.close).result(PATIENCE_SECONDS)
    with pytest.raises(hevcl.UsageError, match="the video is closed"):
        reading.result(PATIENCE_SECONDS)
    assert not engine().clients and threads_end()
    assert eventually(lambda: _thread._count() <= thread_count)


@pytest.mark.parametrize("name", ["open-gop.hevc", "clip.ts"])
def test_closing_ends_a_wait_on_a_silent_pipe(name):
    frames, count = [], showable(name)
    with silent_pipe((SAMPLES / name).read_bytes()) as pipe:
        video = hevcl.open(pipe, offload="none")
        assert_closing_ends(video, lambda: frames.extend(iter(video)), lambda: len(frames) >= count)


def test_closing_ends_a_wait_for_the_first_picture():
    with silent_pipe((SAMPLES / "pan.hevc").read_bytes()[:300]) as pipe:
        video, begun = hevcl.open(pipe, offload="none"), threading.Event()
        assert_closing_ends(video, lambda: (begun.set(), video.info), begun.is_set)


@pytest.mark.parametrize("name", ["open-gop.hevc", "clip.mkv"])
@pytest.mark.parametrize("offload", ["all", "none"])
@pytest.mark.parametrize("seeks", [False, True], ids=["iterating", "seeking"])
@pytest.mark.parametrize("frames_before", [1, 30])
def test_closing_ends_a_reader_in_another_thread(device, name, offload, seeks, frames_before):
    video, frames = hevcl.open(SAMPLES / name, device=device, offload=offload), []

    def read_for_ever():
        while True:
            frames.extend((video[at] for at in (19, 3, 11)) if seeks else iter(video))

    assert_closing_ends(video, read_for_ever, lambda: len(frames) >= frames_before)
    assert all(facts(frame) == frames_of(name)[frame.index] for frame in frames)


FORKED_PLANE = """
import os, signal, sys, warnings
import hevcl

warnings.simplefilter("ignore", DeprecationWarning)
plane = hevcl.open(sys.argv[1], device=sys.argv[2], output="device")[3].planes[0]
before = plane.get()
for use in (plane.get, plane.copy, plane.get_async):
    if not os.fork():
        signal.alarm(30)
        try:
            use()
        except hevcl.DeviceError as error:
            print("fork" in str(error), flush=True)
        os._exit(0)
    os.wait()
print((plane.get() == before).all())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_plane_on_the_device_is_refused_after_a_fork(device, runtime):
    command = [sys.executable, "-c", FORKED_PLANE, SAMPLES / "tiny.hevc", device]
    assert subprocess.check_output(command, text=True, timeout=200).split() == ["True"] * 4


FORKED_OWNERS = """
import gc, os, sys, warnings
import pyopencl as cl
import hevcl
from hevcl.opencl.channel import Channel
from hevcl.opencl.runtime import runtime_for

warnings.simplefilter("ignore", DeprecationWarning)
with hevcl.open(sys.argv[1], device=sys.argv[2], output="device", transfer="copy") as video:
    plane = video[3].planes[0]
channel = Channel(runtime_for(plane.queue.device))
channel.cycle = channel
buffer = cl.Buffer.from_int_ptr(plane.base_data.int_ptr)
queue = cl.CommandQueue.from_int_ptr(channel.queue.int_ptr)
child = os.fork()
if child:
    os.wait()
del plane, channel, video
gc.collect()
print(buffer.reference_count, queue.reference_count, flush=True)
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_frees_nothing_on_the_device(device, runtime):
    command = [sys.executable, "-c", FORKED_OWNERS, SAMPLES / "tiny.hevc", device]
    child, parent = subprocess.check_output(command, text=True, timeout=200).splitlines()
    assert (child, parent) == ("2 2", "1 1")


FORK_UNDER_FFMPEG = """
import io, os, sys, threading, time, warnings
from hevcl.container.source import open_source
from hevcl.native import process

warnings.simplefilter("ignore", DeprecationWarning)
process._FORK_PATIENCE_SECONDS = 100
entered, inside = threading.Event(), []

class File(io.FileIO):
    def seek(self, *place):
        frame = sys._getframe()
        while frame and frame.f_code.co_name != "_serve":
            frame = frame.f_back
        if frame and not entered.is_set():
            inside.append(True)
            entered.set()
            time.sleep(0.5)
            inside.clear()
        return super().seek(*place)

threading.Thread(target=lambda: open_source(File(sys.argv[1])).close()).start()
assert entered.wait(100)
if not os.fork():
    with open_source(sys.argv[1]) as source:
        print(inside, len(list(source.units())) > 0, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_fork_waits_until_no_thread_is_within_ffmpeg():
    command = [sys.executable, "-c", FORK_UNDER_FFMPEG, SAMPLES / "clip.ts"]
    assert subprocess.check_output(command, text=True, timeout=200) == "[] True\n"


DEFERRED_IMPORTS = """
import sys, threading
import hevcl

def note(event, arguments):
    is_ours = event == "import" and arguments[0].split(".")[0] in ("hevcl", "av", "pyopencl")
    if is_ours and threading.current_thread() is threading.main_thread():
        print(arguments[0])

sys.addaudithook(note)
for options in ({"offload": "none"}, {"device": sys.argv[2], "output": "device"}):
    hevcl.open(sys.argv[1], **options)[0].planes
hevcl.Decoder
"""


def test_no_module_is_imported_where_ctrl_c_could_leave_the_import_lock_held(device, runtime):
    command = [sys.executable, "-c", DEFERRED_IMPORTS, SAMPLES / "clip.mkv", device]
    assert subprocess.check_output(command, text=True, timeout=300).split() == []
