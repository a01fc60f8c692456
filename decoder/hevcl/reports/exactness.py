"""The result of `hevcl check`: whether a device decodes exactly in each transfer mode and offload set."""

from dataclasses import asdict, dataclass
from typing import Any

from hevcl.analysis.figures import SCHEMA
from hevcl.analysis.provenance import Provenance
from hevcl.analysis.wording import file_name
from hevcl.reports.tables import Report, Table

_MOST_LISTED = 10


@dataclass(frozen=True)
class Decode:
    source: str
    offload: str
    transfer: str
    in_bundles: bool  # small pictures shared their launches, as they do among many videos
    fault: str | None  # None if it was exact

    @property
    def placement(self) -> str:
        return self.offload + " in bundles" * self.in_bundles

    def __str__(self) -> str:
        return f"{file_name(self.source)}, offload {self.placement} with {self.transfer}: {self.fault}"


@dataclass(frozen=True)
class Exactness:
    device: str
    modes: dict[str, str]  # what the driver does with each, or why it has none
    truth: str  # what the frames were held against
    decodes: tuple[Decode, ...]
    provenance: Provenance

    @property
    def faults(self) -> list[Decode]:
        return [each for each in self.decodes if each.fault]

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "exact": not self.faults, **asdict(self)}

    def report(self) -> Report:
        faults, count = self.faults, len(self.decodes)
        streams = len({each.source for each in self.decodes})
        finding = f"NOT EXACT: {len(faults)} of {count} decodes went wrong."
        if not faults:
            finding = "Exact in every offload set, and in every transfer mode that the device has."
        summary = [f"{count} decodes of {streams} stream{'s' * (streams > 1)}, held against {self.truth}"]
        columns = ["transfer", "what the driver does", "offload sets", "decodes", "wrong"]
        tables = [Table("", columns, [self._row(mode) for mode in self.modes], text_columns=2)]
        if faults:
            rows = [
                [file_name(each.source), each.placement, each.transfer, str(each.fault)] for each in faults
            ]
            note = f"And {len(rows) - _MOST_LISTED} more, which --json saves." * (len(rows) > _MOST_LISTED)
            columns = ["stream", "offload", "transfer", "fault"]
            tables.append(Table("What went wrong", columns, rows[:_MOST_LISTED], note, text_columns=4))
        return Report("check", self.device, [*summary, str(self.provenance)], finding, "", tables)

    def _row(self, mode: str) -> list[str]:
        own = [each for each in self.decodes if each.transfer == mode]
        counts = len({each.offload for each in own}), len(own), sum(bool(each.fault) for each in own)
        return [mode, self.modes[mode], *(str(count) if own else "-" for count in counts)]
