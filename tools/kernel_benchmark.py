"""Times each kernel alone on a stream's first pictures, beside its memory floor.

The pictures are parsed first. Then their kernels run one after the other on one queue, timed by
OpenCL events; a figure is the fastest of the repeats, as a mean over the pictures. With --sweep,
each variant changes one tuning parameter, and must give the same frames.
"""

import argparse
import dataclasses
import hashlib
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from hevcl.api.options import checked_options
from hevcl.container.source import open_source
from hevcl.engine.recorder import least_traffic
from hevcl.engine.workers import Workers
from hevcl.entropy.parameters import coding_for
from hevcl.native.memory import page_aligned
from hevcl.opencl.allocations import device_buffer
from hevcl.opencl.bandwidth import ceilings
from hevcl.opencl.lane import Lane
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.sequence.picture import Picture
from hevcl.sequence.sequencer import Sequencer
from hevcl.stages import STAGES
from hevcl.stages.device.kernels import DeviceStages, Kernels
from hevcl.stages.device.program import IntraSchedule, Tuning, transform_matrices
from hevcl.stages.placement import Placement, place

_TILE_BYTES = 3 * 4 * (32 * 33 + 8)  # a group's tiles in transform.cl, when they lie in global memory

GPU_SWEEP: list[dict[str, Any]] = [
    {"transform_uses_local": False},
    {"transform_width": 8},
    {"transform_lanes": 64},
    {"transform_lanes": 128},
    {"inter_uses_local": False},
    {"inter_width": 8},
    {"inter_width": 16},
    {"inter_lanes": 32},
    {"inter_lanes": 128},
    {"inter_lanes": 256},
    {"deblock_uses_local": True},
    {"deblock_width": 8},
    {"deblock_lanes": 32, "deblock_batch": 32},
    {"deblock_lanes": 128, "deblock_batch": 128},
]
# PoCL 3 crashes while it compiles the inter kernel for more than one work-item a group.
CPU_SWEEP: list[dict[str, Any]] = [
    {"transform_uses_local": False},
    {"transform_width": 4},
    {"transform_lanes": 8},
    {"inter_uses_local": False},
    {"inter_width": 4},
    {"inter_width": 8},
    {"deblock_uses_local": True},
    {"deblock_width": 4},
    {"deblock_lanes": 8},
]


def parsed_pictures(path: Path, count: int, sorts_intra: bool) -> list[Picture]:
    sequencer = Sequencer()
    with open_source(path) as source:
        for unit in source.units():
            sequencer.push(unit)
            if len(sequencer.coded) >= count:
                break
    sequencer.end_stream()
    pictures, workers = list(sequencer.coded)[:count], Workers(1, page_aligned, sorts_intra)
    for picture in pictures:
        coding = coding_for(picture.header.sps, picture.header.pps)
        collocated = picture.collocated.jobs[0] if picture.collocated else None
        picture.jobs = [workers.submit(picture.segments, coding, picture.references, collocated, 0, False)]
        workers.wait(picture.jobs[0])
        workers.collect(picture.jobs[0])
    workers.close()
    return pictures


def replay(
    pictures: list[Picture], placement: Placement, tuning: Tuning, repeats: int
) -> tuple[Counter[str], str]:
    """Nanoseconds by stage, and the md5 of the pictures."""
    runtime, layout = placement.runtime, pictures[0].layout
    assert runtime and placement.transfer
    kernels, lane = Kernels(runtime, layout.format, tuning), Lane(runtime, placement.transfer, timed=True)
    if not tuning.transform_uses_local:
        blocks = max(picture.jobs[0].plan.header.transform_blocks_count for picture in pictures)
        matrices = transform_matrices()
        kernels.matrices = device_buffer(
            runtime, matrices.nbytes + tuning.groups(blocks, tuning.transform_batch) * _TILE_BYTES
        )
        cl.enqueue_copy(lane.queue, kernels.matrices, matrices)
    frames = {picture: device_buffer(runtime, layout.nbytes) for picture in pictures}
    unfiltered, residuals = (
        device_buffer(runtime, layout.nbytes),
        device_buffer(runtime, layout.residual_bytes),
    )
    fastest: dict[tuple[int, int], tuple[int, str]] = {}
    for _ in range(repeats):
        for picture, frame in frames.items():
            references = [frames.get(other) if other else None for other in picture.slots]
            references += [None] * (REFERENCE_SLOTS - len(references))
            DeviceStages(kernels, lane, layout, picture.jobs[0].plan).run_all(
                references, residuals, unfiltered, frame
            )
            lane.queue.finish()
            for index, (stage, event, _) in enumerate(lane.commands):
                timing = event.profile.end - event.profile.start, stage
                fastest[picture.number, index] = min(fastest.get((picture.number, index), timing), timing)
            lane.commands.clear()
    digest, host = hashlib.md5(usedforsecurity=False), page_aligned(layout.nbytes)
    for frame in list(frames.values())[-2:]:  # they depend on the others
        cl.enqueue_copy(lane.queue, host, frame)
        for plane in layout.views(host):
            digest.update(np.ascontiguousarray(plane).data)
    times = Counter[str]()
    for nanoseconds, stage in fastest.values():
        times[stage] += nanoseconds
    return times, digest.hexdigest()


def variant(text: str) -> dict[str, int]:
    return {name: int(value) for name, value in (item.split("=") for item in text.split(","))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--pictures", type=int, default=24)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--sweep", action="store_true", help="try local memory, vector widths and group sizes"
    )
    parser.add_argument(
        "--variant", type=variant, nargs="*", default=[], help="such as sao_lanes=64,sao_width=8"
    )
    arguments = parser.parse_args()

    placement = place(checked_options(device=arguments.device))
    if not (placement.runtime and placement.tuning):
        parser.error("there is no OpenCL device")
    tuning, bandwidth = placement.tuning, ceilings(placement.runtime, placement.transfer_name)[0]
    sweep = (CPU_SWEEP if placement.runtime.takes_cpu_shape else GPU_SWEEP) if arguments.sweep else []
    print(f"{placement.device_name}, memory {bandwidth:.0f} GB/s. Microseconds a picture:")
    for path in arguments.files:
        pictures = parsed_pictures(path, arguments.pictures, tuning.intra_schedule != IntraSchedule.IN_ORDER)

        def show(label: str, nanoseconds: Counter[str], count: int = len(pictures)) -> None:
            print(
                f"{label:44}" + "".join(f"{nanoseconds[stage] / count / 1e3:10.1f}" for stage in STAGES),
                flush=True,
            )

        print(f"{path.name:44}" + "".join(f"{stage:>10}" for stage in STAGES))
        times, expected = replay(pictures, placement, tuning, arguments.repeats)
        show("  as shipped", times)
        floor = Counter[str]()
        for picture in pictures:
            for stage, nbytes in least_traffic(picture.layout, picture.jobs[0].plan.header).items():
                floor[stage] += round(nbytes / bandwidth)
        show("  memory floor", floor)
        for changes in sweep + arguments.variant:
            times, md5 = replay(
                pictures, placement, dataclasses.replace(tuning, **changes), arguments.repeats
            )
            show("  " + ",".join(f"{name}={int(value)}" for name, value in changes.items()), times)
            if md5 != expected:
                raise SystemExit("that variant gives other frames")
    return 0


if __name__ == "__main__":
    sys.exit(main())
