"""What a matrix cannot do to colours: constant luminance, tone mapping, other primaries and profiles.

A pixel goes to linear light, through one matrix, is scaled by its luminance (HLG's OOTF) and by its largest
channel (the tone curve), and is encoded again. Host and kernel do that in integers, so they agree exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import numpy as np

from hevcl.native.records import I32, Array, Record, Records
from hevcl.sequence.display import Colour
from hevcl.stages.icc import Floats, read_profile

CONSTANT_LUMINANCE = 10  # as matrix_coeffs
_BT709, _BT2020, _UNSPECIFIED = 1, 9, 2
_LINEAR, _SRGB, _PQ, _HLG = 8, 13, 16, 18
_PEAK_NITS, _WHITE_NITS, _PQ_NITS = 1000, 203, 10000  # SDR's white is BT.2408's reference white

LIGHT_BITS, WEIGHT_BITS, GAIN_BITS = 28, 14, 24  # fractional ones
MOST_LIGHT = (1 << 30) - 1
MANTISSA_BITS = 12  # light finds its place in a table by its leading bits, as a float would
_PLACES = 30 - MANTISSA_BITS + 2 << MANTISSA_BITS - 1


class CURVES(Record):
    is_constant_luminance: I32
    has_gains: I32  # 0 if all gains are 1, so that they can be skipped
    light_step: I32  # 0 if the channels have one curve
    difference_weights: Annotated[Array[I32], 4]  # of a negative and a positive Cr, and then Cb
    matrix: Annotated[Array[I32], 9]
    luma_weights: Annotated[Array[I32], 3]
    light: Annotated[Array[I32], 3 << 16]  # by signal, for each channel
    gain_by_luminance: Annotated[Array[I32], _PLACES]  # by light, like the next two
    gain_by_largest: Annotated[Array[I32], _PLACES]
    signal: Annotated[Array[I32], _PLACES]


_P3 = (0.680, 0.320), (0.265, 0.690), (0.150, 0.060)
# Of red, green and blue. The others of H.273 are so near BT.709 that players take them for it.
_PRIMARIES = {
    _BT709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    _BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    11: _P3,
    12: _P3,
}
_D65 = 0.3127, 0.3290
_D50 = np.array([0.9642, 1, 0.8249])  # as XYZ
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_SIGNALS = np.linspace(0, 1, 1 << 16)


@dataclass(frozen=True, eq=False)
class Curves:
    data: Records  # one CURVES record


class _Curve(NamedTuple):
    to_light: Callable[[Any], Any]
    to_signal: Callable[[Any], Any]


def _with_toe(power: float, scale: float, knee: float, slope: float) -> _Curve:
    return _Curve(
        lambda e: np.where(e < knee * slope, e / slope, ((e + scale - 1) / scale) ** (1 / power)),
        lambda x: np.where(x < knee, x * slope, scale * x**power - scale + 1),
    )


_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
_A, _B, _C = 0.17883277, 0.28466892, 0.55991073
_BT1886 = _Curve(lambda e: e**2.4, lambda x: x ** (1 / 2.4))
_CAMERA = _with_toe(0.45, 1.09929682680944, 0.018053968510807, 4.5)  # the OETF of BT.709 and BT.2020
_CURVES = {
    _LINEAR: _Curve(lambda e: e, lambda x: x),
    _SRGB: _with_toe(1 / 2.4, 1.055, 0.0031308, 12.92),
    _PQ: _Curve(
        lambda e: (np.maximum(e ** (1 / _M2) - _C1, 0) / (_C2 - _C3 * e ** (1 / _M2))) ** (1 / _M1),
        lambda x: ((_C1 + _C2 * x**_M1) / (1 + _C3 * x**_M1)) ** _M2,
    ),
    _HLG: _Curve(
        lambda e: np.where(e <= 0.5, e * e / 3, (np.exp((e - _C) / _A) + _B) / 12),
        lambda x: np.where(x <= 1 / 12, np.sqrt(3 * x), _A * np.log(np.maximum(12 * x, 1) - _B) + _C),
    ),
}


def curves_for(
    colour: Colour, has_chroma: bool, sdr: bool, white: int, icc_profile: bytes | None = None
) -> Curves | None:
    """Their signals end at `white`. None if the matrix does it all."""
    is_constant = has_chroma and colour.matrix == CONSTANT_LUMINANCE
    maps_tones, primaries = sdr and colour.transfer in (_PQ, _HLG), colour.primaries
    if sdr and icc_profile and not (maps_tones or is_constant):
        return _curves_to_srgb(icc_profile, white)
    if primaries == _UNSPECIFIED and (maps_tones or is_constant):
        primaries = _BT2020
    if not (sdr and has_chroma and primaries in _PRIMARIES):
        primaries = _BT709
    if is_constant or maps_tones or primaries != _BT709:
        return _curves(colour.transfer, primaries, is_constant, maps_tones, white)
    return None


@lru_cache(maxsize=16)
def _curves(transfer: int, primaries: int, is_constant: bool, maps_tones: bool, white: int) -> Curves:
    curve = _CURVES.get(transfer, _CAMERA if is_constant else _BT1886)
    curves, light = np.zeros(1, CURVES), _light_by_place()
    to_bt709 = np.linalg.solve(_to_xyz(_BT709), _to_xyz(primaries))
    if is_constant:  # the middle channel is luminance (BT.2020, table 4)
        kr, kg, kb = _to_xyz(_BT2020)[1].round(4)
        to_bt709 = to_bt709 @ np.array([[1, 0, 0], [-kr / kg, 1 / kg, -kb / kg], [0, 0, 1]])
        ranges = [end for k in (kr, kb) for end in (curve.to_signal(1 - k), 1 - curve.to_signal(k))]
        curves["is_constant_luminance"] = True
        curves["difference_weights"] = _fixed(2 * np.array(ranges), WEIGHT_BITS)
    curves["matrix"] = _keeping_grey(to_bt709).ravel()
    curves["luma_weights"] = _keeping_grey(_to_xyz(_BT709)[1])
    curves["light"][0, : len(_SIGNALS)] = _fixed(curve.to_light(_SIGNALS), LIGHT_BITS)
    curves["has_gains"] = maps_tones
    is_scene_light = maps_tones and transfer == _HLG
    curves["gain_by_luminance"] = _fixed(light**0.2 if is_scene_light else 1, GAIN_BITS)
    nits = light * (_PEAK_NITS if is_scene_light else _PQ_NITS)
    gain = _tone_mapped(nits) / _WHITE_NITS / np.maximum(light, light[1]) if maps_tones else 1
    curves["gain_by_largest"] = _fixed(gain, GAIN_BITS)
    signal = (_BT1886 if maps_tones else curve).to_signal(np.minimum(light, 1))
    curves["signal"] = np.rint(signal * white)
    return Curves(curves)


@lru_cache(maxsize=16)
def _curves_to_srgb(icc_profile: bytes, white: int) -> Curves | None:
    """None if the profile is sRGB's."""
    (light, to_xyz), srgb = read_profile(icc_profile, _SIGNALS), _CURVES[_SRGB]
    matrix = np.eye(3) if to_xyz is None else np.linalg.solve(_under_d50(_to_xyz(_BT709)), to_xyz)
    if np.allclose(matrix, np.eye(3), atol=1e-3) and np.allclose(srgb.to_signal(light), _SIGNALS, atol=1e-3):
        return None
    curves = np.zeros(1, CURVES)
    curves["light"] = _fixed(light, LIGHT_BITS).ravel()
    curves["light_step"] = 0 if (light == light[0]).all() else light.shape[1]
    curves["matrix"] = _keeping_grey(matrix).ravel()
    curves["gain_by_luminance"] = curves["gain_by_largest"] = 1 << GAIN_BITS
    curves["signal"] = np.rint(srgb.to_signal(np.minimum(_light_by_place(), 1)) * white)
    return Curves(curves)


def _under_d50(to_xyz: Floats) -> Floats:
    """Adapted as the colorants of a profile are (ICC.1, annex E)."""
    gains = _BRADFORD @ _D50 / (_BRADFORD @ to_xyz.sum(1))
    return np.asarray(np.linalg.solve(_BRADFORD, gains[:, None] * _BRADFORD @ to_xyz))


def _tone_mapped(nits: Floats) -> Floats:
    """The EETF of Report ITU-R BT.2408, annex 5, with black at 0."""
    pq = _CURVES[_PQ]
    peak = pq.to_signal(_PEAK_NITS / _PQ_NITS)
    signal, top = (
        np.minimum(pq.to_signal(nits / _PQ_NITS) / peak, 1),
        pq.to_signal(_WHITE_NITS / _PQ_NITS) / peak,
    )
    knee = 1.5 * top - 0.5
    t = np.maximum(signal - knee, 0) / (1 - knee)
    rolled = (
        (2 * t**3 - 3 * t**2 + 1) * knee + (t**3 - 2 * t**2 + t) * (1 - knee) + (3 * t**2 - 2 * t**3) * top
    )
    return np.where(signal < knee, nits, _PQ_NITS * pq.to_light(rolled * peak))


def _light_by_place() -> Floats:
    """The middle of what each place of a table stands for."""
    places = np.arange(_PLACES)
    shift = np.maximum((places >> MANTISSA_BITS - 1) - 1, 0)
    first = places - (shift << MANTISSA_BITS - 1) << shift
    return np.ldexp(first + ((1 << shift) - 1) / 2, -LIGHT_BITS)


def _to_xyz(primaries: int) -> Floats:
    *columns, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*_PRIMARIES[primaries], _D65))
    unscaled = np.stack(columns, 1)
    return np.asarray(unscaled * np.linalg.solve(unscaled, white))


def _fixed(values: Any, bits: int) -> Floats:
    return np.asarray(np.rint(np.ldexp(values, bits, dtype=np.float64)))


def _keeping_grey(weights: Any) -> Floats:
    """Rounded so that each row still sums to one."""
    return np.diff(_fixed(np.cumsum(weights, -1), WEIGHT_BITS), prepend=0)
