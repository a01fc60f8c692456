"""A job of decoding as its headers show it, and the counts that are typical of such pictures."""

import json
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hevcl.model.counts import Counts, of_layout, samples_a_pixel
from hevcl.model.pricing import Workload
from hevcl.plan.layout import Layout, SampleFormat, layout_for
from hevcl.syntax.active_sets import layout_of
from hevcl.syntax.sps import Sps

TYPICAL_COUNTS = Path(__file__).with_name("typical_counts.json")
_USUAL_BYTES_A_SAMPLE = 0.005
_STEPS_AN_OCTAVE = 4
# What each of eight pictures refers to: P pictures only, or two groups with B pictures between them.
_STRUCTURES: dict[str, list[tuple[int, ...]]] = {
    "intra": [()] * 8,
    "chain": [(number - 1,) for number in range(8)],
    "pyramid": [(-4,), (-4, 0), (-4, 1), (1, 0), (0,), (0, 4), (0, 5), (5, 4)],
}


class Kind(NamedTuple):
    layout: Layout
    rows: int  # of CTBs
    bytes_a_sample: float  # coded
    structure: str


class Job(NamedTuple):
    kind: Kind
    pictures: float  # infinite if it is not known


class Use(NamedTuple):
    """What the caller does beside taking frames, so many times for each picture that is decoded."""

    conversions: float = 0  # into a batch, where the picture's last stage ran. Its frames are not downloaded
    openings: float = 0


def use_of(pictures: float, converted: int, opens_a_file: bool) -> Use:
    """The use of so many pictures, of which `converted` go into a batch."""
    if not converted:
        return Use()
    return Use(_rounded(min(converted / pictures, 1)), _rounded(1 / pictures) * opens_a_file)


def kind_of(sps: Sps | None, coded_bytes: float | None = None, is_intra: bool = False) -> Kind:
    """`coded_bytes` are those of a picture. What is not known is taken to be as in streamed 1080p."""
    if sps is None:
        return Kind(
            layout_for(1920, 1080, SampleFormat(1, 8, 8, False), False), 17, _USUAL_BYTES_A_SAMPLE, "pyramid"
        )
    layout = layout_of(sps)
    density = coded_bytes / layout.samples if coded_bytes else _USUAL_BYTES_A_SAMPLE
    structure = "intra" if is_intra else "pyramid" if sps.max_num_reorder_pics else "chain"
    return Kind(layout, sps.height_in_ctbs, _rounded(density), structure)


def typical_workload(kind: Kind) -> Workload:
    layout, laws = kind.layout, _laws()["intra" if kind.structure == "intra" else "inter"]
    samples = layout.width * layout.height * samples_a_pixel(layout.format.chroma_format)
    counts = {name: samples * factor * kind.bytes_a_sample**power for name, (factor, power) in laws.items()}
    counts["generations"] /= math.sqrt(samples)  # a chain grows with the picture's side
    picture = of_layout(Counts(**counts), layout)
    references = _STRUCTURES[kind.structure]
    return Workload([picture] * len(references), references, layout, kind.rows)


def _rounded(rate: float) -> float:
    """So that like jobs are equal, and are priced only once."""
    return math.exp2(round(_STEPS_AN_OCTAVE * math.log2(rate)) / _STEPS_AN_OCTAVE)


@cache
def _laws() -> dict[str, dict[str, tuple[float, float]]]:
    """Each count for a sample is a factor times a power of the bytes for a sample."""
    laws: dict[str, dict[str, tuple[float, float]]] = json.loads(TYPICAL_COUNTS.read_bytes())
    return laws
