"""The shapes that the kernels are built in."""

import dataclasses
import enum

# On a CPU, all launches of a kernel have one size. PoCL 3 ends the process if a kernel is launched
# wider than ever before while another queue is running it.
CPU_GROUPS = 64


class IntraSchedule(enum.IntEnum):
    """See intra.cl."""

    IN_ORDER = 0
    BY_WAVE = 1
    BY_TICKET = 2


@dataclasses.dataclass(frozen=True)
class Tuning:
    """Work-items a group (lanes), samples a vector (width) and records a group (batch), for a GPU."""

    on_cpu: bool = False
    transform_lanes: int = 32
    transform_width: int = 4
    transform_batch: int = 1
    transform_uses_local: bool = True
    inter_lanes: int = 64
    inter_width: int = 4
    inter_batch: int = 1
    inter_tile: int = 32
    inter_uses_local: bool = True
    intra_lanes: int = 128
    intra_teams: int = 4
    intra_uses_local: bool = True
    intra_schedule: IntraSchedule = IntraSchedule.BY_WAVE
    maps_lanes: int = 64
    maps_batch: int = 16
    deblock_lanes: int = 64
    deblock_width: int = 4
    deblock_batch: int = 64
    deblock_uses_local: bool = False
    sao_lanes: int = 128
    sao_width: int = 4
    sao_batch: int = 1
    rgb_lanes: int = 64

    @property
    def has_tickets(self) -> bool:
        return self.intra_schedule == IntraSchedule.BY_TICKET


ANY_GPU_TUNING = Tuning()
CPU_TUNING = Tuning(
    on_cpu=True,
    transform_lanes=1,
    transform_width=8,
    inter_lanes=1,
    inter_width=16,
    inter_tile=64,
    intra_lanes=1,
    intra_schedule=IntraSchedule.IN_ORDER,
    maps_lanes=1,
    deblock_lanes=1,
    deblock_width=8,
    deblock_batch=256,
    sao_lanes=1,
    sao_width=16,
    rgb_lanes=1,
)
TUNINGS = {"cpu": CPU_TUNING, "gpu": ANY_GPU_TUNING, "nvidia": Tuning(intra_schedule=IntraSchedule.BY_TICKET)}
