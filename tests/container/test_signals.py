import contextlib
import signal
import sys

import pytest

from hevcl.container.demux.signals import hearing_signals
from hevcl.container.source import open_source
from tests.support.clips import SAMPLES


def test_what_a_handler_raises_is_not_lost():
    def swallows():
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            hearing_signals(swallows)
        assert hearing_signals(lambda: 7) == 7
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        hearing_signals(lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
        assert signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("name", ["clip.mkv", "clip.ts"])
def test_ctrl_c_is_heard_where_pyav_meets_the_end(name):
    sent = []

    def interrupt(frame, event, _):
        is_cython = frame.f_code.co_names == ("_getframe",)
        if event == "call" and is_cython and not sent:
            sent.append(None)
            signal.raise_signal(signal.SIGINT)

    source, profiler = open_source(SAMPLES / name), sys.getprofile()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setprofile(interrupt)
    try:
        list(source.batches())
    except KeyboardInterrupt:
        return
    finally:
        sys.setprofile(profiler)
        signal.signal(signal.SIGINT, before)
    assert not sent
    pytest.skip("this build of PyAV runs no Python for a traceback")
