"""The thread that makes the driver's calls."""

import os
import time

import numpy as np
import pytest

import hevcl
from decodes import sample
from hevcl.opencl import allocations, relay_loop
from hevcl.opencl.relay import Relay, RelayedLane, timed_commands
from hevcl.opencl.transfer import choose_transfer

SIZE, LAG = 4096, 2


class Pictures:
    """Each is an upload of its number, and the download of it."""

    def __init__(self, runtime, count):
        self.relay = Relay(runtime, timed=True, lag=LAG)
        lane = self.lane = RelayedLane(runtime, choose_transfer(runtime, "copy"), True, self.relay)
        self.sources = [np.full(SIZE, number + 1, np.uint8) for number in range(count)]
        self.targets = [np.zeros(SIZE // 2, np.uint8) for _ in range(count)]
        self.buffers = [allocations.device_buffer(runtime, SIZE) for _ in range(count)]
        self.events, self.batches = [], []
        for source, buffer, target in zip(self.sources, self.buffers, self.targets, strict=True):
            lane.write(buffer, source)
            lane.read(buffer, target)
            self.events += lane.final_events()
            self.batches.append(lane.flush())

    def wait(self, number):
        self.relay.send(self.batches[number])
        self.events[number].wait()

    def downloaded(self):
        return [int(target[-1]) for target in self.targets]


@pytest.fixture
def pictures(runtime):
    pictures = Pictures(runtime, 5)
    yield pictures
    if pictures.relay:
        pictures.relay.close()
        pictures.relay.read_queue.finish()


def test_the_last_downloads_stay_behind_until_one_is_awaited(pictures):
    pictures.wait(2)
    while not pictures.batches[-1].words[relay_loop.BEGIN_TIMES + 1]:
        time.sleep(0.001)
    pictures.relay.read_queue.finish()
    assert pictures.downloaded() == [1, 2, 3, 0, 0]
    pictures.wait(3)
    pictures.events[4].wait()
    assert pictures.downloaded() == [1, 2, 3, 4, 5]


def test_a_caller_that_waits_for_something_else_holds_nothing_back(pictures):
    pictures.relay.send()
    pictures.events[4].wait()
    assert pictures.downloaded() == [1, 2, 3, 4, 5]


def test_a_retired_batch_tells_its_commands(pictures):
    pictures.wait(4)
    relay, pictures.relay = pictures.relay, None
    relay.close()
    for batch in pictures.batches:
        upload, download = timed_commands(batch.words)
        assert (upload[0], upload[3], download[0], download[3]) == ("upload", SIZE, "download", SIZE // 2)
        assert 0 < upload[1] <= upload[2] <= download[2]


def test_ctrl_c_just_after_sending_repeats_no_command(monkeypatch, device, runtime):
    sent, write = [], os.write

    def interrupted(pipe, messages):
        if not hasattr(messages, "typecode"):
            return write(pipe, messages)
        is_first = not sent
        assert not set(sent) & set(messages)
        sent.extend(messages)
        write(pipe, messages)
        if is_first:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        list(hevcl.open(sample("slices.hevc"), device=device, transfer="pinned"))
    assert sent[-1] == 0
