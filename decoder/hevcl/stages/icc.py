"""What an ICC profile says of its colours, as a curve for each channel and a matrix (ICC.1, annex F)."""

import struct
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from hevcl.errors import UnsupportedError

Floats = npt.NDArray[np.float64]

_TAG_TABLE = 128
_PARAMETER_COUNTS = 1, 3, 4, 5, 7  # by the function type of a parametricCurveType


class Shaper(NamedTuple):
    light: Floats  # for red, green and blue, at each of the signals that were asked for
    to_xyz: Floats | None  # under D50; None for grey


def read_profile(profile: bytes, signals: Floats) -> Shaper:
    try:
        tags, space = _tags(profile), profile[16:20]
        if space == b"GRAY" and b"kTRC" in tags:
            shaper = Shaper(np.stack([_curve(tags[b"kTRC"], signals)] * 3), None)
        elif space == b"RGB " and all(
            c + kind in tags for c in (b"r", b"g", b"b") for kind in (b"TRC", b"XYZ")
        ):
            curves = [_curve(tags[name], signals) for name in (b"rTRC", b"gTRC", b"bTRC")]
            columns = [_numbers(tags[name], 8, 3) for name in (b"rXYZ", b"gXYZ", b"bXYZ")]
            shaper = Shaper(np.stack(curves), np.stack(columns, 1))
        else:
            raise _refusal("has no curves and matrix for RGB or grey")
    except (struct.error, ValueError, IndexError):
        raise _refusal("is damaged") from None
    if not np.isfinite(shaper.light).all() or (shaper.to_xyz is not None and abs(shaper.to_xyz).max() > 2):
        raise _refusal("is damaged")
    return shaper._replace(light=shaper.light.clip(0, 1))


def _refusal(cause: str) -> UnsupportedError:
    return UnsupportedError(f"the photo's ICC profile {cause}; sdr=False, or --as-coded, leaves it out")


def _tags(profile: bytes) -> dict[bytes, memoryview]:
    if profile[36:40] != b"acsp":
        raise ValueError
    (count,), whole = struct.unpack_from(">I", profile, _TAG_TABLE), memoryview(profile)
    entries = struct.iter_unpack(">4sII", whole[_TAG_TABLE + 4 :][: 12 * count])
    return {name: whole[offset : offset + size] for name, offset, size in entries}


def _numbers(tag: memoryview, offset: int, count: int) -> Floats:
    """s15Fixed16Number."""
    return np.frombuffer(tag, ">i4", count, offset) / 65536


def _curve(tag: memoryview, x: Floats) -> Floats:
    if tag[:4] == b"curv":  # 10.6
        points = np.frombuffer(tag, ">u2", int.from_bytes(tag[8:12]), 12)
        if len(points) < 2:
            return x ** (float(points[0]) / 256 if len(points) else 1)
        return np.interp(x, np.linspace(0, 1, len(points)), points / 65535)
    if tag[:4] != b"para":
        raise ValueError
    kind = int.from_bytes(tag[8:10])  # 10.18
    given: list[float] = _numbers(tag, 12, _PARAMETER_COUNTS[kind]).tolist()
    power, a, b, c, d, e, f = given + [1.0, 1, 0, 0, 0, 0, 0][len(given) :]
    with np.errstate(all="ignore"):
        curved = np.maximum(a * x + b, 0) ** power
    return np.asarray(curved + c if kind < 3 else np.where(x >= d, curved + e, c * x + f))
