"""What a profile needs to know of a stream's pictures. A pass of its own finds it, so no clock is slowed."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from hevcl.container.source import Source
from hevcl.engine.pipelines import DEBLOCKING_LAG
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.study.plans import Parsed, count_units, least_traffic, parsed_pictures
from hevcl.syntax.sps import Sps

_SECTIONS_READ = {
    "transform": ("scaling_factors", "transform_blocks", "coefficients"),
    "inter": ("weights", "prediction_blocks"),
    "intra": ("intra_blocks",),
    "deblock": ("slices", "leaves"),
    "sao": ("ctbs",),
}


class Surveyed(NamedTuple):
    kind: str  # "I", "P" or "B"
    coded_bytes: int
    traffic: Counter[str]  # see `least_traffic`
    reads: dict[int, list[int]]  # see `Timeline.reads`


class Survey(NamedTuple):
    units: int | None  # NAL units that a pass reads, if not all
    pictures: list[Surveyed]  # by number
    sps: Sps  # that most pictures have
    plan_bytes: Counter[str]  # of the sections that belong to each stage


def survey(source: Source, frames: int | None) -> Survey:
    units, plan_bytes, sets = count_units(source, frames), Counter[str](), Counter[Sps]()
    pictures, lags = [], []
    for parsed in parsed_pictures(source, units):
        traffic = Counter[str]()
        for plan in parsed.plans:
            traffic.update(least_traffic(parsed.layout, plan.header))
            for stage, sections in _SECTIONS_READ.items():
                plan_bytes[stage] += sum(plan.section(name).nbytes for name in sections)
        sets[parsed.sps] += 1
        header = parsed.plans[-1].header
        lags.append(DEBLOCKING_LAG if header.has_deblocking and not header.has_sao else 0)
        kind = "BPI"[parsed.coded.slice_type]
        pictures.append(Surveyed(kind, parsed.coded.nbytes, traffic, _reads(parsed, lags)))
    return Survey(units, pictures, sets.most_common(1)[0][0], plan_bytes)


def _reads(parsed: Parsed, lags: list[int]) -> dict[int, list[int]]:
    header = parsed.plans[0].header
    lines = np.max([plan.section("reaches") for plan in parsed.plans], 0).reshape(-1, REFERENCE_SLOTS)
    reads = {}
    for slot, source in enumerate(parsed.sources):
        if source >= 0 and lines[:, slot].any():
            rows = -(-(lines[:, slot] + lags[source]) >> header.ctb_log2) * (lines[:, slot] > 0)
            reads[source] = np.minimum(rows, header.height_in_ctbs).tolist()
    return reads
