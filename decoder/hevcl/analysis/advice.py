"""What to change, and what that gains. The model proposes changes, and the promising ones are tried."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from hevcl.analysis.projection import Projector
from hevcl.analysis.timeline import Run
from hevcl.analysis.utilisation import Hardware, wall_ns
from hevcl.analysis.wording import figure

WORTHWHILE = 0.1  # a smaller gain is lost in the noise of one run
_SHORT_RUN_NS = 500_000_000
_FRAMES_STAY = "--output device"
DISTURBED_TRIALS = (
    "Other processes, or a quota, held the cores while other settings were tried. "
    "For advice, profile again on an idle machine."
)


@dataclass(frozen=True)
class Remedy:
    """Gains are shares of the frame rate. One that is no flag cannot be tried."""

    change: str
    replayed_gain: float | None = None
    measured_gain: float | None = None

    @property
    def is_flag(self) -> bool:
        return self.change.startswith("--")

    @property
    def gain(self) -> float:
        return self.replayed_gain or 0 if self.measured_gain is None else self.measured_gain


@dataclass(frozen=True)
class BetterMode:
    """The transfer mode that `auto` takes, if that is not the run's. Shared memory is infinitely fast."""

    name: str
    gbps: tuple[float, float]


def find_remedies(
    projector: Projector,
    machine: Hardware,
    better_mode: BetterMode | None,
    tried: dict[str, Run],
    attempt: Callable[..., Run],
) -> list[Remedy]:
    """The largest gain first. `tried` has runs by their flag, and `attempt` makes one with other options."""
    run = projector.run
    remedies = [Remedy(flag, measured_gain=other.fps / run.fps - 1) for flag, other in tried.items()]
    for change, conditions, options in _proposals(projector, machine, better_mode):
        if change not in tried:
            gain = projector.fps(**conditions) / run.fps - 1
            is_tried = options and gain >= WORTHWHILE
            remedies.append(Remedy(change, gain, attempt(**options).fps / run.fps - 1 if is_tried else None))
    return sorted(remedies, key=lambda remedy: -remedy.gain)


def _proposals(
    projector: Projector, machine: Hardware, better_mode: BetterMode | None
) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Each in words, as the model's conditions, and as options of a run."""
    run, limits = projector.run, projector.run.timeline.limits
    if limits[-1].threads > run.threads:
        threads, width, depth = limits[-1][:3]
        yield (
            f"--threads {threads}",
            {"threads": threads, "width": width, "depth": depth},
            {"threads": threads},
        )
    elif not machine.device_is_cpu:
        yield "twice the cores", {"threads": 2 * run.threads, "cores": 2 * projector.as_recorded.cores}, {}
    up, down = projector.reached_gbps
    if min(up, down) == math.inf:
        return
    yield "a bus twice as fast", {"gbps": (2 * up, 2 * down)}, {}
    if better_mode:
        conditions = {"gbps": better_mode.gbps, "copies_are_staged": False}
        yield f"--transfer {better_mode.name}", conditions, {"transfer": better_mode.name}
    if run.output == "host" and {"inter", "sao"} <= set(run.offload):
        yield _FRAMES_STAY, {"downloads_frames": False}, {"output": "device"}


def advice_of(run: Run, remedies: list[Remedy], host_fps: float | None) -> str:
    worthwhile = [remedy for remedy in remedies if remedy.gain >= WORTHWHILE]
    flags, sentences = [remedy for remedy in worthwhile if remedy.is_flag], []
    for remedy in flags:
        gain = f"{remedy.change}: {remedy.gain:+.0%} when tried, {figure(run.fps * (1 + remedy.gain))} fps."
        if remedy.change != _FRAMES_STAY:
            sentences.append(f"Use {gain}")
            break
        sentences.append(f"If the frames are used on the device, use {gain}")
    if not flags:
        sentences.append(f"No other setting gains {WORTHWHILE:.0%}.")
    if worthwhile and all(remedy.change == _FRAMES_STAY for remedy in flags):
        sentences += [
            f"By the model, {r.change} would give {r.gain:+.0%}." for r in worthwhile if not r.is_flag
        ][:1]
    if host_fps and not any("--offload none" in sentence for sentence in sentences):
        gain = f"{run.fps / host_fps - 1:+.0%}"
        sentences.insert(0, f"Offloading gives {gain} against the host alone, at {figure(host_fps)} fps.")
    if wall_ns(run) < _SHORT_RUN_NS:
        sentences.append(
            "A run this short is noisy, and spends much of its time starting: leave out --repeat."
        )
    return " ".join(sentences)
