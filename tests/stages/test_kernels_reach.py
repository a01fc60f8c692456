"""The random plans reach what they are meant to, so that equal twins prove something."""

import itertools

import numpy as np
import pytest

from hevcl.plan import records as p
from hevcl.plan.layout import SampleFormat
from hevcl.study.kernels.random_cases import random_cases
from tests.support.twins import format_name, matters, records, seen

FORMATS = [SampleFormat(1, 8, 8, False), SampleFormat(2, 10, 10, False), SampleFormat(3, 16, 16, True)]


@pytest.fixture(scope="module", params=FORMATS, ids=format_name)
def plans(request):
    return random_cases(request.param)


def test_every_step_changes_every_plane(plans):
    case = plans[0]
    for step in set(case.steps) - {"transform", "fused_transform", "draw_maps"}:
        before = case.buffers(step)["target"]
        for old, new in zip(case.layout.views(before), case.layout.views(case.expected(step)), strict=True):
            assert (old != new).mean() > 0.01, step


def test_transform_blocks(plans):
    blocks, sample_format = records(plans, "transform_blocks"), plans[0].layout.format
    sizes = range(2, 6)
    assert seen(blocks["kind"], blocks["log2_size"]) == {
        (p.DST, 2),
        *itertools.product((p.DCT, p.SKIP, p.BYPASS), sizes),
    }
    for flag, kind in itertools.product(
        (p.SCALED, p.ROTATED, p.RDPCM_ACROSS, p.RDPCM_DOWN), (p.SKIP, p.BYPASS)
    ):
        assert (blocks["flags"][blocks["kind"] == kind] & flag).any()
    scaled = blocks[blocks["flags"] & p.SCALED > 0]
    assert len(seen(scaled["plane"], scaled["flags"] & p.OF_INTRA, scaled["log2_size"])) >= 3 * 2 * 3
    assert set(blocks["qp"]) == set(range(4 + 6 * sample_format.bit_depth_luma))
    assert len(set(blocks["res_scale"])) == (9 if sample_format.chroma_format == 3 else 1)
    assert (blocks["coefficient_count"][blocks["kind"] == p.DCT] == 1024).any()
    levels, limit = (
        records(plans, "coefficients") >> p.POSITION_BITS,
        1 << 15 + 7 * sample_format.extended_precision,
    )
    assert (levels.min(), levels.max()) == (-limit, limit - 1)
    residuals = plans[0].residuals.view(sample_format.residual_type)[: plans[0].plan.header.residual_samples]
    saturated = np.abs(residuals) == np.abs(residuals).max()
    assert 0 < saturated.mean() < 0.5


def test_prediction_blocks(plans):
    blocks = records(plans, "prediction_blocks")
    assert set(blocks["width"]) == set(blocks["height"]) == {4, 8, 12, 16, 24, 32, 48, 64}
    assert seen(*(blocks["slot"].T >= 0)) == {(True, False), (False, True), (True, True)}
    for slots, vectors in zip(blocks["slot"].T, blocks["mv"].T, strict=True):
        x, y = vectors.astype("i2"), vectors >> 16
        assert set(slots) == {-1, *range(p.REFERENCE_SLOTS)}
        assert len(seen(x & 7, y & 7)) == 64
        assert seen(x, y) >= set(itertools.product((-32768, 32767), repeat=2))
    assert ((np.diff(blocks["slot"]) == 0) & (np.diff(blocks["mv"]) == 0)).any()
    weights, offsets = records(plans, "weights")["weight_and_offset"].reshape(-1, 2).T
    half = 1 << (plans[0].layout.format.bit_depth_luma - 1)
    assert (weights.min(), weights.max(), offsets.min(), offsets.max()) == (-127, 255, -half, half - 1)
    assert matters(plans[0], "inter", plans[0].plan.section("slices")["weights"], 3)


def test_intra_blocks(plans):
    blocks = records(plans, "intra_blocks")
    assert seen(blocks["mode"], blocks["log2_size"]) >= set(itertools.product(range(35), range(2, 6)))
    assert len(set(blocks["log2_size"][blocks["mode"] == p.PCM])) >= 2
    left, top_right = blocks["left"] > 0, blocks["top_right"] > 0
    assert len(seen(left, blocks["flags"] & p.HAS_CORNER, blocks["flags"] & p.HAS_TOP, top_right)) >= 10
    eight = blocks[blocks["log2_size"] == 3]
    assert seen(eight["left"], eight["top_right"]) >= set(itertools.product((0, 8, 12, 16), (0, 8)))
    assert 4 in eight["top_right"]
    for flag in (p.SMOOTHED, p.EDGE_FILTERED):
        assert matters(plans[0], "intra", plans[0].plan.section("intra_blocks")["flags"], flag)
    for name in ("strong_intra_smoothing", "constrained_intra_pred"):
        assert any(matters(c, "intra", np.frombuffer(c.plan.data, p.HEADER, 1)[name], 1) for c in plans), name


def test_deblocking(plans):
    case = plans[0]
    before, after = (
        case.layout.views(case.inputs.unfiltered)[0],
        case.layout.views(case.expected("deblock"))[0],
    )
    # No horizontal edge reaches these rows. Strong filters change three samples, normal ones one or two.
    changed = (before != after)[3::8]
    reached = seen(*(changed[:, column::8].ravel() for column in range(3)))
    assert reached >= {(False, False, False), (True, False, False), (True, True, False), (True, True, True)}
    for flag in (p.LEFT_EDGE, p.TOP_EDGE, p.LEFT_INNER, p.TOP_INNER, p.IS_CODED, p.UNFILTERED):
        assert any(matters(c, "deblock", c.plan.section("leaves")["info"], flag) for c in plans), flag
    for name, field in [("prediction_blocks", "mv"), ("prediction_blocks", "slot"), ("slices", "tc_offset")]:
        assert any(matters(c, "deblock", c.plan.section(name)[field], -1) for c in plans), field


def test_sao(plans):
    ctbs, depth = records(plans, "ctbs"), plans[0].layout.format.bit_depth_luma
    kinds = seen(ctbs["sao_type"].ravel(), ctbs["sao_class"].ravel())
    assert kinds >= {
        (p.SAO_OFF, 0),
        (p.SAO_BAND, 0),
        (p.SAO_BAND, 31),
        *((p.SAO_EDGE, n) for n in range(4)),
    }
    assert -ctbs["sao_offsets"].min() == ctbs["sao_offsets"].max() == {8: 7, 10: 31, 16: 31 << 6}[depth]
    assert 511 in ctbs["sao_neighbours"]
    for bit in set(range(9)) - {4}:
        assert any(matters(c, "sao", c.plan.section("ctbs")["sao_neighbours"], 1 << bit) for c in plans), bit
    assert matters(plans[0], "sao", plans[0].plan.section("leaves")["info"], p.UNFILTERED)
