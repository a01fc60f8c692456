"""The charts of one run."""

import numpy as np
from matplotlib.colors import to_rgba

from hevcl.analysis.figures import Figures
from hevcl.analysis.intervals import clipped, merged
from hevcl.analysis.utilisation import (
    POOLS,
    RESOURCE_NAMES,
    pace_setting,
    spans_by_resource,
    thread_count,
    wall_ns,
)
from hevcl.reports.charts.style import INK, PLACES, canvas, image, legend

_BINS = 160
_CLOSE_UP_SPANS = 600
_STAGES = {
    "demux": "#bbbbbb",
    "headers": "#555555",
    "entropy": "#4477aa",
    "submit": "#99ccee",
    "upload": "#ee7733",
    "transform": "#228866",
    "inter": "#99cc66",
    "intra": "#aa3377",
    "deblock": "#ccaa22",
    "sao": "#8877cc",
    "download": "#cc3311",
}


def close_up_window(profile: Figures) -> tuple[int, int]:
    """The middle of the run, as much as can be drawn span by span."""
    run = profile.run
    starts = sorted(span.start_ns for span in clipped(run.timeline.spans, run.start_ns, run.end_ns))
    if len(starts) <= _CLOSE_UP_SPANS:
        return run.start_ns, run.start_ns + wall_ns(run)
    first = (len(starts) - _CLOSE_UP_SPANS) // 2
    return starts[first], max(starts[first + _CLOSE_UP_SPANS], starts[first] + 1)


def load_chart(profile: Figures) -> bytes:
    """How busy each resource was, over the whole run."""
    run, by_resource = profile.run, spans_by_resource(profile.run)
    edges = np.linspace(0, wall_ns(run), _BINS + 1)
    with canvas(0.7 + 0.42 * len(by_resource)) as (page, axes):
        for row, (resource, spans) in enumerate(by_resource.items()):
            pool = resource in POOLS
            stretches = (
                [(span.start_ns, span.end_ns) for span in pace_setting(resource, spans)]
                if pool
                else merged(spans)
            )
            starts, ends = (np.array(stretches) - run.start_ns).T
            done = [np.clip(edge - starts, 0, ends - starts).sum() for edge in edges]
            share = np.minimum(
                np.diff(done) / np.diff(edges) / (thread_count(run, resource) if pool else 1), 1
            )
            colour = PLACES["host" if pool else "device" if resource == "kernels" else "bus"]
            axes.axhspan(row - 0.4, row + 0.4, color="#f0f2f5", linewidth=0, zorder=0)
            axes.stairs(row + 0.4 - 0.8 * share, edges / 1e6, baseline=row + 0.4, fill=True, color=colour)
        for limit in close_up_window(profile):
            if run.start_ns < limit < run.end_ns:
                axes.axvline((limit - run.start_ns) / 1e6, color=INK, linewidth=0.8, linestyle="--")
        labels = [
            f"{RESOURCE_NAMES[resource]}, {profile.load.busy[resource]:.0%}" for resource in by_resource
        ]
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlim=(0, edges[-1] / 1e6), ylim=(max(len(labels), 1) - 0.5, -0.5), xlabel="ms")
        return image(page)


def timeline_chart(profile: Figures) -> bytes:
    """Each span of the close-up, on the thread or queue that ran it."""
    run, (start, end) = profile.run, close_up_window(profile)
    groups = {
        resource: (clipped(spans, start, end), sorted({span.track for span in spans}))
        for resource, spans in spans_by_resource(run).items()
    }
    # A resource's lane grows with its tracks, up to a limit.
    heights = [min(0.2 + 0.1 * len(tracks), 1.5) for _, tracks in groups.values()]
    tops = np.cumsum([0.0, *(height + 0.12 for height in heights)])
    drawn = set()
    with canvas(0.95 + tops[-1]) as (page, axes):
        for (spans, tracks), top, height in zip(groups.values(), tops, heights, strict=False):
            axes.axhspan(top, top + height, color="#f0f2f5", linewidth=0, zorder=0)
            step = height / len(tracks)
            for row, track in enumerate(tracks):
                own = [span for span in spans if span.track == track]
                bars = [((s.start_ns - run.start_ns) / 1e6, (s.end_ns - s.start_ns) / 1e6) for s in own]
                measured = set(run.timeline.measured(own))
                colours = [to_rgba(_STAGES.get(s.stage, INK), 1 if s in measured else 0.45) for s in own]
                # An edge parts long neighbours, but would hide a short span.
                edges = [0.4 if width * 1e6 > (end - start) / 200 else 0 for _, width in bars]
                lane = (top + (row + 0.06) * step, 0.88 * step)
                if own:
                    axes.broken_barh(bars, lane, facecolors=colours, edgecolors="white", linewidths=edges)
                drawn |= {span.stage for span in own}
        axes.set_yticks(tops[:-1] + np.array(heights) / 2, [RESOURCE_NAMES[resource] for resource in groups])
        limits = ((start - run.start_ns) / 1e6, (end - run.start_ns) / 1e6)
        axes.set(xlim=limits, ylim=(max(tops[-1], 0.1), -0.06), xlabel="ms")
        axes.ticklabel_format(axis="x", style="plain", useOffset=False)
        legend(page, {name: _STAGES.get(name, INK) for name in profile.stages if name in drawn})
        return image(page)


def stage_chart(profile: Figures) -> bytes:
    stages = {name: stage for name, stage in profile.stages.items() if stage.busy_ms}
    rows, figures = range(len(stages)), stages.values()
    with canvas(1.0 + 0.24 * len(stages)) as (page, axes):
        axes.barh(rows, [s.frame_ms.mean for s in figures], 0.68, color=[PLACES[s.where] for s in figures])
        marks = axes.plot(
            [s.frame_ms.p95 for s in figures], rows, "|", color=INK, ms=10, label="95th percentile"
        )
        axes.set_yticks(rows, list(stages))
        axes.set(xlim=(0, None), ylim=(max(len(stages), 1) - 0.4, -0.6), xlabel="mean ms a frame")
        legend(
            page,
            {place: PLACES[place] for place in PLACES if any(s.where == place for s in figures)},
            *marks,
        )
        return image(page)
