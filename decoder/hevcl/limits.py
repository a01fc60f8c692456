"""The stated limits. A stream past one is refused with UnsupportedError before any allocation."""

# Level 6.2 allows 35,651,584 samples (8192 × 4352), and sides of up to sqrt(8 × that), 16888.
MAX_LUMA_SAMPLES = 8192 * 4352 * 2
MAX_SIDE = 16896  # an encoder pads 16888 to whole coding blocks

# Also of a whole coded picture. 8192 × 4320 in 4:4:4 at 12 bits is 152 MiB with no compression at all.
MAX_NAL_BYTES = 160 << 20

# In one picture. Level 6.2 allows 600.
MAX_SLICE_SEGMENTS = 8192
