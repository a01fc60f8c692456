"""What a comparison found, in plain words. Every figure here is one of its table, or a ratio of two."""

from hevcl.analysis.figures import offload_name
from hevcl.analysis.timeline import COPYING_MODES
from hevcl.analysis.wording import figure, mode_name, times
from hevcl.reports.ranking import Entry, Ranking

_SHORT_RUN_S = 0.1


def verdict_of(ranking: Ranking) -> str:
    if ranking.identical:
        return _winner(ranking)
    wrong = f"Wrong by {ranking.truth.basis}: {'; '.join(map(ranking.label, ranking.differing))}."
    return wrong if len(ranking.differing) == len(ranking.entries) else f"{wrong} {_winner(ranking)}"


def _winner(ranking: Ranking) -> str:
    best, host, tied = ranking.fastest, ranking.host, ranking.within_noise
    named = f"{_name(ranking, best)}, at {figure(best.fps)} fps"
    if len(ranking.contenders) == 1:
        return f"Only one setting {'ran' if ranking.identical else 'is right'}: {named}."
    if len(best.fps_repeats) == 1:
        return f"The fastest was {named}, but one run of each cannot tell that from noise."
    others = [entry for entry in tied if entry is not host]
    more = f" and {len(others) - 1} more" if len(others) > 1 else ""
    ties = f" It is tied with {ranking.label(others[0])}{more}." if others else ""
    if host is None:
        return f"The fastest is {named}.{ties}"
    if best is host:
        second = max((entry for entry in ranking.contenders if entry is not host), key=lambda e: e.fps)
        answer = "makes no clear difference" if tied else "does not pay"
        nearest = f" Next is {ranking.label(second)}, at {times(second.fps / host.fps)} its speed."
        return f"Offloading {answer}: the fastest is {named}.{ties or nearest}"
    gain = f"{times(best.fps / host.fps)} the host's speed"
    if any(entry is host for entry in tied):
        return f"Offloading makes no clear difference: the fastest is {named}, but {gain} is a tie.{ties}"
    return f"Offloading pays: the fastest is {named}, {gain}.{ties}"


def _name(ranking: Ranking, entry: Entry) -> str:
    return "the host alone" if entry is ranking.host else ranking.label(entry)


def remarks_on(ranking: Ranking) -> str:
    if len(ranking.differing) == len(ranking.entries):
        return _doubts(ranking)
    return " ".join(filter(None, (remark(ranking) for remark in (_doubts, _transfers, _cores, _device))))


def _doubts(ranking: Ranking) -> str:
    if count := len(ranking.disturbed):
        return (
            f"Other processes, or a quota, held the cores during {count} of the {len(ranking.entries)} "
            "settings, so compare again on an idle machine."
        )
    if (shortest := min(entry.profile.wall_s for entry in ranking.entries)) < _SHORT_RUN_S:
        return f"Runs of {figure(1e3 * shortest)} ms are mostly starting; without --repeat they last longer."
    return ""


def _best_offloaded(ranking: Ranking) -> Entry | None:
    offloaded = [entry for entry in ranking.contenders if entry.profile.run.offload]
    return max(offloaded, key=lambda entry: entry.fps, default=None)


def _transfers(ranking: Ranking) -> str:
    """For the best offload set: its best mode against plain copies, and against the slowest bus."""
    if not (best := _best_offloaded(ranking)) or len(best.fps_repeats) == 1:
        return ""
    run, parts = best.profile.run, []
    alike = [
        entry
        for entry in ranking.contenders
        if entry is not best
        and (entry.device, entry.profile.run.offload, entry.profile.run.kernels)
        == (best.device, run.offload, run.kernels)
        and entry.profile.run.transfer in COPYING_MODES
    ]
    for has_bus in (False, True):
        if own := [entry for entry in alike if bool(entry.profile.run.bus) == has_bus]:
            other = min(own, key=lambda entry: entry.fps)
            lead = f"{times(best.fps / other.fps)} as fast as" if ranking.leads(best, other) else "tied with"
            parts.append(f"{lead} {mode_name(other.profile.run)}")
    return f"For offload {offload_name(run.offload)}, {mode_name(run)} is {', and '.join(parts)}." * bool(
        parts
    )


def _cores(ranking: Ranking) -> str:
    best, host = _best_offloaded(ranking), ranking.host
    if not (best and host and best.profile.cpu_s_per_frame and host.profile.cpu_s_per_frame):
        return ""
    offloaded, alone = (figure(1e3 * (entry.profile.cpu_s_per_frame or 0)) for entry in (best, host))
    return f"A frame takes {offloaded} ms of CPU time with the fastest offloading, and {alone} ms with none."


def _device(ranking: Ranking) -> str:
    on_cpu = [entry.profile.machine.device_is_cpu for entry in ranking.entries if entry.profile.run.offload]
    return "The device is the CPU itself, so this says nothing of a GPU." if on_cpu and all(on_cpu) else ""
