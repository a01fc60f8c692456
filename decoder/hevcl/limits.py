"""The stated limits. A stream past one is refused with UnsupportedError before any allocation."""

from hevcl.errors import UnsupportedError

# Level 6.2 allows 35,651,584 samples (8192 × 4352), and sides of up to sqrt(8 × that), 16888.
MAX_LUMA_SAMPLES = 8192 * 4352 * 2
MAX_SIDE = 16896  # an encoder pads 16888 to whole coding blocks

# Also of a whole coded picture. 8192 × 4320 in 4:4:4 at 12 bits is 152 MiB with no compression at all.
MAX_NAL_BYTES = 160 << 20

# In one picture. Level 6.2 allows 600.
MAX_SLICE_SEGMENTS = 8192

# That are decoded together: the one asked for, and all that it is predicted from.
MAX_LAYERS = 8

# Of a HEIF file. The largest grid has 256 × 256 tiles.
MAX_ITEMS = 1 << 17

# Of an MP4 file, in all its tracks. Samples of one size take no room in a header, so any number fits.
MAX_SAMPLES = 1 << 24
MAX_ABSENT_SAMPLES = 1 << 20
MAX_EDITS = 4096
# FFmpeg searches a track for each of its edits, and indexes each edit's samples anew from a sync sample.
MAX_EDITS_BY_SAMPLES = 1 << 28
MAX_REPEATED_SAMPLES = 1 << 21


def check_picture_size(width: int, height: int, max_pixels: int | None = None) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_LUMA_SAMPLES:
        raise UnsupportedError(
            f"a picture of {width}x{height} is past the limit of {MAX_SIDE} samples a side "
            f"and {MAX_LUMA_SAMPLES} in all"
        )
    if max_pixels is not None and width * height > max_pixels:
        raise UnsupportedError(f"a picture of {width}x{height} is past max_pixels, which is {max_pixels}")
