"""A profile's first table: how busy each resource was, and with what. It has every figure of the finding."""

from hevcl.analysis.figures import Figures
from hevcl.analysis.timeline import resource_of
from hevcl.analysis.utilisation import POOLS, RESOURCE_NAMES, StageFigures, thread_count
from hevcl.analysis.wording import figure, size
from hevcl.reports.tables import Table


def load_table(profile: Figures) -> Table:
    load, limit, rows, marked = profile.load, profile.diagnosis.limit, list[list[str]](), None
    shown = {name: stage for name, stage in profile.stages.items() if stage.busy_ms or stage.bytes}
    for resource, share in load.busy.items():
        count = thread_count(profile.run, resource) if resource in POOLS[1:] else 0
        head = [RESOURCE_NAMES[resource] + f" ({count})" * bool(count), f"{share:.0%}"]
        for name, stage in shown.items():
            if resource_of(name, on_device=stage.where == "device") == resource:
                marked = len(rows) if name == profile.bottleneck and limit != "latency" else marked
                rows.append([*head, name, *_cells(profile, stage)])
                head = ["", ""]
        if head[0]:
            rows.append([*head, "", "", "", ""])
    sums = {
        "parsing and host stages": load.workers if "host" in load.busy else None,
        "upload or download": load.bus if limit == "bus" else None,
        "held by pageable copies": load.blocked if limit == "bus" and load.blocked else None,
        f"CPU cores ({profile.machine.cores}), about": load.cores,
        "cores held by others": load.withheld if load.is_disturbed else None,
    }
    rows += [[name, f"{share:.0%}", "", "", "", ""] for name, share in sums.items() if share is not None]
    columns = ["resource", "busy", "stage", "ms", "bytes", "GB/s"]
    note = "Busy is a share of the wall time. ms and bytes are a frame's; stages overlap."
    if "critical path" in profile.diagnosis.finding:
        path = profile.critical_path
        others = [name for name in path if name not in {row[2] for row in rows}]
        rows += [["", "", name, "", "", ""] for name in others]
        columns, rows = (
            [*columns, "path"],
            [[*row, f"{path[row[2]]:.0%}" if row[2] in path else ""] for row in rows],
        )
        note += " Path is the share of the critical path, by the model."
    if untimed := profile.timeline.untimed:
        count = len(profile.timeline.picture_types)
        note += f" The device was timed in {count - len(untimed)} of {count} pictures; bytes count them all."
    return Table("", columns, rows, note, text_columns=3, marked=marked)


def _cells(profile: Figures, stage: StageFigures) -> list[str]:
    spread = "" if stage.spread is None else f" ±{stage.spread:.0%}"
    nbytes = size(stage.bytes / profile.frames) if stage.bytes or stage.where == "bus" else "-"
    return [figure(stage.frame_ms.mean) + spread, nbytes, figure(stage.gbps)]
