"""Seeded streams of screen content, with each tool at its extremes."""

import itertools
import random

import numpy as np

from tests.support.screen_model import Aim
from tests.support.screen_writer import Palette, Residual, ScreenStream
from tests.support.slice_writer import PARTITIONS, Inter, Pcm


def _places(rng, stream, x, y, size):
    if x >= stream.width or y >= stream.height:
        return
    if x + size > stream.width or y + size > stream.height or (size > 8 and rng.random() < 0.6):
        for down, right in itertools.product((0, size // 2), repeat=2):
            yield from _places(rng, stream, x + right, y + down, size // 2)
    else:
        yield x, y, size


def _colours(stream, count, seed):
    values = np.random.default_rng(seed).permutation(1 << stream.bit_depth)[:count].tolist()
    return [(value, value // 3, value ^ 255)[: len(stream.scales())] for value in values]


def _palette(rng, stream, size):
    most, numbers = stream.palette_sizes[0], np.random.default_rng(rng.randrange(2**32))
    colours = rng.sample(
        _colours(stream, 160, 0), rng.choice([0, 1, 2, most, rng.randint(0, most)]) % (most + 1)
    )
    across, down = rng.choice([1, 2, 5, size]), rng.choice([1, 3, size])
    patches = numbers.integers(max(len(colours) + rng.randrange(2), 1), size=(size, size))
    limit = (1 if stream.lossless else 2) << stream.bit_depth
    escapes = numbers.integers(limit, size=(3, size, size)) >> rng.choice([0, 3, 6])
    return Palette(
        size, colours, patches.repeat(down, 0).repeat(across, 1)[:size, :size], escapes, rng.random() < 0.5
    )


def _aim(rng, stream, x, y, size, count, strays):
    ref_idx = rng.randrange(count)
    if not stream.copies or ref_idx < count - 1:
        mv = rng.randint(-60, 60), rng.randint(-60, 60)
    elif rng.random() < strays:
        mv = rng.choice([0, 4, -4, 32764, -32768]), rng.choice([0, 4, -4, 32764, -32768])
    else:
        mv = rng.choice([(-size, 0), (0, -size), (-size - 3, -1), (-rng.randint(0, x), -rng.randint(0, y))])
        mv = 4 * mv[0], 4 * mv[1]
    return Aim(mv, ref_idx, rng.randrange(2))


def _inter(rng, stream, x, y, size, count, is_b):
    partition = rng.choice(["2Nx2N", "2Nx2N", *list(PARTITIONS)[: 3 if size == 8 else None]])
    choices = [(0,), (1,), (0, 1), (0, 1)][: 4 if size > 8 or partition == "2Nx2N" else 2] if is_b else [(0,)]
    blocks = [
        rng.randrange(5)
        if rng.random() < 0.3
        else tuple(_aim(rng, stream, x, y, size, count, 0.1) if which in used else None for which in range(2))
        for used in rng.choices(choices, k=len(PARTITIONS[partition][1]))
    ]
    if stream.colour_offsets and size == 8 and partition == "2Nx2N" and not isinstance(blocks[0], int):
        levels = [rng.choice([0, 0, 1, -2, rng.randint(-40, 40)]) for _ in range(3)]
        return Inter(8, blocks, residual=Residual(levels, rng.random() < 0.8) if any(levels) else None)
    return Inter(size, blocks, partition)


def random_screen(seed, depth=8, initialisers="", size=(88, 72), **tools):
    """Four pictures. `initialisers` names the parameter sets that have some."""
    rng = random.Random(seed)
    stream = ScreenStream(*size, rng.choice([16, 32]), depth, (depth, depth), **tools)
    if stream.tiles:
        stream.tiles = [[1, -(-side // stream.ctb_size) - 1] for side in size]
    if "sps" in initialisers:
        stream.sps_entries = _colours(stream, stream.palette_sizes[1], 0)
    if "pps" in initialisers:
        stream.pps_entries = _colours(stream, 0 if "empty" in initialisers else 5, 0)[::-1]
    for poc in range(4):
        units, refs, is_b = {}, list(range(poc))[:-3:-1], poc > 1
        for ctb in itertools.chain(*stream.tile_ctbs()):
            for x, y, side in _places(rng, stream, *ctb, stream.ctb_size):
                if len(refs) + stream.copies and rng.random() < 0.6:
                    units[x, y] = _inter(rng, stream, x, y, side, len(refs) + stream.copies, is_b)
                else:
                    units[x, y] = (
                        _palette(rng, stream, side)
                        if stream.palette_sizes and rng.random() < 0.8
                        else Pcm(side)
                    )
        stream.add_picture(
            poc,
            units,
            refs=refs,
            is_b=is_b,
            integer_vectors=poc % 2 == 1,
            qp=(4, 51, 24, 35)[(poc + seed) % 4],
        )
    return stream


def all_tools(seed=0, **changes):
    tools = {"palette_sizes": (31, 64), "copies": True, "vector_resolution": 2, "qp_deltas": True}
    return random_screen(
        seed, **tools | {"chroma_format": 3, "colour_offsets": ((-5, -5, -3), (1, 0, -2))} | changes
    )
