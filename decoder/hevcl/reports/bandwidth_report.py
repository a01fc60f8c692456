"""A device's bandwidth: its figures, and what to make of them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from hevcl.analysis.figures import SCHEMA
from hevcl.analysis.provenance import Provenance
from hevcl.analysis.wording import figure, times
from hevcl.opencl import rates
from hevcl.opencl.rates import MemoryRate, TransferRate, Trial
from hevcl.reports.tables import NOISY, Report, Table

_LEAST_LEAD = 1.05  # a smaller one is not worth changing a kernel for
_MUCH_SLOWER = 0.67  # of the host's rate in ordinary memory
_TITLES = {
    rates.GROUPS: ("By work-items a group, with vectors of 16 bytes", "pattern"),
    rates.PLANES: ("Planar against interleaved, in useful bytes", "reading"),
    rates.FILTERS: ("A neighbourhood filter", "filter"),
    rates.TILES: ("Transposes", "tile"),
    rates.HOST_ACCESS: ("The host, in each mode's memory", "one core"),
}


@dataclass(frozen=True)
class Bandwidth:
    device: str
    memory: list[MemoryRate]
    transfers: list[TransferRate]
    unavailable: dict[str, str]  # the reason, by mode
    trials: tuple[Trial, ...] = ()
    provenance: Provenance | None = None

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self), "advice": advice(self)}

    def every_rate(self) -> list[Trial]:
        """All rates, in one form. A spread that was not saved is 0."""
        every = [
            Trial("vector width", r.pattern, f"{r.vector_bytes} B", r.gbps, r.spread or 0)
            for r in self.memory
        ]
        for rate in self.transfers:
            size = _size(rate.nbytes)
            every.append(
                Trial("transfer", f"upload of {size}", rate.mode, rate.upload_gbps, rate.upload_spread or 0)
            )
            every.append(
                Trial(
                    "transfer",
                    f"download of {size}",
                    rate.mode,
                    rate.download_gbps,
                    rate.download_spread or 0,
                )
            )
        return [*every, *self.trials]


def _size(nbytes: int) -> str:
    return f"{nbytes >> 20} MiB" if nbytes >= 1 << 20 else f"{nbytes >> 10} KiB"


def _by_job(trials: Iterable[Trial], question: str) -> dict[str, list[Trial]]:
    jobs: dict[str, list[Trial]] = {}
    for trial in trials:
        if trial.question == question:
            jobs.setdefault(trial.job, []).append(trial)
    return jobs


def _choice(ways: list[Trial]) -> str:
    """By the rates as they stand. Unsteady tries add a doubt, and never make two rates equal."""
    best, slowest = max(ways, key=lambda way: way.gbps), min(way.gbps for way in ways)
    leaders = [way for way in ways if way.gbps * _LEAST_LEAD >= best.gbps]
    if len(leaders) == len(ways):
        return "it makes no difference"
    runner_up = max(way.gbps for way in ways if way not in leaders)
    doubt = ", though unsteadily" if best.gbps * (1 - best.spread) < runner_up else ""
    names = " or ".join(way.way for way in leaders)
    return f"take {names} ({times(best.gbps / slowest)} the slowest{doubt})"


def _host_advice(jobs: dict[str, list[Trial]]) -> str:
    slow = [
        f"does not {job} {way.way} memory in place ({way.gbps / ways[0].gbps:.0%} of the usual rate)"
        for job, ways in jobs.items()
        for way in ways[1:]
        if way.gbps < _MUCH_SLOWER * ways[0].gbps
    ]
    if slow:
        return f"Best if the host {', and '.join(slow)}."
    return "No mode's memory is much slower than ordinary memory: use frames in place."


def advice(bandwidth: Bandwidth) -> dict[str, str]:
    """A sentence for each question."""
    every, sentences = bandwidth.every_rate(), {}
    for question in dict.fromkeys(trial.question for trial in every):
        jobs = {job: ways for job, ways in _by_job(every, question).items() if len(ways) > 1}
        if question == "transfer":
            jobs = dict(list(jobs.items())[-2:])  # the size of a frame
        elif question == rates.TILES:
            ways = [
                Trial(question, "", f"{t.way} of {t.job}", t.gbps, t.spread)
                for own in jobs.values()
                for t in own
            ]
            jobs = {"a transpose": ways}
        if question == rates.HOST_ACCESS:
            sentences[question] = _host_advice(jobs)
        elif jobs:
            sentences[question] = " ".join(f"For {job}, {_choice(ways)}." for job, ways in jobs.items())
    return sentences


def _cell(gbps: float, spread: float | None) -> str:
    return figure(gbps) + (f" -{spread:.0%}" if spread else "")


def _grid(title: str, corner: str, jobs: dict[str, list[Trial]], note: str) -> Table:
    cells = {(job, t.way): _cell(t.gbps, t.spread) for job, ways in jobs.items() for t in ways}
    names, ways = list(jobs), list(dict.fromkeys(way for _, way in cells))
    if len(ways) > 2 * len(names) + 2:  # or it would be too wide
        return Table(
            title,
            [corner, *names],
            [[way, *(cells.get((job, way), "-") for job in names)] for way in ways],
            note,
        )
    return Table(
        title, [corner, *ways], [[job, *(cells.get((job, way), "-") for way in ways)] for job in names], note
    )


def bandwidth_report(bandwidth: Bandwidth) -> Report:
    every, sentences = bandwidth.every_rate(), advice(bandwidth)
    titles = {"vector width": ("Memory, by the width of a vector", "pattern"), **_TITLES}
    tables = [
        _grid(title, corner, jobs, sentences.get(question, ""))
        for question, (title, corner) in titles.items()
        if (jobs := _by_job(every, question))
    ]
    rows = [
        [
            *(r.mode, r.sharing, _size(r.nbytes)),
            *(_cell(r.upload_gbps, r.upload_spread), _cell(r.download_gbps, r.download_spread)),
            *(figure(r.copy_upload_gbps), figure(r.copy_download_gbps)),
        ]
        for r in bandwidth.transfers
    ]
    note = (
        "Up and down have one kernel's pass over the data in every row, and the last two columns have none."
    )
    if not bandwidth.trials:
        note = "This file has a kernel's pass only in the rows that copy nothing, so those look too slow."
    notes = [note, sentences.get("transfer", "")] if bandwidth.trials else [note]
    notes += [f"{mode} is unavailable: {reason}." for mode, reason in bandwidth.unavailable.items()]
    columns = ["mode", "the driver", "size", "up", "down", "copy up", "copy down"]
    tables.append(Table("Transfers", columns, rows, " ".join(notes), text_columns=2))

    summary = ["GB/s of the best try. Three tries in four came within the share behind it."]
    summary += [str(bandwidth.provenance)] if bandwidth.provenance else []
    noisy = sum(trial.spread > NOISY for trial in every)
    finding = (
        f"{noisy} of {len(every)} rates spread by more than {NOISY:.0%}, and may differ much in another run."
    )
    return Report("bandwidth", bandwidth.device, summary, finding if noisy else "", "", tables)
