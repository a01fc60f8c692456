"""Tone mapping, primaries and constant luminance, against the recommendations' own figures and formulas."""

import os
import subprocess
import sys

import numpy as np
import pytest

import hevcl
from hevcl.native.target import cpu_level, has_avx2
from hevcl.output.rgb import to_rgb
from tests.support.rgb_cases import asked, described
from tools.generators.synthetic import encode, scene

PQ, HLG = 16, 18
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
LUMA = np.array([0.2627, 0.6780, 0.0593])


def pq(nits):
    power = (nits / 10000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def from_pq(signal):
    root = signal ** (1 / 78.84375)
    return 10000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)


def converted(signals, sdr=True, **colour):
    """Rows of R'G'B', from 0 to 1."""
    red, green, blue = np.rint(65535 * np.array(signals, float).T[:, None]).astype(np.uint16).copy()
    planes = [green, blue, red]
    return to_rgb(planes, described(planes, (16, 16), 0, True, **colour), asked(dtype="float32", sdr=sdr))[0]


def displayed(nits):
    """BT.2020 light on a display of 203 cd/m², by the EETF of BT.2408 on the largest channel."""
    light = (nits @ BT2020_TO_BT709.T).clip(0)
    largest, top = light.max(1, keepdims=True), pq(203) / pq(1000)
    knee, signal = 1.5 * top - 0.5, np.minimum(pq(largest) / pq(1000), 1)
    t = (signal - knee) / (1 - knee)
    spline = (
        (2 * t**3 - 3 * t**2 + 1) * knee + (t**3 - 2 * t**2 + t) * (1 - knee) + (-2 * t**3 + 3 * t**2) * top
    )
    return light * from_pq(np.where(t < 0, signal, spline) * pq(1000)) / largest / 203


def test_pq_follows_the_eetf():
    signals = np.random.default_rng(0).uniform(0.05, 1, (3000, 3))
    assert (
        np.abs(converted(signals, transfer=PQ, primaries=9) ** 2.4 - displayed(from_pq(signals))).max()
        < 0.002
    )


def test_hlg_goes_through_its_ootf_first():
    signals = np.random.default_rng(0).uniform(0.05, 1, (3000, 3))
    light = np.where(
        signals <= 0.5, signals**2 / 3, (np.exp((signals - 0.55991073) / 0.17883277) + 0.28466892) / 12
    )
    nits = 1000 * light * (light @ LUMA)[:, None] ** 0.2
    assert np.abs(converted(signals, transfer=HLG, primaries=9) ** 2.4 - displayed(nits)).max() < 0.002


def test_the_reference_levels_of_both_systems_meet():
    """BT.2408, table 1: grey card and reference white, then black and the peak."""
    by_pq = converted([[level] * 3 for level in (0.38, 0.58, 0, 0.76)], transfer=PQ, primaries=2)
    by_hlg = converted([[level] * 3 for level in (0.38, 0.75, 0, 1)], transfer=HLG, primaries=2)
    assert np.abs(by_pq - by_hlg).max() < 0.005 and np.ptp(by_pq, axis=1).max() < 0.001
    assert by_pq[0, 0] ** 2.4 * 203 == pytest.approx(26, abs=0.5)
    assert by_pq[2:, 0] == pytest.approx([0, 1], abs=0.0005)


def test_wide_primaries_become_bt709():
    """BT.2087's matrix the other way, and sRGB's red in Display P3."""
    light = np.random.default_rng(0).uniform(0.01, 1, (500, 3))
    wide = (light @ np.linalg.inv(BT2020_TO_BT709).T) ** (1 / 2.4)
    assert np.abs(converted(wide, transfer=14, primaries=9) ** 2.4 - light).max() < 0.002
    assert converted([[0.9175, 0.2003, 0.1386]], transfer=13, primaries=12)[0] == pytest.approx(
        [1, 0, 0], abs=0.003
    )


@pytest.mark.parametrize(
    "colour", [{"primaries": 1}, {"primaries": 5, "transfer": 6}, {"primaries": 2, "transfer": 2}]
)
def test_sdr_video_is_left_alone(colour):
    signals = np.random.default_rng(0).random((50, 3))
    np.testing.assert_array_equal(
        converted(signals, **colour), converted(signals, False, transfer=PQ, primaries=9)
    )


def test_constant_luminance_is_inverted():
    """BT.2020, table 4."""

    def oetf(light):
        return np.where(light < 0.0181, 4.5 * light, 1.0993 * light**0.45 - 0.0993)

    light = np.random.default_rng(0).uniform(0.01, 1, (40, 50, 3))
    luma, (red, _, blue) = oetf(light @ LUMA), np.moveaxis(oetf(light), 2, 0)
    cb, cr = (
        (blue - luma) / np.where(blue <= luma, 1.9404, 1.5816),
        (red - luma) / np.where(red <= luma, 1.7184, 0.9936),
    )
    planes = [
        np.rint(256 * codes).astype(np.uint16) for codes in (219 * luma + 16, 224 * cb + 128, 224 * cr + 128)
    ]
    original = described(planes, (16, 16), 10, transfer=14, primaries=9)
    assert np.abs(to_rgb(planes, original, asked(dtype="float32")) - oetf(light)).max() < 0.002


def test_constant_luminance_converts_on_the_device(device):
    data = encode(scene(96, 64, 3), params={"colormatrix": "bt2020c", "colorprim": "bt2020"})
    with hevcl.open(data, offload="none") as video, hevcl.open(data, device=device, output="rgb") as packed:
        assert video[1].colour.matrix == 10
        np.testing.assert_array_equal(packed[1].rgb, video[1].to_rgb())


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize(("matrix", "transfer"), [(9, PQ), (9, HLG), (9, 1), (10, 14)])
def test_a_pixels_colour_does_not_depend_on_its_place_in_the_row(matrix, transfer, dtype):
    def rgb(planes):
        original = described(planes, (16, 16), matrix, transfer=transfer, primaries=9)
        return to_rgb(planes, original, asked(dtype=dtype, sdr=True))

    row = np.random.default_rng(transfer).integers(0, 1 << 16, (3, 1, 1003), np.uint16)
    column = row.reshape(3, -1, 1)
    np.testing.assert_array_equal(rgb(list(row))[0], rgb(list(column))[:, 0])


NOISE = """
import hashlib, numpy as np
from hevcl.output.rgb import to_rgb
from tests.support.rgb_cases import asked, described
planes = list(np.random.default_rng(0).integers(0, 1 << 16, (3, 3, 301), np.uint16))
for matrix, transfer in (9, 16), (9, 18), (9, 1), (10, 14):
    original = described(planes, (16, 16), matrix, transfer=transfer, primaries=9)
    print(hashlib.md5(to_rgb(planes, original, asked(sdr=True))).hexdigest())
"""


@pytest.mark.skipif(not has_avx2(cpu_level()), reason="only one form of the curves runs here")
def test_a_cpu_without_avx2_gives_the_same_colours(capsys):
    exec(NOISE, {})
    variables = os.environ | {"HEVCL_CPU_LEVEL": "x86-64", "PYTHONPATH": os.pathsep.join(sys.path)}
    plain = subprocess.check_output([sys.executable, "-c", NOISE], env=variables, text=True).split()
    assert plain == capsys.readouterr().out.split() and len(set(plain)) == 4
