"""A picture as a player shows it."""

import numpy as np

from hevcl.container.shape import Orientation, Rectangle
from hevcl.errors import UnsupportedError
from hevcl.plan.layout import Samples


def set_upright(picture: Samples, crop: Rectangle | None, orientation: Orientation) -> Samples:
    """Cut, mirror and turn rows × columns × channels. The result is contiguous."""
    turns, rest = divmod(orientation.rotation, 90)
    if rest:
        raise UnsupportedError(
            f"cannot turn a picture by {orientation.rotation} degrees, only by right angles"
        )
    if crop:
        x, y, width, height = crop
        picture = picture[y : y + height, x : x + width]
    return np.ascontiguousarray(np.rot90(picture[:, ::-1] if orientation.mirrored else picture, turns))
