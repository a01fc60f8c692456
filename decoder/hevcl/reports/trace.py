"""A run in Chrome's trace format, for Perfetto: a process for each resource, a thread for each track.

It has only the spans that were measured.
"""

from collections import defaultdict
from typing import Any

from hevcl.analysis.timeline import Run, Span
from hevcl.analysis.utilisation import POOLS, RESOURCE_NAMES, spans_by_resource
from hevcl.output.files import printable


def chrome_trace(run: Run) -> dict[str, Any]:
    events: list[dict[str, Any]] = []
    tid = 100  # clear of the process numbers: Perfetto takes a thread of that number for the main one
    for pid, (resource, spans) in enumerate(spans_by_resource(run).items(), 1):
        events.append(
            {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": RESOURCE_NAMES[resource]}}
        )
        events.append({"ph": "M", "name": "process_sort_index", "pid": pid, "args": {"sort_index": pid}})
        for number, lanes in enumerate(_lanes_by_track(run.timeline.measured(spans))):
            for depth, lane in enumerate(lanes):
                tid += 1
                name = f"{'thread' if resource in POOLS else 'queue'} {number}{' (overlap)' if depth else ''}"
                events.append(
                    {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}
                )
                events += [_slice(run, span) | {"pid": pid, "tid": tid} for span in lane]
    about = {"source": printable(run.source), "device": run.device, "transfer": run.transfer}
    return {"traceEvents": events, "displayTimeUnit": "ms", "otherData": about}


def _lanes_by_track(spans: list[Span]) -> list[list[list[Span]]]:
    """Viewers drop a slice that overlaps another without nesting, so each such goes to a further lane."""
    tracks: dict[int, list[list[Span]]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span.start_ns, span.end_ns)):
        lanes = tracks[span.track]
        lane = next((lane for lane in lanes if lane[-1].end_ns <= span.start_ns), None)
        if lane is None:
            lanes.append([span])
        else:
            lane.append(span)
    return [tracks[track] for track in sorted(tracks)]


def _slice(run: Run, span: Span) -> dict[str, Any]:
    kind = run.timeline.picture_types.get(span.picture)
    return {
        "ph": "X",
        "name": span.stage,
        "cat": span.resource,
        "ts": (span.start_ns - run.start_ns) / 1e3,
        "dur": (span.end_ns - span.start_ns) / 1e3,
        "args": {"picture": int(span.picture), "type": kind, "bytes": int(span.nbytes)},
    }
