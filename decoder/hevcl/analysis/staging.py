"""The part of a copy of pageable memory that its event leaves out.

A GPU's driver takes such data through a page-locked buffer of its own: before the event of an upload, and
after that of a download. On NVIDIA, this is most of the time of a copy of a few megabytes.
"""

import bisect
from collections import defaultdict

from hevcl.analysis.intervals import merged
from hevcl.analysis.timeline import Span
from hevcl.analysis.utilisation import BUS, POOLS


def add_staging(spans: list[Span]) -> None:
    """Widen each copy over the pause beside it in which its picture waited and no other copy ran."""
    moments = defaultdict[int, list[int]](list)  # at which a picture surely went on
    for span in spans:
        if span.resource not in POOLS:
            moments[span.picture] += span.start_ns, span.end_ns
        elif span.stage == "submit" and span.track:
            moments[span.picture].append(span.start_ns)
    for way in reversed(BUS):
        starts, ends = map(
            list, zip(*merged(span for span in spans if span.resource in BUS) or [(0, 0)], strict=True)
        )
        for place, span in enumerate(spans):
            if span.resource == way:
                stretch, own = bisect.bisect(starts, span.start_ns) - 1, moments[span.picture]
                if way == "download" and ends[stretch] == span.end_ns:
                    went_on = min((moment for moment in own if moment > span.end_ns), default=span.end_ns)
                    spans[place] = span._replace(end_ns=min([went_on, *starts[stretch + 1 : stretch + 2]]))
                elif way == "upload" and starts[stretch] == span.start_ns:
                    was_due = max((moment for moment in own if moment < span.start_ns), default=span.start_ns)
                    spans[place] = span._replace(start_ns=max(was_due, ends[stretch - 1] if stretch else 0))
