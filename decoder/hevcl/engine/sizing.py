"""How many pictures one stream alone builds at once, and how far ahead: as many as gain anything and fit."""

import math

from hevcl.errors import UnsupportedError
from hevcl.native.memory_at_hand import memory_at_hand
from hevcl.plan.layout import Layout
from hevcl.stages import STAGES
from hevcl.stages.placement import Placement

_HOST_BUDGET = 1536 << 20
# Meant to keep 4K video under 2 GB, with the plans and some 600 MB of NVIDIA's own. Larger gets twice this.
_GPU_BUDGET, _4K_SAMPLES = 1280 << 20, 4096 * 2304
_MOST_WORKSPACES = 8
SLIGHT_BYTES = 64 << 20  # not worth asking the system about
# An intra picture keeps a GPU as long as ten others, so enough must be queued to hide it.
_GPU_DEPTHS, _GPU_QUEUED_BYTES = range(8, 63), 256 << 20


def wanted_width_and_ahead(layout: Layout, threads: int, is_all_on_a_gpu: bool) -> tuple[int, int]:
    """As `width_and_depth`, where memory is no limit."""
    if not is_all_on_a_gpu:
        return min(threads, _MOST_WORKSPACES), min(threads, _MOST_WORKSPACES) + 1
    depth = min(max(_GPU_QUEUED_BYTES // layout.nbytes, _GPU_DEPTHS.start), _GPU_DEPTHS.stop)
    return min(depth // 2, _MOST_WORKSPACES), depth


def width_and_depth(placement: Placement, layout: Layout, held: int, threads: int) -> tuple[int, int]:
    """`width` pictures at once, and `depth` ahead of the awaited one, beside `held` reference pictures.

    Raises if even one at a time does not fit the memory at hand.
    """
    runtime, all_on_device = placement.runtime, placement.offload == STAGES
    budget, is_on_a_gpu = _HOST_BUDGET, runtime is not None and not runtime.is_cpu
    width, depth = wanted_width_and_ahead(layout, threads, is_on_a_gpu and all_on_device)
    if is_on_a_gpu:
        budget = _GPU_BUDGET * (1 if layout.width * layout.height <= _4K_SAMPLES else 2)
    transfer = placement.transfer
    copies = 2 if transfer and transfer.host_memory_is_on_device_too else 1
    frame_bytes = copies * layout.nbytes
    # The picture before SAO and the residuals; then a plan, the maps and the mailbox.
    scratch_bytes = (1 if all_on_device else copies) * (layout.nbytes + layout.residual_bytes)
    scratch_bytes += layout.samples + 6 * layout.map_entries
    if placement.tuning and placement.tuning.has_tickets:
        scratch_bytes += layout.mailbox_bytes
    workspace_bytes = frame_bytes + scratch_bytes
    if runtime and transfer:
        # An APU states only its carve-out, which frames in the host's memory take nothing of.
        device_bytes = runtime.device.global_mem_size // 2
        if transfer.frames_take_device_memory:
            budget = min(budget, device_bytes)
        else:
            width = max(min(width, device_bytes // scratch_bytes), 1)

    def need() -> int:
        return width * workspace_bytes + (held + depth) * frame_bytes

    at_hand = memory_at_hand() if need() > SLIGHT_BYTES else math.inf
    while width > 1 and need() > min(budget, at_hand / 2):
        width, depth = width - 1, depth * (width - 1) // width
    depth = min(depth, 2) if need() > min(budget, at_hand / 2) else depth
    if need() > at_hand:
        raise UnsupportedError(
            f"a sequence of {layout.width}x{layout.height} that keeps {held} pictures needs "
            f"{need() >> 20} MiB of memory, and only {int(at_hand) >> 20} MiB are at hand"
        )
    return width, depth
