"""Time covered by spans that may overlap."""

from collections.abc import Iterable

from hevcl.analysis.timeline import Span


def merged(spans: Iterable[Span]) -> list[tuple[int, int]]:
    """The stretches in which at least one span runs, in order."""
    stretches: list[tuple[int, int]] = []
    for start, end in sorted((span.start_ns, span.end_ns) for span in spans):
        if stretches and start <= stretches[-1][1]:
            stretches[-1] = stretches[-1][0], max(end, stretches[-1][1])
        else:
            stretches.append((start, end))
    return stretches


def summed_ns(spans: Iterable[Span]) -> int:
    return sum(span.end_ns - span.start_ns for span in spans)


def union_ns(spans: Iterable[Span]) -> int:
    return sum(end - start for start, end in merged(spans))


def overlap_ns(first: list[Span], second: list[Span]) -> int:
    return union_ns(first) + union_ns(second) - union_ns(first + second)


def clipped(spans: Iterable[Span], start_ns: int, end_ns: int) -> list[Span]:
    """What lies within a window. A span that ends before it starts is a driver's slip, and is dropped."""
    return [
        span
        if start_ns <= span.start_ns and span.end_ns <= end_ns
        else span._replace(start_ns=max(span.start_ns, start_ns), end_ns=min(span.end_ns, end_ns))
        for span in spans
        if max(span.start_ns, start_ns) <= min(span.end_ns, end_ns)
    ]
