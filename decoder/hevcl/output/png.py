"""A frame as a PNG file of 8 bits."""

import dataclasses
import io

import numpy as np

from hevcl.native.shelter import load
from hevcl.output.rgb import to_rgb
from hevcl.plan.layout import Samples
from hevcl.stages.conversion import Original, Wishes


def opacity(alpha: Samples, bit_depth: int, original: Original, size: int | None) -> Samples:
    """An alpha plane as bytes, fitted to the picture, and then cut, turned and resized as that is."""
    scaled = np.rint(alpha * np.float32(255 / ((1 << bit_depth) - 1))).astype(np.uint8)
    fitted = np.array(load("PIL.Image").fromarray(scaled).resize(original.size))
    colour = dataclasses.replace(original.colour, full_range=True)
    grey = original._replace(bit_depths=(8, 8), colour=colour, has_chroma=False, shift_x=0, shift_y=0)
    return to_rgb([fitted], grey, Wishes(size=size, upright=True))[..., 0]


def png_of(rgb: Samples, alpha: Samples | None = None, is_premultiplied: bool = False) -> bytes:
    pillow, file = load("PIL.Image"), io.BytesIO()
    image = pillow.fromarray(rgb)
    if alpha is not None:
        bands = (*image.split(), pillow.fromarray(alpha))
        image = pillow.merge("RGBa" if is_premultiplied else "RGBA", bands).convert("RGBA")
    image.save(file, "png", compress_level=1)
    return file.getvalue()
