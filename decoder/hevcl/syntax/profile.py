"""Profile, tier and level (7.3.3, Annex A)."""

from construct import Container

from hevcl.syntax.bits import BitReader
from hevcl.syntax.descriptors import Syntax, call, flag, u

_RANGE_EXTENSIONS, _SCREEN_EXTENDED = 4, 9
SCREEN_CONTENT_PROFILES = _SCREEN_EXTENDED, 11
_NAMES = {
    1: "Main",
    2: "Main 10",
    3: "Main Still Picture",
    4: "Format Range Extensions",
    5: "High Throughput",
    6: "Multiview Main",
    7: "Scalable Main",
    8: "3D Main",
    10: "Scalable Format Range Extensions",
    11: "Screen-Extended High Throughput",
}


def _sub_layers(reader: BitReader, values: Container) -> None:
    count = values.max_sub_layers_minus1
    present = [
        (reader.flag("sub_layer_profile_present_flag"), reader.flag("sub_layer_level_present_flag"))
        for _ in range(count)
    ]
    for _ in range(count, 8 if count else 0):
        reader.u("reserved_zero_2bits", 2)
    for has_profile, has_level in present:
        if has_profile:
            _SUB_LAYER_PROFILE.read(reader, values)
        if has_level:
            reader.u("sub_layer_level_idc", 8)


def _profile(prefix: str) -> Syntax:
    flags = """progressive_source interlaced_source non_packed_constraint frame_only_constraint
    max_12bit_constraint max_10bit_constraint max_8bit_constraint max_422chroma_constraint
    max_420chroma_constraint max_monochrome_constraint intra_constraint one_picture_only_constraint
    lower_bit_rate_constraint max_14bit_constraint"""
    return Syntax(
        f"{prefix}_profile_space" / u(2),
        f"{prefix}_tier_flag" / flag,
        f"{prefix}_profile_idc" / u(5),
        f"{prefix}_profile_compatibility_flags" / u(32),
        *(f"{prefix}_{name}_flag" / flag for name in flags.split()),
        f"{prefix}_reserved_zero_33bits" / u(33),
        f"{prefix}_inbld_flag" / flag,
    )


_SUB_LAYER_PROFILE = _profile("sub_layer")
LEVEL = Syntax("general_level_idc" / u(8), call(_sub_layers))
PROFILE_TIER_LEVEL = Syntax(_profile("general"), LEVEL)


def profile_idc(values: Container) -> int:
    """general_profile_idc or, where an encoder left it 0, the first profile it claims compatibility with."""
    flags = values.general_profile_compatibility_flags & 0x7FFFFFFF
    return values.general_profile_idc or (32 - flags.bit_length() if flags else 0)


def profile_name(values: Container) -> str:
    idc = profile_idc(values)
    if idc == _RANGE_EXTENSIONS:
        return _range_extensions_name(values)
    if idc == _SCREEN_EXTENDED:  # Table A.5
        chroma = "" if values.general_max_420chroma_constraint_flag else " 4:4:4"
        return f"Screen-Extended Main{chroma}{'' if values.general_max_8bit_constraint_flag else ' 10'}"
    return _NAMES.get(idc, f"Unknown ({idc})")


def _range_extensions_name(values: Container) -> str:
    """The profiles of Table A.2 share one general_profile_idc, and differ in their constraint flags."""
    if values.general_max_8bit_constraint_flag:
        depth = ""
    elif values.general_max_10bit_constraint_flag:
        depth = " 10"
    else:
        depth = " 12" if values.general_max_12bit_constraint_flag else " 16"
    if values.general_max_monochrome_constraint_flag:
        return f"Monochrome{depth}"
    if values.general_max_420chroma_constraint_flag:
        chroma = ""
    else:
        chroma = " 4:2:2" if values.general_max_422chroma_constraint_flag else " 4:4:4"
    if values.general_one_picture_only_constraint_flag:
        return f"Main{chroma}{depth} Still Picture"
    return f"Main{chroma}{depth}" + (" Intra" if values.general_intra_constraint_flag else "")
