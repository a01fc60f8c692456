import av
import numpy as np
import pytest

from hevcl.errors import UnsupportedError
from hevcl.output import rgb as output
from tests.support.rgb_cases import asked, described
from tools.generators.synthetic import scene

KR_KB = {
    1: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    6: (0.299, 0.114),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
}


def to_rgb(planes, depths, matrix, full_range):
    return output.to_rgb(planes, described(planes, depths, matrix, full_range), asked())


def random_planes(depths, shape=(37, 53), steps=(1, 1)):
    rng = np.random.default_rng(depths)
    small = tuple(-(-length // step) for length, step in zip(shape, steps, strict=True))
    planes = []
    for size, depth in zip((shape, small, small), (*depths, depths[1]), strict=True):
        largest = (1 << depth) - 1
        values = rng.integers(-largest // 8, largest * 9 // 8, size).clip(0, largest)
        planes.append(values.astype("u1" if max(depths) == 8 else "u2"))
    return planes


def by_formula(planes, depths, matrix, full_range):
    """H.273's equations, from 0 to 1."""
    y, cb, cr = (plane.astype(np.float64) for plane in planes)
    luma, chroma = depths

    def signal(codes, depth):
        return codes / (2**depth - 1) if full_range else (codes / 2 ** (depth - 8) - 16) / 219

    if matrix == 0:
        return np.dstack([signal(cr, chroma), signal(y, luma), signal(cb, chroma)]).clip(0, 1)
    cb, cr = cb - 2 ** (chroma - 1), cr - 2 ** (chroma - 1)
    if matrix == 8:
        cg, co = cb * 2.0 ** (luma - chroma), cr * 2.0 ** (luma - chroma)
        return signal(np.dstack([y - cg + co, y + cg, y - cg - co]), luma).clip(0, 1)
    kr, kb = KR_KB[matrix]
    unit = 2**chroma - 1 if full_range else 224 * 2 ** (chroma - 8)
    forward = np.array([[kr, 1 - kr - kb, kb]] * 3)
    forward[1] = ([0, 0, 1] - forward[0]) / (2 - 2 * kb)
    forward[2] = ([1, 0, 0] - forward[0]) / (2 - 2 * kr)
    return (np.dstack([signal(y, luma), cb / unit, cr / unit]) @ np.linalg.inv(forward).T).clip(0, 1)


@pytest.mark.parametrize("depths", [(8, 8), (10, 10), (8, 10), (10, 8), (12, 12), (16, 16), (8, 16)])
@pytest.mark.parametrize("full_range", [False, True])
def test_equals_the_formula_within_rounding(depths, full_range):
    planes = random_planes(depths)
    for matrix in (0, 8, *KR_KB):
        rgb = to_rgb(planes, depths, matrix, full_range)
        assert (rgb.shape, rgb.dtype) == ((37, 53, 3), np.uint8 if depths == (8, 8) else np.uint16)
        exact = by_formula(planes, depths, matrix, full_range) * np.iinfo(rgb.dtype).max
        assert np.abs(rgb - exact).max() < 0.63


@pytest.mark.parametrize("steps", [(2, 2), (1, 2)])
@pytest.mark.parametrize("shape", [(37, 53), (1, 1), (2, 2), (301, 1001)])
@pytest.mark.parametrize("matrix", [0, 1])
def test_a_chroma_sample_serves_the_luma_that_it_covers(steps, shape, matrix):
    luma, *chroma = planes = random_planes((8, 8), shape, steps)
    whole = [plane.repeat(steps[0], 0).repeat(steps[1], 1)[: shape[0], : shape[1]] for plane in chroma]
    exact = 255 * by_formula([luma, *whole], (8, 8), matrix, False)
    assert np.abs(to_rgb(planes, (8, 8), matrix, False) - exact).max() < 0.51


@pytest.mark.parametrize("depth", [8, 10, 12, 16])
def test_monochrome_runs_from_black_to_white_whatever_the_matrix(depth):
    luma = np.array([[0, 16, 235, 255]], np.uint8 if depth == 8 else np.uint16) << depth - 8
    white = 255 if depth == 8 else 65535
    for matrix in (0, 2, 14):
        assert to_rgb([luma], (depth, 9), matrix, False).tolist() == [[[0] * 3] * 2 + [[white] * 3] * 2]


def test_full_range_gbr_is_only_reordered():
    green, blue, red = planes = random_planes((16, 16))
    np.testing.assert_array_equal(to_rgb(planes, (16, 16), 0, True), np.dstack([red, green, blue]))


@pytest.mark.parametrize(("shape", "matrix"), [((576, 720), 6), ((8, 1280), 1), ((720, 960), 1)])
def test_size_decides_an_unspecified_matrix(shape, matrix):
    planes = random_planes((8, 8), shape, (2, 2))
    np.testing.assert_array_equal(to_rgb(planes, (8, 8), 2, False), to_rgb(planes, (8, 8), matrix, False))


@pytest.mark.parametrize(("matrix", "name"), [(13, "constant luminance"), (14, "ICtCp"), (3, "reserved")])
def test_other_matrices_are_refused_by_name(matrix, name):
    with pytest.raises(UnsupportedError, match=name):
        to_rgb(random_planes((8, 8)), (8, 8), matrix, False)


@pytest.mark.parametrize(("matrix", "name"), [(1, "ITU709"), (6, "ITU601"), (7, "SMPTE240M"), (4, "FCC")])
@pytest.mark.parametrize("full_range", [False, True])
def test_is_close_to_swscale(matrix, name, full_range):
    picture = (255 * next(scene(96, 64, 1)).clip(0, 1)).astype(np.uint8)
    frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format="yuv420p")
    theirs = frame.reformat(
        format="rgb24",
        src_colorspace=name,
        src_color_range="JPEG" if full_range else "MPEG",
        dst_color_range="JPEG",
    ).to_ndarray()
    planes = [np.frombuffer(p, np.uint8).reshape(p.height, -1)[:, : p.width] for p in frame.planes]
    assert np.abs(to_rgb(planes, (8, 8), matrix, full_range).astype(int) - theirs).max() <= 3
