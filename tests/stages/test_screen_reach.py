"""The random plans of screen content reach what they are meant to."""

import itertools

import numpy as np
import pytest

from hevcl.plan import records as p
from hevcl.study.kernels.random_cases import random_cases
from hevcl.study.kernels.random_plans.screen import OWN_SLOT
from tests.support.twins import SCREEN_FORMATS, format_name, matters, records, seen


@pytest.fixture(scope="module", params=SCREEN_FORMATS[:3], ids=format_name)
def plans(request):
    return random_cases(request.param)


def test_palettes(plans):
    blocks, sample_format = records(plans, "transform_blocks"), plans[0].layout.format
    blocks = blocks[blocks["kind"] >= p.PALETTE]
    assert seen(blocks["kind"], blocks["log2_size"]) >= set(
        itertools.product((p.PALETTE, p.LOSSLESS_PALETTE), (3, 4, 5))
    )
    assert set(blocks["last_x"]) >= {0, 63}
    assert set(blocks["coefficient_count"]) >= {0, 1, 1024}
    assert set(blocks["qp"][blocks["coefficient_count"] > 0]) >= {0, 3 + 6 * sample_format.bit_depth_luma}
    assert blocks["luma_distance"].max() == (4 if sample_format.chroma_format == 2 else 2)
    assert any(matters(c, "screen_residuals", c.plan.section("transform_blocks")["qp"], 1) for c in plans)
    assert matters(plans[0], "deblock", plans[0].plan.section("leaves")["info"], p.IS_SCREEN_CODED)


def test_the_colour_transform():
    plans = random_cases(SCREEN_FORMATS[1])
    blocks = records(plans, "transform_blocks")
    last = np.flatnonzero(blocks["flags"] & p.ENDS_COLOUR_TRANSFORM)
    assert len(seen(*(blocks["kind"][last - n] == p.BYPASS for n in range(3)))) == 8
    assert len(seen(blocks["log2_size"][last], blocks["flags"][last] & (p.OF_INTRA | p.OF_COPY))) == 4 * 3
    assert blocks["res_scale"][last].any()
    before, after = (
        each.view("i2") for each in (plans[0].transformed, plans[0].expected("screen_residuals"))
    )
    assert set(after[before != after]) >= {-32767, 32767}


def test_copies(plans):
    blocks = records(plans, "prediction_blocks")
    blocks = blocks[blocks["flags"] & p.COPIED > 0]
    sound = blocks[blocks["flags"] & p.STRAY == 0]
    assert 0.5 < len(sound) / len(blocks) < 0.95
    assert set(sound["width"]) == set(sound["height"]) == {4, 8, 12, 16, 24, 32, 48, 64}
    uses = np.where(sound["slot"] == OWN_SLOT, 2, sound["slot"] >= 0)
    assert seen(*uses.T) == {(2, 0), (0, 2), (2, 1), (1, 2), (2, 2)}
    vectors = sound["mv"][uses == 2]
    assert len(seen(vectors & 4, vectors >> 16 & 4)) == 4
    vectors = sound["mv"][uses == 1]
    assert len(seen(vectors & 3, vectors >> 16 & 3)) == 16 and {-32768, 32767} <= set(vectors >> 16)
    parts = records(plans, "intra_blocks")
    parts = parts[parts["mode"] == p.COPY]
    assert len(seen(parts["log2_size"], parts["residual"] >= 0)) == 8
    assert matters(plans[0], "intra", plans[0].plan.section("slices")["weights"], 3)
    assert matters(
        plans[0], "add_inter_residuals", plans[0].plan.section("transform_blocks")["flags"], p.OF_COPY
    )
