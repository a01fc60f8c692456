"""Figures as CSV: a row for each stage, setting or measurement."""

import csv
import io
from dataclasses import asdict
from typing import Any

from hevcl.analysis.figures import Figures, offload_name
from hevcl.analysis.payoff import TRANSFERS
from hevcl.output.files import printable

Records = list[dict[str, Any]]


def csv_text(records: Records) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for record in records for key in record)))
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in record.items()} for record in records)
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def setting_record(profile: Figures) -> dict[str, Any]:
    run = profile.run
    setting = {"source": run.source, "device": run.device, "offload": offload_name(run.offload)}
    return setting | {
        "transfer": run.transfer,
        "emulated_bus_gbps": run.bus,
        "kernels": run.kernels,
        "threads": run.threads,
        "frames": run.frames,
        "fps": profile.fps,
    }


def stage_records(profile: Figures) -> Records:
    records = []
    for name, stage in profile.stages.items():
        record = setting_record(profile) | {"stage": name, "where": stage.where}
        record |= {f"{key}_ms": value for key, value in asdict(stage.frame_ms).items()}
        record |= {"bytes": stage.bytes, "gbps": stage.gbps, "ceiling_gbps": stage.ceiling_gbps}
        if payoff := profile.payoff and profile.payoff.stages.get(name):
            record |= {"host_ms": payoff.host_ms, "device_ms": payoff.device_ms, "net_ms": payoff.net_ms}
            record |= {f"{kind.replace(' ', '_')}_ms": payoff.transfer_ms[kind] for kind in TRANSFERS}
        records.append(record)
    return records
