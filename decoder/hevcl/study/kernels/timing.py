"""Times each kernel alone on a stream's first pictures: as shipped, as edited, and with other tunings."""

import hashlib
import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hevcl.analysis.pairs import CONFIDENCE, paired_ratio
from hevcl.analysis.wording import figure
from hevcl.container.source import Source
from hevcl.errors import DeviceError
from hevcl.opencl.allocations import device_buffer
from hevcl.opencl.bandwidth import memory_ceiling
from hevcl.opencl.runtime import Runtime, device_errors
from hevcl.reports.tables import Table
from hevcl.stages import STAGES, order
from hevcl.stages.device.by_hand import DECODING, Launcher, plan_for
from hevcl.stages.device.folder import OwnKernels
from hevcl.stages.device.kernels import Kernels
from hevcl.stages.device.program import tuning_for
from hevcl.stages.device.tuning import IntraSchedule, Tuning
from hevcl.study.plans import Parsed, count_units, facts, least_traffic, parsed_pictures

Change = dict[str, Any]

_WIDTHS = {"transform": (4, 8), "inter": (4, 8, 16), "deblock": (4, 8), "sao": (4, 8, 16)}
_LEAST_CHANGE = 0.02  # one kernel can differ from itself by half of this, with other buffers
_GPU_LANES = (32, 64, 128, 256)
# PoCL 3 crashes while it compiles the inter kernel for more than one work-item a group.
_CPU_LANES = {"transform": (1, 8), "deblock": (1, 8), "sao": (1, 8)}


class Contender(NamedTuple):
    tuning: Tuning
    own: OwnKernels | None = None


class Duel(NamedTuple):
    """Microseconds a picture, by stage, for each turn."""

    before: dict[str, list[float]]
    after: dict[str, list[float]]
    is_same: bool  # the two gave the same pictures

    def cells(self, stage: str) -> list[str]:
        before, after = self.before[stage], self.after[stage]
        ratio = paired_ratio(after, before)
        is_clear = ratio.is_clear and abs(ratio.value - 1) > _LEAST_CHANGE
        verdict = "within the noise" if not is_clear else "faster" if ratio.value < 1 else "slower"
        means = [figure(statistics.geometric_mean(times)) for times in (before, after)]  # whose ratio it is
        return [*means, ratio.change, ratio.interval, verdict if self.is_same else "OTHER PICTURES"]


class Pictures:
    """A stream's first pictures on the device, as far as they have one layout."""

    def __init__(self, source: Source, runtime: Runtime, frames: int) -> None:
        self.runtime = runtime
        sorts_intra = tuning_for(runtime).has_tickets
        parsed = parsed_pictures(source, count_units(source, frames), sorts_intra=sorts_intra)
        self.parsed: list[Parsed] = list(next(itertools.groupby(parsed, lambda each: each.layout.key))[1])
        self._layout = layout = self.parsed[0].layout
        self._grey = np.zeros(layout.nbytes, np.uint8)
        layout.fill_with_grey(self._grey)
        self._frames = {each.coded.number: device_buffer(runtime, layout.nbytes) for each in self.parsed}
        self._unfiltered = device_buffer(runtime, layout.nbytes)
        self._residuals = device_buffer(runtime, layout.residual_bytes)

    def duel(self, before: Contender, after: Contender, turns: int) -> Duel:
        decodes = [self.decoder(before), self.decoder(after)]
        digests = [decode(True)[1] for decode in decodes]  # which also warms both up
        times: list[dict[str, list[float]]] = [{}, {}]
        for turn in range(turns):
            for side in (0, 1)[:: -1 if turn % 2 else 1]:
                for stage, nanoseconds in decodes[side](False)[0].items():
                    times[side].setdefault(stage, []).append(max(nanoseconds, 1) / len(self.parsed) / 1e3)
        return Duel(times[0], times[1], digests[0] == digests[1])

    def decoder(self, contender: Contender) -> Callable[[bool], tuple[Counter[str], str]]:
        """A function that gives nanoseconds by stage, and on request the md5 of the pictures."""
        tuning, layout = contender.tuning, self._layout
        kernels = Kernels(self.runtime, layout, tuning, DECODING, own=contender.own)
        launcher = Launcher(self.runtime, layout, kernels, timed=True)
        ordered = [(each, plan_for(tuning, plan)) for each in self.parsed for plan in each.plans]
        plans = [(each, plan, launcher.upload(plan.data)) for each, plan in ordered]
        if not tuning.transform_uses_local:
            launcher.make_room_for_tiles(max(plan.header.transform_blocks_count for _, plan, _ in plans))
        steps = order.steps_for(STAGES, tuning.has_tickets, layout.format.screen_content)
        grey = launcher.upload(self._grey)

        def decode(digests: bool) -> tuple[Counter[str], str]:
            times, digest = Counter[str](), hashlib.md5(usedforsecurity=False)
            for buffer in (
                self._frames.values() if digests else ()
            ):  # or the last contender's samples would pass
                launcher.write(buffer, self._grey)
            for each, plan, buffer in plans:
                work, frame = facts(plan), self._frames[each.coded.number]
                references = [self._frames.get(source, grey) for source in each.sources]
                target = self._unfiltered if work & order.HAS_SAO else frame
                buffers = {"plan": buffer, "residuals": self._residuals, "target": target, "frame": frame}
                for operation in steps["operation"][steps["is_for"] & work != 0].tolist():
                    launcher.launch(operation, plan, references, None, (0, 0), **buffers)
                for stage, _, event in launcher.take_commands():
                    times[stage] += event.profile.end - event.profile.start
                for plane in layout.views(launcher.download(frame)) if digests else ():
                    digest.update(np.ascontiguousarray(plane).data)
            return times, digest.hexdigest()

        return decode


def before_and_after(pictures: Pictures, own: OwnKernels, turns: int) -> tuple[Table, bool]:
    """The second value is whether both gave the same pictures."""
    runtime, traffic = pictures.runtime, Counter[str]()
    duel = pictures.duel(Contender(tuning_for(runtime)), Contender(tuning_for(runtime, own), own), turns)
    for each in pictures.parsed:
        for plan in each.plans:
            traffic.update(least_traffic(each.layout, plan.header))
    ceiling = memory_ceiling(runtime)
    floor = {stage: nbytes / ceiling.gbps / len(pictures.parsed) / 1e3 for stage, nbytes in traffic.items()}
    rows = [[stage, figure(floor[stage]), *duel.cells(stage)] for stage in STAGES if stage in duel.before]
    note = (
        f"Microseconds a picture, over {len(pictures.parsed)} pictures: the geometric mean of {turns} turns. "
        f"The interval is a paired one, of {CONFIDENCE:.0%}. The floor is the stage's least traffic at the "
        f"memory's {figure(ceiling.gbps)} GB/s (spread {ceiling.spread:.0%}). "
        "Drawing the maps counts as deblock."
    )
    columns = ["stage", "floor", "shipped", "yours", "change", "interval", "verdict"]
    return Table(runtime.name, columns, rows, note), duel.is_same


def changes_for(runtime: Runtime, tuning: Tuning, stage: str) -> Iterator[Change]:
    lanes = _CPU_LANES.get(stage, ()) if tuning.on_cpu else _GPU_LANES
    changes: list[Change] = [
        {f"{stage}_lanes": count}
        | ({"deblock_batch": count} if stage == "deblock" and not tuning.on_cpu else {})
        for count in lanes
        if count <= runtime.device.max_work_group_size
    ]
    has_waves = tuning.intra_schedule == IntraSchedule.BY_WAVE
    if stage == "intra" and has_waves:
        changes += [{"intra_teams": count} for count in (1, 2, 4, 8)]
    changes += [{f"{stage}_width": width} for width in _WIDTHS.get(stage, ())]
    if hasattr(tuning, name := f"{stage}_uses_local") and (stage != "intra" or has_waves):
        changes.append({name: not getattr(tuning, name)})
    return (change for change in changes if replace(tuning, **change) != tuning)


def sweep(pictures: Pictures, own: OwnKernels, turns: int, progress: Callable[[], None]) -> Table:
    """One build tries a change to each kernel. Only if that fails is each built alone."""
    tuning = tuning_for(pictures.runtime, own)
    rows: dict[str, list[list[str]]] = {stage: [] for stage in STAGES}

    def attempt(changes: dict[str, Change]) -> None:
        changed = replace(
            tuning, **{name: value for each in changes.values() for name, value in each.items()}
        )
        try:
            with device_errors():
                duel = pictures.duel(Contender(tuning, own), Contender(changed, own), turns)
        except DeviceError:
            duel = None
        progress()
        for stage, change in changes.items():
            label = ", ".join(f"{name} = {str(value).lower()}" for name, value in change.items())
            if len(changes) > 1 and not (duel and duel.is_same):
                attempt({stage: change})
            elif duel is None:
                rows[stage].append([label, "-", "-", "-", "-", "does not build or run"])
            elif stage in duel.before:
                rows[stage].append([label, *duel.cells(stage)])

    for together in itertools.zip_longest(
        *(changes_for(pictures.runtime, tuning, stage) for stage in STAGES)
    ):
        attempt({stage: change for stage, change in zip(STAGES, together, strict=True) if change})
    columns = ["setting", "yours", "with it", "change", "interval", "verdict"]
    note = "The time of the kernel that the setting is for. Set what is faster in tuning.toml."
    note += " Decoding cannot do without transform_uses_local, which only shows what local memory gains."
    return Table("Other tunings", columns, [row for own_rows in rows.values() for row in own_rows], note)
