"""How a container wants its pictures cut, mirrored and turned, in that order."""

import math
from fractions import Fraction
from typing import NamedTuple

Rectangle = tuple[int, int, int, int]  # x, y, width and height
Size = tuple[int, int]  # width and height

_MOST_PADDING = 63  # by which a container may count whole coding tree blocks


class Orientation(NamedTuple):
    mirrored: bool = False  # left to right
    rotation: int = 0  # degrees anticlockwise, from -180 to 179

    @classmethod
    def of(cls, flips_across: bool, flips_down: bool, degrees: float) -> "Orientation":
        return cls().flipped(flips_across, flips_down).turned(degrees)

    @classmethod
    def of_matrix(cls, a: float, b: float, c: float, d: float) -> "Orientation":
        """The orientation of x' = a x + c y and y' = b x + d y. Each axis may have a scale of its own."""
        if mirrored := a * d < b * c:
            a, b = -a, -b
        return cls(mirrored).turned(-math.degrees(math.atan2(b * math.hypot(a, c), a * math.hypot(b, d))))

    def turned(self, degrees: float) -> "Orientation":
        whole = round(degrees) if math.isfinite(degrees) else 0
        return Orientation(self.mirrored, (self.rotation + whole + 180) % 360 - 180)

    def flipped(self, across: bool, down: bool) -> "Orientation":
        """A flip from top to bottom is one from left to right and a half turn."""
        flipped = self if across == down else Orientation(not self.mirrored, -self.rotation)
        return flipped.turned(180 * down)


UPRIGHT = Orientation()


class Crop(NamedTuple):
    area: Rectangle
    whole: Size  # of the picture that it was meant for

    def within(self, size: Size) -> Rectangle | None:
        """None if it leaves a picture of this size whole or empty, or is meant for another size."""
        x, y, width, height = self.area
        left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, size[0]), min(y + height, size[1])
        is_meant = all(
            abs(own - actual) <= _MOST_PADDING for own, actual in zip(self.whole, size, strict=True)
        )
        cuts = left < right and top < bottom and (right - left, bottom - top) != size
        return (left, top, right - left, bottom - top) if is_meant and cuts else None

    def to_aperture(self, values: list[Fraction], seen_as: Orientation) -> "Crop":
        """Cut further, by a clean aperture: its width, height and centre's offsets, as it is seen."""
        width, height, right, down = values
        for _ in range(seen_as.rotation // 90 % 4):
            width, height, right, down = height, width, -down, right
        if seen_as.mirrored:
            right = -right
        x, y, outer_width, outer_height = self.area
        x += math.floor((outer_width - width) / 2 + right)
        y += math.floor((outer_height - height) / 2 + down)
        return Crop((x, y, round(width), round(height)), self.whole)

    def pixel_aspect(self, shown: tuple[int, int] | tuple[Fraction, Fraction]) -> Fraction | None:
        """From the size that the result is shown at. Some writers leave that as it was before the crop."""
        _, _, width, height = self.area
        if min(*shown, width, height) <= 0 or shown == self.whole:
            return None
        return Fraction(shown[0] * height, shown[1] * width)
