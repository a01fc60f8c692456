"""NAL unit types (7.4.2.2, Table 7-1)."""

TRAIL_N = 0
TRAIL_R = 1
TSA_N = 2
TSA_R = 3
STSA_N = 4
STSA_R = 5
RADL_N = 6
RADL_R = 7
RASL_N = 8
RASL_R = 9
RSV_VCL_N14 = 14
BLA_W_LP = 16
BLA_W_RADL = 17
BLA_N_LP = 18
IDR_W_RADL = 19
IDR_N_LP = 20
CRA_NUT = 21
RSV_IRAP_VCL23 = 23
VPS_NUT = 32
SPS_NUT = 33
PPS_NUT = 34
AUD_NUT = 35
EOS_NUT = 36
EOB_NUT = 37
FD_NUT = 38
PREFIX_SEI_NUT = 39
SUFFIX_SEI_NUT = 40
DOLBY_VISION_RPU = 62  # unspecified in the standard

NAMES = {value: name for name, value in list(vars().items()) if name.isupper()}


def is_slice(kind: int) -> bool:
    return kind <= RASL_R or BLA_W_LP <= kind <= CRA_NUT


def layer_id_of(unit: bytes) -> int:
    """nuh_layer_id."""
    return int.from_bytes(unit[:2]) >> 3 & 63
