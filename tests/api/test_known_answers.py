"""Tiles, PCM and long-term references, in streams whose samples are known by construction."""

from functools import cache, partial

import numpy as np
import pytest

from tests.support.decodes import assert_same_frames, frames
from tests.support.slice_writer import Inter, Intra, Pcm, Vector
from tests.support.stream_writer import IDR, LongTerm, Stream

# 7 × 5 CTBs, of which the last column and row are cut.
TILED = {"width": 104, "height": 72}
UNIFORM = {"tiles": ([2, 2, 3], [2, 3]), "uniform_spacing": True}  # as 6.5.1 divides 7 by 3, and 5 by 2
EXPLICIT = {"tiles": ([4, 1, 2], [1, 3, 1])}


def areas(planes, x, y, size):
    return [
        plane[y // scale : (y + size) // scale, x // scale : (x + size) // scale]
        for plane, scale in zip(planes, (1, 2, 2), strict=True)
    ]


def paste(planes, source, x, y, size):
    for target, area in zip(areas(planes, x, y, size), areas(source, x, y, size), strict=True):
        target[:] = area


def fill(planes, value, x, y, size):
    for area in areas(planes, x, y, size):
        area[:] = value


def moved(planes, dx, dy):
    """The prediction by a vector of whole chroma samples; beyond the picture its edge repeats."""
    result = []
    for plane, scale in zip(planes, (1, 2, 2), strict=True):
        rows, columns = np.arange(plane.shape[0]) + dy // scale, np.arange(plane.shape[1]) + dx // scale
        result.append(plane.take(rows, 0, mode="clip").take(columns, 1, mode="clip"))
    return result


def pcm(**options):
    """Every size of PCM block, in an I picture and between the skipped blocks of a P picture."""
    stream = Stream(width=88, height=72, ctb_size=32, **options)
    stream.add(0, IDR, units={(8, 8): Pcm(8), (48, 32): Pcm(16)})
    skipped = {(0, 0): Inter(32, [0]), (40, 8): Inter(8, [0]), (32, 48): Inter(16, [0])}
    stream.add(1, refs=[0], units=skipped)
    second = stream.samples(1)
    for place, unit in skipped.items():
        paste(second, stream.samples(0), *place, unit.size)
    return stream, [stream.samples(0), second]


def pcm_that_deblocking_must_leave():
    """Only pcm_loop_filter_disabled_flag keeps the small steps between these flat blocks."""
    stream = Stream(deblocking=True)
    planes = stream.samples(0)
    for number, (x, y) in enumerate(stream.tile_ctbs()[0]):
        fill(planes, 100 + 4 * (number % 3), x, y, 16)
    return stream.add(0, IDR, samples=planes, qp=40), [planes]


def tiles(spacing, slices=(slice(None),)):
    """Each tile starts with a block that would be predicted otherwise if it could see another tile."""
    stream = Stream(**TILED, **spacing)
    first, second = stream.samples(0), stream.samples(1)
    first[0][::4, :] = 0  # so that the entry points must count emulation prevention bytes
    intra_units, inter_units = {}, {}
    for tile in stream.tile_ctbs():
        intra_units[tile[0]] = Intra(8)
        fill(first, 128, *tile[0], 8)  # 8.4.4.2.2, with no neighbour
    for number, tile in enumerate(stream.tile_ctbs()):
        dx, dy = 2 * number - 6, 4 - 2 * number
        for x, y in tile:
            inter_units |= {(x + right, y + down): Inter(8, [0]) for right in (0, 8) for down in (0, 8)}
            paste(second, moved(first, dx, dy), x, y, 16)
        inter_units[tile[0]] = Inter(8, [(Vector((4 * dx, 4 * dy)), None)])
    for ctbs in slices:
        stream.add(0, IDR, units=intra_units, samples=first, ctbs=ctbs)
    for ctbs in slices:
        stream.add(1, refs=[0], units=inter_units, ctbs=ctbs)
    return stream, [first, second]


def tiles_that_deblocking_must_not_cross():
    """Flat tiles: within one there is nothing to smooth."""
    stream = Stream(**TILED, **EXPLICIT, deblocking=True, filters_pcm=True)
    planes = stream.samples(0)
    for number, tile in enumerate(stream.tile_ctbs()):
        for x, y in tile:
            fill(planes, 100 + 3 * number, x, y, 16)
    return stream.add(0, IDR, samples=planes, qp=40), [planes]


def long_term_references():
    """Two pictures with the same POC LSBs stay while forty others pass through the decoder's memory."""
    stream = Stream(poc_bits=4, buffers=4, reorder=0).add(0, IDR)
    for poc in range(1, 42):
        held = [LongTerm(old, used=False, msb=True) for old in (16, 0) if old < poc]
        stream.add(poc, long_term=held)
    units = {
        (0, 0): Inter(16, [(Vector((8, 16), ref_idx=2), None)]),
        (16, 0): Inter(16, [(Vector(ref_idx=1), None)]),  # takes its neighbour's vector, unscaled
        (32, 0): Inter(16, [(Vector(ref_idx=0), None)]),  # short-term, so it takes none
        (48, 0): Inter(16, [(Vector(ref_idx=1), Vector(ref_idx=2))]),
    }
    used = [LongTerm(16, msb=True), LongTerm(0, msb=True)]
    stream.add(42, refs=[41], long_term=used, counts=(3, 3), units=units)

    known = [stream.samples(poc) for poc in range(43)]
    mean = [((a.astype(int) + b + 1) >> 1) for a, b in zip(known[0], known[16], strict=True)]
    sources = moved(known[0], 2, 4), moved(known[16], 2, 4), known[41], mean
    for place, source in zip(units, sources, strict=True):
        paste(known[42], source, *place, 16)
    return stream, known


CASES = {
    "pcm": pcm,
    "pcm of 5 and 3 bits": partial(pcm, pcm_depths=(5, 3)),
    "pcm of 7 and 10 bits in 10": partial(pcm, bit_depth=10, pcm_depths=(7, 10)),
    "unfiltered pcm": pcm_that_deblocking_must_leave,
    "uniform tiles": partial(tiles, UNIFORM),
    "explicit tiles": partial(tiles, EXPLICIT),
    "tiles in three slices": partial(tiles, UNIFORM, (slice(4), slice(4, 20), slice(20, None))),
    "unfiltered tile edges": tiles_that_deblocking_must_not_cross,
    "long-term references": long_term_references,
}


@cache
def written(case):
    stream, expected = CASES[case]()
    return bytes(stream), expected


@pytest.mark.parametrize("case", CASES)
def test_the_host_gives_the_known_samples(case):
    data, expected = written(case)
    assert_same_frames(frames(data, offload="none"), expected)


@pytest.mark.parametrize("offload", ["all", "transform,deblock"])
@pytest.mark.parametrize("case", CASES)
def test_the_device_gives_the_known_samples(device, runtime, case, offload):
    data, expected = written(case)
    assert_same_frames(frames(data, device=device, offload=offload), expected)
