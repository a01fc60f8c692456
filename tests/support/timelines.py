"""Constructed runs, whose bottleneck is known."""

from types import SimpleNamespace

from hevcl.analysis.timeline import Limits, Run, Span, Task, Timeline
from hevcl.stages import STAGES, order
from hevcl.study import profiling

MS = 1_000_000
ORIGIN = 7_000_000 * MS
RESOURCE = {
    "demux": "submitting",
    "headers": "submitting",
    "entropy": "parsing",
    "submit": "submitting",
    "upload": "upload",
    **dict.fromkeys(STAGES, "kernels"),
    "download": "download",
}
BYTES = {"demux": 20_000, "entropy": 20_000, "upload": 1_000_000, "download": 10_000_000}


def span(stage, start_ms, end_ms, track=0, picture=0, nbytes=0, resource=None):
    start, end = (ORIGIN + round(ms * MS) for ms in (start_ms, end_ms))
    return Span(stage, resource or RESOURCE[stage], track, picture, start, end, nbytes)


def run_of(spans, wall_ms, pools=None, types=None, **settings):
    defaults = dict(source="clip.hevc", device="Card", offload=STAGES, transfer="pinned", output="host")
    timeline = Timeline(list(spans), types or {}, {"submitting": 1, "parsing": 4, "host": 4} | (pools or {}))
    settings = defaults | dict(threads=4, frames=10) | settings
    return Run(start_ns=ORIGIN, end_ns=ORIGIN + round(wall_ms * MS), timeline=timeline, **settings)


def pipeline(frames=200, offload=STAGES, serial=False, settings=None, **stage_ms):
    """Simulate a decode: a stage starts when the one before is done and its resource has a free track.

    Stages take 0.05 ms unless given. With `serial`, a picture also waits for the whole of the last one.
    """
    free = {"submitting": [0.0], "parsing": [0.0] * 4, "host": [0.0] * 4}
    spans, ends = [], []
    for picture in range(frames):
        window = 1 if serial else 12
        now = ends[-window] if len(ends) >= window else 0.0
        own = {}  # a picture keeps its track of each resource
        for stage, resource in RESOURCE.items():
            if stage in STAGES and stage not in offload:
                resource = "host"
            if stage == "submit" or (not offload and stage in ("upload", "download")):
                continue
            tracks = free.setdefault(resource, [0.0])
            track = own.setdefault(resource, tracks.index(min(tracks)))
            start = max(now, tracks[track])
            now = tracks[track] = start + stage_ms.get(stage, 0.05)
            nbytes = BYTES.get(stage, 6_000_000 if stage in STAGES else 0)
            spans.append(span(stage, start, now, track, picture, nbytes, resource))
        ends.append(now)
    types = {picture: "IBPB"[picture % 4] for picture in range(frames)}
    return run_of(spans, max(ends), types=types, frames=frames, offload=offload, **(settings or {}))


def recorded(run, depth=12):
    """A pipeline with all stages on the device, or none, as the recorder would have it."""
    line = run.timeline
    line.tasks = [
        Task(1, STAGES.index(each.stage), 0, order.NOTHING)
        if each.resource == "host"
        else Task(0, order.NO_STEP, 0, order.OUTPUT if each.stage == "download" else order.PLAN)
        for each in line.spans
    ]
    line.reads = {number: {} for number in line.picture_types}
    line.limits = [Limits(threads, 8, depth, 1, 80, 1 << 22, 1, 3) for threads in (run.threads, 16)]
    return run


def stand_in(monkeypatch, measure, verify=lambda **_: ("aa", False)):
    """`measure` takes the decoder's place. It gets the source, and the options."""

    def open_subject(source, frames):
        survey = SimpleNamespace(plan_bytes=dict.fromkeys(STAGES, 1))
        return SimpleNamespace(
            measure=lambda **options: recorded(measure(source, **options)), verify=verify, survey=survey
        )

    monkeypatch.setattr(profiling, "open_subject", open_subject)
