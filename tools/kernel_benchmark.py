"""Times each kernel alone on a stream's first pictures, beside its memory floor.

The pictures are parsed first. Then their kernels run one after the other on one queue, timed by
OpenCL events; a figure is the fastest of the repeats, as a mean over the pictures. With --sweep,
each variant changes one tuning parameter, and must give the same frames.
"""

import argparse
import contextlib
import dataclasses
import hashlib
import sys
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hevcl.api.options import Options
from hevcl.container.source import open_source
from hevcl.engine.reconstruction import _facts
from hevcl.engine.settings import Settings
from hevcl.engine.stream import Stream
from hevcl.opencl.allocations import device_buffer
from hevcl.opencl.bandwidth import ceilings
from hevcl.plan.layout import Layout
from hevcl.plan.records import Plan
from hevcl.profiling.recorder import least_traffic
from hevcl.sequence.headers import HeaderPass
from hevcl.stages import STAGES, order
from hevcl.stages.device.kernels import Kernels
from hevcl.stages.device.tuning import IntraSchedule, Tuning
from hevcl.stages.placement import Placement
from hevcl.syntax.active_sets import layout_of
from launching import DECODING, Launcher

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


class Picture(NamedTuple):
    number: int
    poc: int
    layout: Layout
    plan: Plan
    sources: list[int]  # the numbers of other pictures, by slot


def parsed_pictures(path: Path, count: int, sorts_intra: bool) -> list[Picture]:
    """The first ones in decoding order, as far as they have one layout."""
    settings = Settings(threads=1, pixels=False, is_detailed=True)
    placement = Placement(("intra",), tuning=Tuning()) if sorts_intra else Placement()
    pictures: list[Picture] = []
    with open_source(path) as source, contextlib.ExitStack() as stack:
        headers, stream = HeaderPass(source.batches(), source.name), None
        while not headers.has_ended:
            for run in headers.read()[0]:
                stream = stream or stack.enter_context(
                    contextlib.closing(Stream(settings, placement, run.sps))
                )
                for index in range(len(run.table)):
                    if len(pictures) == count or layout_of(run.sps).key != stream.layout.key:
                        return pictures
                    stream.submit(run._replace(table=run.table[index : index + 1]))
                    while not (collected := stream.collect()):
                        pass
                    about, detail = collected[0].about, collected[0].detail
                    plan = Plan(detail.plans[0].data.copy())
                    pictures.append(Picture(about.number, about.poc, stream.layout, plan, detail.sources))
    return pictures


def replay(
    pictures: list[Picture], placement: Placement, tuning: Tuning, repeats: int
) -> tuple[Counter[str], str]:
    """Nanoseconds by stage, and the md5 of the pictures."""
    runtime, layout = placement.runtime, pictures[0].layout
    assert runtime
    launcher = Launcher(runtime, layout, Kernels(runtime, layout, tuning, DECODING), timed=True)
    if not tuning.transform_uses_local:
        launcher.make_room_for_tiles(max(picture.plan.header.transform_blocks_count for picture in pictures))
    steps = order.steps_for(STAGES, tuning.intra_schedule == IntraSchedule.BY_TICKET)
    plans = {picture.number: launcher.upload(picture.plan.data) for picture in pictures}
    frames = {picture.number: device_buffer(runtime, layout.nbytes) for picture in pictures}
    unfiltered, residuals = (
        device_buffer(runtime, layout.nbytes),
        device_buffer(runtime, layout.residual_bytes),
    )
    fastest: dict[tuple[int, int], tuple[int, str]] = {}
    for _ in range(repeats):
        for picture in pictures:
            number, plan = picture.number, picture.plan
            facts, frame = _facts.py_func(plan.header), frames[number]  # type: ignore[attr-defined]
            references = [frames.get(source) for source in picture.sources]
            target = unfiltered if facts & order.HAS_SAO else frame
            buffers = {"plan": plans[number], "residuals": residuals, "target": target, "frame": frame}
            for operation in steps["operation"][steps["is_for"] & facts != 0].tolist():
                launcher.launch(operation, plan, references, band=(0, 0), **buffers)
            for index, (stage, _, event) in enumerate(launcher.take_commands()):
                timing = event.profile.end - event.profile.start, stage
                fastest[number, index] = min(fastest.get((number, index), timing), timing)
    digest = hashlib.md5(usedforsecurity=False)
    for frame in list(frames.values())[-2:]:  # they depend on the others
        for plane in layout.views(launcher.download(frame)):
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

    placement = Options(device=arguments.device, offload="all").placement()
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
            for stage, nbytes in least_traffic(picture.layout, picture.plan.header).items():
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
