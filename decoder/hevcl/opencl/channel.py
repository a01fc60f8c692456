"""A command queue as compiled code has it, and storages for Python to move by hand."""

from functools import cache

import numpy as np

from hevcl.native.memory import Bytes
from hevcl.native.process import spare_in_children
from hevcl.native.records import address, new
from hevcl.opencl import storage
from hevcl.opencl.calls import CHANNEL, FUNCTIONS
from hevcl.opencl.loader import loader_function
from hevcl.opencl.memory import Memory
from hevcl.opencl.runtime import Runtime, check_status


@cache
def _functions() -> FUNCTIONS:
    """A loader of OpenCL 1.2 lacks those of shared virtual memory, and so do its devices."""
    return new(FUNCTIONS, **{name: loader_function(name) or 0 for name in FUNCTIONS.dtype.names or ()})


class Channel:
    def __init__(self, runtime: Runtime, timed: bool = False) -> None:
        spare_in_children(self)
        self.queue = runtime.new_queue(timed)
        self._functions = _functions()  # threads that come first at once get one each, and only one is cached
        self.state = new(CHANNEL, functions=address(self._functions), queue=self.queue.int_ptr)
        self.address = address(self.state)

    def finish(self) -> None:
        self.queue.finish()
        check_status(self.state.status)


class Storage:
    """Both methods only enqueue, and a write replaces all contents. Finish the channel before dropping it."""

    def __init__(self, host: Memory, device: Memory) -> None:
        self.host, self.device = host, device
        self.state = new(storage.STORAGE, host=host.address, device=device.address)

    def on_device(self, channel: Channel, *, writes: bool) -> object:
        storage.move(channel.address, address(self.state), 0, int(writes))
        check_status(channel.state.status)
        return self.device.argument

    def on_host(self, channel: Channel, *, writes: bool) -> Bytes:
        start = storage.move(channel.address, address(self.state), 1, int(writes))
        check_status(channel.state.status)
        return np.frombuffer(self.host.view(start), np.uint8)
