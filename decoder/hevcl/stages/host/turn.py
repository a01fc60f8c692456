"""Gives a chunk of packed RGB a quarter turn, in squares of 8×8 pixels."""

from hevcl.native.routines import routine, steps
from hevcl.native.simd import transposed
from hevcl.native.values import Value, load, minimum, where

SQUARE = 8


@routine
def turn_chunk(
    bits: int, chunk: Value, pitch: Value, width: Value, lines: Value, to: Value, step_x: Value, step_y: Value
) -> None:
    """Steps are in values, and `step_y` is 3 or -3. No side is under a square; the last squares overlap."""
    size, is_reversed = bits // 8, step_y < 0
    padded = [3 * pixel + min(channel, 2) for pixel in range(SQUARE) for channel in range(4)]
    packed = [4 * pixel + channel for pixel in range(SQUARE) for channel in range(3)]
    for left in steps(0, width, SQUARE):
        x = minimum(left, width - SQUARE)
        for top in steps(0, lines, SQUARE):
            y = minimum(top, lines - SQUARE) + where(is_reversed, SQUARE - 1, 0)
            start, down = chunk + (y * pitch + 3 * x) * size, where(is_reversed, -pitch, pitch) * size
            rows = [
                load(start + row * down, bits, 3 * SQUARE)[padded].view(4 * bits) for row in range(SQUARE)
            ]
            for column, pixels in enumerate(transposed(rows)):
                pixels.view(bits)[packed].store(to + ((x + column) * step_x + y * step_y) * size)
