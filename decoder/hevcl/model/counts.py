"""What a picture costs, counted in its plan. No count depends on the machine."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hevcl.plan.layout import Layout
from hevcl.plan.records import IS_CODED, IS_INTRA, SAO_OFF, Plan

_FRACTION = 3  # of a vector's component, in quarter samples


class Counts(NamedTuple):
    """Samples are those of all planes."""

    pictures: float = 1
    coded_bytes: float = 0
    samples: float = 0
    leaves: float = 0  # luma transform blocks, and coding units that have none
    transform_blocks: float = 0
    coefficients: float = 0  # that are not zero
    residual_samples: float = 0
    inter_blocks: float = 0
    filtered_blocks: float = 0  # once for each vector, and each direction in which that is fractional
    predicted_samples: float = 0  # twice if from two pictures
    filtered_samples: float = 0  # those of `filtered_blocks`
    distant_samples: float = (
        0  # those predicted, weighted by the frame's size: a large one misses more caches
    )
    intra_blocks: float = 0
    intra_samples: float = 0
    generations: float = 0  # the longest chain of intra blocks in which each reads the one before
    deblocked_samples: float = 0
    edges: float = 0  # of four luma samples, beside intra or coded blocks
    sao_samples: float = 0  # in CTBs that have offsets
    plan_bytes: float = 0
    residual_bytes: float = 0
    frame_bytes: float = 0
    frame_octaves: float = 0  # the logarithm of that, as the number of a picture's copies grows


def count(plans: Sequence[Plan], layout: Layout, coded_bytes: int) -> Counts:
    """The counts of a picture whose intra blocks were sorted into generations."""
    total = Counts(*np.sum([_count_plan(plan) for plan in plans], 0).tolist())
    return of_layout(total._replace(coded_bytes=coded_bytes), layout)


def of_layout(counts: Counts, layout: Layout) -> Counts:
    """These counts, with the counts that follow from the others, and from the frame's size and format."""
    octaves = math.log2(1 + layout.nbytes / 1e6)
    return counts._replace(
        pictures=1,
        frame_octaves=octaves,
        distant_samples=counts.predicted_samples * octaves,
        residual_bytes=counts.residual_samples * layout.format.residual_type.itemsize,
        frame_bytes=layout.nbytes,
    )


def samples_a_pixel(chroma_format: int) -> float:
    return (1, 1.5, 2, 3)[chroma_format]


def _count_plan(plan: Plan) -> Counts:
    h = plan.header
    area, per_pixel = h.width * h.height, samples_a_pixel(h.chroma_format)
    blocks, leaves, ctbs = (plan.section(name) for name in ("prediction_blocks", "leaves", "ctbs"))
    directions = (blocks["mv"] & _FRACTION != 0).astype(np.int64) + (blocks["mv"] >> 16 & _FRACTION != 0)
    filters = (directions * (blocks["slot"] >= 0)).sum(1)
    strong_leaves = leaves["log2_size"][leaves["info"] & (IS_INTRA | IS_CODED) != 0].astype(np.int64)
    luma_share, *chroma_shares = (ctbs["sao_type"] != SAO_OFF).mean(0) * h.has_sao
    return Counts(
        samples=area * per_pixel,
        leaves=len(leaves),
        transform_blocks=h.transform_blocks_count,
        coefficients=h.coefficients_count,
        residual_samples=h.residual_samples,
        inter_blocks=len(blocks),
        predicted_samples=(h.inter_area + h.bi_area) * per_pixel,
        filtered_blocks=filters.sum(),
        filtered_samples=(filters * blocks["width"] * blocks["height"]).sum() * per_pixel,
        intra_blocks=h.intra_blocks_count,
        intra_samples=(area - h.inter_area) * per_pixel,
        generations=h.generations_count,
        deblocked_samples=area * per_pixel * h.has_deblocking,
        edges=(1 << strong_leaves).sum() / 2 * h.has_deblocking,
        sao_samples=area * (luma_share + np.mean(chroma_shares) * (per_pixel - 1)),
        plan_bytes=h.nbytes,
    )
