"""Arrays of RGB or RGBA as the bytes of a picture file."""

import io
import struct
import zlib

import numpy as np

from hevcl.native.uninterrupted import load
from hevcl.plan.layout import Samples

_COLOUR_TYPES = {3: 2, 4: 6}  # of PNG, by channels
_FILTER_UP = 2


def png_of(picture: Samples) -> bytes:
    """A PNG file of 8 or 16 bits. Pillow writes no colours of 16."""
    height, width, channels = picture.shape
    rows = np.ascontiguousarray(picture, picture.dtype.newbyteorder(">")).view(np.uint8).reshape(height, -1)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, _FILTER_UP, axis=1)
    header = struct.pack(">IIBB3x", width, height, 8 * picture.itemsize, _COLOUR_TYPES[channels])
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(filtered.tobytes(), 1), b"IEND"
    framed = (
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def jpeg_of(picture: Samples) -> bytes:
    """A JPEG file of 8 bits. What is transparent shows white."""
    pillow, file = load("PIL.Image"), io.BytesIO()
    image = pillow.fromarray(picture).convert("RGBA")
    flat = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image).convert("RGB")
    flat.save(file, "jpeg", quality=95, subsampling="4:4:4")
    return file.getvalue()
