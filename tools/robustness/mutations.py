"""Damaged streams for the fuzzer, made from the bundled samples. A case depends only on its seed."""

import contextlib
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import resources

from hevcl.container.annexb import START_CODE, split_whole
from hevcl.container.units import UnitBatch
from hevcl.errors import Error
from hevcl.plan.layout import SampleFormat
from hevcl.sequence.opening import open_track
from hevcl.sequence.sequencer import Sequencer
from hevcl.syntax import nal
from hevcl.syntax.active_sets import layout_of
from hevcl.syntax.sps import parse_sps
from tools.robustness import rewriting
from tools.robustness.rewriting import Reading, Scribe, is_slice

Units = list[bytes]

TINY = "tiny.hevc"
_NAMES = "tiny tiny slices slices open-gop tools pan main10 gray12 422-10bit 444"
STREAMS = [f"{name}.hevc" for name in _NAMES.split()]
CONTAINERS = ["clip.mp4", "clip.mkv", "clip.ts"]

# Those of the samples, one for separate colour planes, the widest, and those of screen content.
FEW_FORMATS = [
    *(
        SampleFormat(c, depth, depth, False)
        for c, depth in ((1, 8), (1, 10), (0, 12), (2, 10), (3, 8), (0, 8))
    ),
    SampleFormat(3, 16, 12, True),
    *(SampleFormat(c, depth, depth, False, True) for c, depth in ((1, 8), (1, 10), (3, 8), (3, 10), (0, 8))),
]

_RANGE_PROFILE = {"general_profile_idc": 4}
_SPS_RANGE = _RANGE_PROFILE | {"sps_extension_present_flag": 1, "sps_range_extension_flag": 1}
_PPS_RANGE = _RANGE_PROFILE | {"pps_extension_present_flag": 1, "pps_range_extension_flag": 1}
_NO_OTHER_EXTENSIONS = {f"{kind}_scc_extension_flag": 0 for kind in ("sps", "pps")}
_SCREEN_CONTENT = {"general_profile_idc": 9} | {
    f"{kind}_{name}_flag": 1 for kind in ("sps", "pps") for name in ("extension_present", "scc_extension")
}
_ALL_PCM_SIZES = {
    "log2_min_pcm_luma_coding_block_size_minus3": 0,
    "log2_diff_max_min_pcm_luma_coding_block_size": 2,
}


def _switch(*names: str) -> dict[str, int]:
    return dict.fromkeys(names, 1)


# What a switch makes present gets extreme values.
_TOOLS = [
    _switch("tiles_enabled_flag"),
    _switch("pcm_enabled_flag"),
    _switch("pcm_enabled_flag") | _ALL_PCM_SIZES,
    _PPS_RANGE | _NO_OTHER_EXTENSIONS | {"chroma_format_idc": 3, "separate_colour_plane_flag": 0},
    _switch("long_term_ref_pics_present_flag", "lists_modification_present_flag"),
    _switch("weighted_pred_flag", "weighted_bipred_flag"),
    _switch("scaling_list_enabled_flag", "pps_scaling_list_data_present_flag"),
    _switch("dependent_slice_segments_enabled_flag", "output_flag_present_flag"),
    _switch("transform_skip_enabled_flag", "transquant_bypass_enabled_flag", "amp_enabled_flag"),
    _switch("constrained_intra_pred_flag", "cabac_init_present_flag"),
    _switch("deblocking_filter_control_present_flag", "pps_slice_chroma_qp_offsets_present_flag"),
    _SPS_RANGE | _NO_OTHER_EXTENSIONS,
    _PPS_RANGE | _NO_OTHER_EXTENSIONS | _switch("transform_skip_enabled_flag"),
]


@dataclass(frozen=True)
class Scope:
    """`tiny` is for a simulator. `few_formats` is for a device, which builds kernels for each format."""

    tiny: bool = False
    few_formats: bool = False
    containers: bool = True
    streams: tuple[str, ...] = tuple(STREAMS)  # names of samples, or absolute paths


@dataclass
class Case:
    data: bytes = b""
    steps: list[str] = field(default_factory=list)
    is_bare: bool = True
    layers: int = 1  # that it had before the damage


@cache
def _sample(name: str) -> bytes:
    return (resources.files("hevcl.samples") / name).read_bytes()


def _split(data: bytes) -> Units:
    return [unit.data for unit in split_whole(data)]


def _is_bare(name: str) -> bool:
    return _sample(name).startswith((START_CODE, b"\0" + START_CODE))


@cache
def _layer_count(name: str) -> int:
    with contextlib.closing(open_track(_sample(name), None)) as track:
        return len(track.layers())


@cache
def _readings(name: str) -> list[Reading]:
    return list(rewriting.read(_split(_sample(name))))


def _opening(name: str, rng: random.Random) -> list[Reading]:
    """Mostly only the first pictures, which is faster."""
    readings = _readings(name)
    return readings[: rng.choice([8, 10, 14, 14, 20, 40, len(readings)])]


def _format(rng: random.Random, scope: Scope) -> dict[str, int]:
    free = SampleFormat(rng.randrange(4), rng.randint(8, 16), rng.randint(8, 16), rng.random() < 0.5)
    chosen = rng.choice(FEW_FORMATS) if scope.few_formats or rng.random() < 0.5 else free
    is_separate = chosen.chroma_format == 0 and rng.random() < 0.5
    return (_SPS_RANGE | _NO_OTHER_EXTENSIONS) | {
        "chroma_format_idc": 3 if is_separate else chosen.chroma_format,
        "separate_colour_plane_flag": is_separate,
        "bit_depth_luma_minus8": chosen.bit_depth_luma - 8,
        "bit_depth_chroma_minus8": chosen.bit_depth_chroma - 8,
        "extended_precision_processing_flag": chosen.extended_precision,
    }


def _geometry(rng: random.Random) -> dict[str, int]:
    min_cb = rng.choice([0, 0, 0, 1, 2, 3])
    return {
        "pic_width_in_luma_samples": rng.choice([1, 2, 3, 5, 9, 17, 40]) << 3 + min_cb,
        "pic_height_in_luma_samples": rng.choice([1, 2, 3, 5, 9, 17]) << 3 + min_cb,
        "log2_min_luma_coding_block_size_minus3": min_cb,
        "log2_diff_max_min_luma_coding_block_size": rng.randrange(4),
        "log2_min_luma_transform_block_size_minus2": rng.choice([0, 0, 1, 3]),
        "log2_diff_max_min_luma_transform_block_size": rng.randrange(4),
        "max_transform_hierarchy_depth_inter": rng.randrange(5),
        "max_transform_hierarchy_depth_intra": rng.randrange(5),
        "diff_cu_qp_delta_depth": 0,
    }


def _few_blocks(rng: random.Random) -> dict[str, int]:
    """A simulator takes a millisecond a sample."""
    width, height = rng.choice([(24, 8), (8, 24), (40, 8), (24, 24)])
    return {
        "pic_width_in_luma_samples": width,
        "pic_height_in_luma_samples": height,
        "log2_min_luma_coding_block_size_minus3": 0,
        "log2_diff_max_min_luma_coding_block_size": 1,
    }


def _noise(rng: random.Random) -> bytes:
    """Runs of one byte steer the arithmetic decoder to extremes that even noise never reaches."""
    runs = [
        rng.choice([rng.randbytes(length), rng.randbytes(length), b"\xff" * length, bytes(length)])
        for length in rng.choices([1, 4, 16, 100], k=rng.choice([1, 4, 16, 100]))
    ]
    return bytes([rng.randrange(255)]) + b"".join(runs) + b"\x80"


def _rewritten(readings: list[Reading], rng: random.Random, scope: Scope, steps: list[str]) -> Units:
    forced: dict[str, int] = {}
    for tool in rng.sample(_TOOLS, rng.choice([0, 0, 1, 2, 4, 8])):
        forced |= tool
    if rng.random() < 0.3:
        forced |= _format(rng, scope)
    if rng.random() < 0.3 and not scope.tiny:
        forced |= _geometry(rng)
    if scope.tiny and rng.random() < 0.97:
        forced |= _few_blocks(rng)
    if forced and rng.random() < 0.8:
        # Garbage seldom ends a substream properly, and these ranges depend on the SPS.
        forced |= {"entropy_coding_sync_enabled_flag": 0, "num_entry_point_offsets": 0}
        forced |= {f"num_tile_{side}_minus1": rng.randrange(3) for side in ("columns", "rows")}
        forced |= {"column_width_minus1": 0, "row_height_minus1": 0, "diff_cu_chroma_qp_offset_depth": 0}
        forced |= {"log2_sao_offset_scale_luma": 0, "log2_sao_offset_scale_chroma": 0}
        forced["cross_component_prediction_enabled_flag"] = forced.get("chroma_format_idc") == 3
        forced["cu_qp_delta_enabled_flag"] = rng.random() < 0.3
    if forced and (
        any(values.get(("sps_scc_extension_flag", 0)) for _, values, _ in readings) or rng.random() < 0.1
    ):
        forced |= _SCREEN_CONTENT
        if forced.get("chroma_format_idc", 3) < 3:
            forced["residual_adaptive_colour_transform_enabled_flag"] = 0
    headers = [index for index, (_, values, _) in enumerate(readings) if values]
    changed: dict[int, list[rewriting.Key]] = {}
    for index in rng.choices(headers + 3 * headers[:2], k=rng.choice([0, 1, 1, 2, 4]) + (not forced)):
        changed.setdefault(index, []).append(rng.choice(list(readings[index][1])))
    steps += [f"set {forced}", f"change {changed}"]

    if forced and rng.random() < 0.4:
        steps.append("shorten or replace the slice data")
        readings = [
            (unit, values, data and rng.choice([_noise(rng), data[: rng.randrange(len(data))] + b"\x80"]))
            for unit, values, data in readings
        ]
    return list(
        rewriting.write(readings, lambda at: Scribe(readings[at][1], forced, changed.get(at, ()), rng))
    )


def _flipped(data: bytes, rng: random.Random, start: int, end: int) -> bytes:
    result = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        result[rng.randrange(start, end)] ^= 1 << rng.randrange(8)
    return bytes(result)


def flip_bits(units: Units, at: int, rng: random.Random) -> None:
    units[at] = _flipped(units[at], rng, 0, len(units[at]))


def flip_header_bits(units: Units, at: int, rng: random.Random) -> None:
    units[at] = _flipped(units[at], rng, 0, min(len(units[at]), 10))


def cut_unit(units: Units, at: int, rng: random.Random) -> None:
    units[at] = units[at][: rng.randint(1, len(units[at]))]


def cut_end(units: Units, at: int, rng: random.Random) -> None:
    cut_unit(units, at, rng)
    del units[at + 1 :]


def cut_start(units: Units, at: int, rng: random.Random) -> None:
    del units[min(at, rng.choice([0, 3])) : at]


def garble(units: Units, at: int, rng: random.Random) -> None:
    units[at] = units[at][: rng.randint(1, len(units[at]))] + rewriting.escape(_noise(rng))


def drop(units: Units, at: int, rng: random.Random) -> None:
    del units[at : at + rng.choice([1, 1, 1, 4])]


def repeat(units: Units, at: int, rng: random.Random) -> None:
    units.insert(rng.choice([at, rng.randrange(len(units))]), units[at])


def swap(units: Units, at: int, rng: random.Random) -> None:
    other = rng.choice([at - 1, rng.randrange(len(units))])
    units[at], units[other] = units[other], units[at]


def retype(units: Units, at: int, rng: random.Random) -> None:
    units[at] = bytes([rng.choice([*range(10), *range(16, 22), *range(32, 41)]) << 1]) + units[at][1:]


def end_sequence(units: Units, at: int, rng: random.Random) -> None:
    units.insert(at, bytes([nal.EOS_NUT << 1, 1]))


def relayer(units: Units, at: int, rng: random.Random) -> None:
    units[at] = units[at][:1] + bytes([rng.randrange(4) << 3 | rng.choice([1, 1, 2])]) + units[at][2:]


def flip_set_bits(units: Units, at: int, rng: random.Random) -> None:
    """Those of the VPS and of higher layers, which are not rewritten."""
    sets = [place for place, unit in enumerate(units) if nal.VPS_NUT <= unit[0] >> 1 <= nal.PPS_NUT]
    flip_bits(units, rng.choice([0, *sets]), rng)


_MUTATIONS: list[Callable[[Units, int, random.Random], None]] = [
    *(flip_bits, flip_bits, flip_bits, flip_header_bits, flip_header_bits, garble),
    *(
        cut_unit,
        cut_end,
        cut_start,
        drop,
        repeat,
        swap,
        retype,
        end_sequence,
        relayer,
        flip_set_bits,
        flip_set_bits,
    ),
]


def _stream(rng: random.Random, scope: Scope, steps: list[str]) -> Units:
    name = TINY if scope.tiny else rng.choice(list(filter(_is_bare, scope.streams)))
    steps.append(name)
    readings = _opening(name, rng)[: 9 if scope.tiny else None]  # three pictures
    if scope.tiny or rng.random() < 0.55 / _layer_count(name):
        return _rewritten(readings, rng, scope, steps)
    return [unit for unit, _, _ in readings]


def _bare(rng: random.Random, scope: Scope, steps: list[str]) -> bytes:
    units = _stream(rng, scope, steps)
    if rng.random() < 0.15:
        steps.append("spliced with")
        other = _stream(rng, scope, steps)
        at, start = rng.randint(3, len(units)), rng.choice([0, rng.randrange(len(other))])
        units[at : rng.choice([at, len(units)])] = other[start : rng.choice([start + 3, len(other)])]
    for mutation in rng.choices(_MUTATIONS, k=rng.choice([0, 0, 1, 3] if len(steps) > 1 else [1, 2, 5])):
        if units:
            at = rng.choice([*range(len(units)), *(at for at, unit in enumerate(units) if is_slice(unit))])
            steps.append(f"{mutation.__name__} {at}")
            mutation(units, at, rng)
    return b"".join(START_CODE + unit for unit in units)


def _container(name: str, rng: random.Random, steps: list[str]) -> bytes:
    steps.append(name)
    data = _sample(name)
    for _ in range(rng.randint(1, 3)):
        at, length = rng.randrange(len(data)), rng.choice([4, 188, 2000])
        # A container's own structure is at either end.
        start = rng.choice([0, max(0, len(data) - 3500)])
        step, data = rng.choice(
            [
                ("flip", _flipped(data, rng, 0, len(data))),
                ("flip structure", _flipped(data, rng, start, min(start + 3500, len(data)))),
                ("flip opening", _flipped(data, rng, 0, min(900, len(data)))),
                ("cut", data[: at + 1]),
                ("drop", data[: at + 1] + data[at + length :]),
                ("fill", data[:at] + rng.choice([b"\0", b"\xff"]) * length + data[at + length :]),
            ]
        )
        steps.append(step)
    return data


def _is_within(data: bytes, scope: Scope) -> bool:
    for unit in _split(data):
        if unit[0] >> 1 == nal.SPS_NUT:
            with contextlib.suppress(Error):
                layout = layout_of(parse_sps(unit))
                if layout.width * layout.height > (6000 if scope.tiny else 1 << 20):
                    return False
                if scope.few_formats and layout.format not in FEW_FORMATS:
                    return False
    return True


def _has_picture(data: bytes) -> bool:
    """A stream that is refused at once tests little, so most of those are drawn again."""
    sequencer = Sequencer(on_fault=lambda fault, next_picture: None)
    try:
        for unit in split_whole(data):
            sequencer.feed(UnitBatch.of([unit]))
            sequencer.read()
            if sequencer.state.next_number:
                return True
    except Exception as error:
        return not isinstance(error, Error)  # a fault, which the trial will meet and report
    return False


def make_case(rng: random.Random, scope: Scope) -> Case:
    while True:
        case = Case()
        if scope.containers and not scope.tiny and rng.random() < 0.06:
            name = rng.choice(CONTAINERS)
        else:
            name = TINY if scope.tiny else rng.choice(scope.streams)
        if not _is_bare(name):
            return Case(_container(name, rng, case.steps), case.steps, False, _layer_count(name))
        case.data = _bare(rng, scope, case.steps)
        case.layers = _layer_count(case.steps[0])
        if _is_within(case.data, scope) and (rng.random() < 0.2 or _has_picture(case.data)):
            return case
