"""Two saved results of one kind, beside each other."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from hevcl.analysis.pairs import CONFIDENCE, unpaired_ratio
from hevcl.analysis.wording import figure, file_name
from hevcl.errors import InputError, UsageError
from hevcl.reports.bandwidth_report import Bandwidth
from hevcl.reports.exactness import Exactness
from hevcl.reports.profile import Profile
from hevcl.reports.profile_report import profile_summary
from hevcl.reports.saved import Measured, Saved
from hevcl.reports.spreadsheet import Records
from hevcl.reports.tables import Report, Table


class Change(NamedTuple):
    name: str
    before: Sequence[float]  # the rate of each repeat; none if that file lacks it
    after: Sequence[float]

    @property
    def share(self) -> float | None:
        """The share by which the second is faster."""
        if not (self.before and self.after):
            return None
        return statistics.median_low(self.after) / statistics.median_low(self.before) - 1


class SideBySide:
    def __init__(self, names: tuple[str, str], first: Saved, second: Saved) -> None:
        if isinstance(first, Exactness) or isinstance(second, Exactness):
            raise UsageError("a check has no rates to set side by side")
        if type(first) is not type(second):
            raise UsageError(f"{names[0]} holds {_kind(first)}, and {names[1]} {_kind(second)}")
        self._names, self._saved = names, (first, second)
        has_one_input = not isinstance(first, list) or len(first) == len(second) == 1  # type: ignore[arg-type]
        before, after = _rates(first, has_one_input), _rates(second, has_one_input)
        self.changes = [Change(name, before.get(name, ()), after.get(name, ())) for name in before | after]

    def failure(self, percent: float) -> str | None:
        """Why the second does not pass a gate that allows it to be so much slower."""
        second, name = self._saved[1], self._names[1]
        if wrong := isinstance(second, list) and [each for each in second if not each.identical]:
            return f"{name} has wrong output: {wrong[0].label(wrong[0].differing[0])}"
        for saved, own_name in zip(self._saved, self._names, strict=True):
            if withheld := _withheld(saved):
                return (
                    f"{own_name} cannot be judged, as it was disturbed: other processes, or a quota, held "
                    f"the cores for {withheld:.0%} of the time that the decoder wanted them. Measure it again"
                )
        shared = [change for change in self.changes if change.share is not None]
        if not shared:
            raise InputError(f"{self._names[0]} and {name} have no figure in common")
        worst = min(shared, key=lambda change: change.share or 0)
        loss = -(worst.share or 0)
        return (
            f"{name} is {loss:.1%} slower, which is more than {percent:g}%: {worst.name}"
            if 100 * loss > percent
            else None
        )

    def records(self) -> Records:
        return [
            {"figure": c.name, "first": _median(c.before), "second": _median(c.after), "change": c.share}
            for c in self.changes
        ]

    def report(self) -> Report:
        (first, second), rows = self._saved, []
        for change in self.changes:
            interval = "-" if change.share is None else unpaired_ratio(change.after, change.before).interval
            share = "-" if change.share is None else f"{change.share:+.0%}"
            rows.append(
                [change.name, figure(_median(change.before)), figure(_median(change.after)), share, interval]
            )
        note = f"The interval, of {CONFIDENCE:.0%}, needs repeats, and cannot tell how the machine changed."
        unit = "GB/s" if isinstance(first, Bandwidth) else "Frames a second"
        tables = [Table(unit, ["", "first", "second", "change", "interval"], rows, note)]
        if isinstance(first, Profile) and isinstance(second, Profile):
            tables.append(_stage_table(first, second))
        summary = [
            line
            for word, name, saved in zip(("first", "second"), self._names, self._saved, strict=True)
            for line in (f"{word}: {file_name(name)}", *(f"  {line}" for line in _about(saved)))
        ]
        shares = [change.share for change in self.changes if change.share is not None]
        span = " to ".join(dict.fromkeys(f"{pick(shares):+.0%}" for pick in (min, max) if shares))
        finding = f"The second's speed differs by {span}." if shares else "They have no figure in common."
        doubts = " ".join(
            f"The {word} was disturbed: other processes, or a quota, held the cores."
            for word, saved in zip(("first", "second"), self._saved, strict=True)
            if _withheld(saved)
        )
        return Report("report", " and ".join(map(file_name, self._names)), summary, finding, doubts, tables)


def _withheld(saved: Measured) -> float:
    """Of its most disturbed run, or 0."""
    if isinstance(saved, Bandwidth):
        return 0
    profiles = [saved] if isinstance(saved, Profile) else [e.profile for each in saved for e in each.entries]
    return max((each.load.withheld or 0) * each.load.is_disturbed for each in profiles)


def _kind(saved: Measured) -> str:
    return (
        "a profile"
        if isinstance(saved, Profile)
        else "a comparison"
        if isinstance(saved, list)
        else "bandwidth"
    )


def _median(rates: Sequence[float]) -> float | None:
    return statistics.median_low(rates) if rates else None


def _rates(saved: Measured, has_one_input: bool) -> dict[str, Sequence[float]]:
    if isinstance(saved, Profile):
        return {"the whole decode": [saved.fps]}
    if isinstance(saved, Bandwidth):
        return {f"{rate.question}: {rate.job}, {rate.way}": [rate.gbps] for rate in saved.every_rate()}
    names = [file_name(each.source) for each in saved]
    names = names if len(set(names)) == len(names) else [each.source for each in saved]
    return {
        ("" if has_one_input else f"{name}: ") + each.label(entry): entry.fps_repeats
        for name, each in zip(names, saved, strict=True)
        for entry in each.entries
    }


def _about(saved: Measured) -> list[str]:
    if isinstance(saved, Profile):
        return [file_name(saved.run.source), *profile_summary(saved)]
    if isinstance(saved, Bandwidth):
        return [saved.device, *([str(saved.provenance)] if saved.provenance else [])]
    stamp = saved[0].entries[0].profile.provenance
    return [f"{file_name(each.source)}: {each.verdict}" for each in saved] + ([str(stamp)] if stamp else [])


def _stage_table(first: Profile, second: Profile) -> Table:
    rows = []
    for name in first.stages | second.stages:
        both = [each.stages.get(name) for each in (first, second)]
        times = [stage.frame_ms.mean if stage else 0 for stage in both]
        if any(times):
            places = " to ".join(dict.fromkeys(stage.where for stage in both if stage))
            rows.append(
                [name, places, *map(figure, times), f"{times[1] / times[0] - 1:+.0%}" if times[0] else "-"]
            )
    return Table(
        "Stages, mean ms a frame", ["stage", "where", "first", "second", "change"], rows, text_columns=2
    )
