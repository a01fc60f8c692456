"""All that a BUNDLER points to. Streams of one format on one device share it; see bundles.py."""

import weakref

from hevcl.engine.records import BUNDLER, BUNDLES_IN_FLIGHT
from hevcl.native.records import address, new
from hevcl.opencl.channel import Channel
from hevcl.plan.layout import Layout
from hevcl.stages.device.bundle_launches import MOST_MEMBERS, PLAN_BYTES
from hevcl.stages.device.kernels import Kernels
from hevcl.stages.device.program import scratch_offsets
from hevcl.stages.placement import Placement


class Bundler:
    def __init__(self, placement: Placement, layout: Layout, operations: list[int]) -> None:
        runtime, transfer, tuning = placement.runtime, placement.transfer, placement.tuning
        assert runtime and transfer and tuning
        self._kernels = Kernels(runtime, layout, tuning, operations, for_bundles=True)
        self._channel = Channel(runtime)
        self._staging = transfer.host_block(BUNDLES_IN_FLIGHT * PLAN_BYTES)
        self._plans = transfer.plain_memory(PLAN_BYTES)
        self._scratch = transfer.plain_memory(MOST_MEMBERS * scratch_offsets(tuning)["BYTES"])
        self.state = new(
            BUNDLER,
            channel=self._channel.address,
            alarm=self._kernels.alarm.ctypes.data,
            staging=self._staging.ctypes.data,
        )
        operands = self.state.operands
        operands.program, operands.plans = self._kernels.address, self._plans.state.handle
        operands.scratch, operands.scratch_bytes = self._scratch.state.handle, self._scratch.nbytes
        self.address = address(self.state)

    @property
    def has_failed(self) -> bool:
        return bool(self._channel.state.status or self._kernels.alarm[0])


# Ctrl-C could leave a lock held. Streams that ask at the same moment make one each, and keep the first.
_bundlers: dict[object, "weakref.ref[Bundler]"] = {}


def bundler_for(placement: Placement, layout: Layout, operations: list[int]) -> Bundler:
    """It lasts as long as a stream keeps it."""
    key = placement.runtime, placement.transfer_name, placement.tuning, layout.format

    def existing() -> Bundler | None:
        found = _bundlers[key]() if key in _bundlers else None
        return None if found is None or found.has_failed else found

    if not (bundler := existing()):
        made = Bundler(placement, layout, operations)
        bundler = existing() or made
        _bundlers[key] = weakref.ref(bundler)
    return bundler
