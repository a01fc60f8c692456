"""A stream that turns on a screen content tool is refused by name, and gives no frame."""

import pytest

import hevcl
from bitwriter import nal_unit, pps, se, sps, u, ue
from hevcl.container.annexb import START_CODE
from hevcl.errors import UnsupportedError
from hevcl.syntax.nal import IDR_N_LP

SCREEN_CONTENT_PROFILE = u(5, 9)
EXTENSION = "1" + "0001" + "0000"  # present, and for screen content only


def stream(sps_extension="0", pps_extension="0"):
    units = [
        sps(general_profile_idc=SCREEN_CONTENT_PROFILE, sps_extension_present_flag=sps_extension),
        pps(pps_extension_present_flag=pps_extension),
        nal_unit(IDR_N_LP, "10" + ue(0) + ue(2) + se(0), b"\x55" * 64),
    ]
    return b"".join(START_CODE + unit for unit in units)


@pytest.mark.parametrize("on_error", ["conceal", "stop"])
@pytest.mark.parametrize(
    ("tool", "data"),
    [
        ("intra block copy", stream(sps_extension=EXTENSION + "10" + "00" + "0")),
        ("palette mode", stream(sps_extension=EXTENSION + "01" + ue(31, 32) + "0" + "00" + "0")),
        ("motion vector resolution", stream(sps_extension=EXTENSION + "00" + "10" + "0")),
        ("intra boundary filter", stream(sps_extension=EXTENSION + "00" + "00" + "1")),
        ("intra block copy", stream(pps_extension=EXTENSION + "10" + "0")),
        ("colour transform", stream(pps_extension=EXTENSION + "01" + "0" + se(0, 0, 0) + "0")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tool_is_refused_by_name(tool, data, on_error):
    with (
        pytest.raises(UnsupportedError, match=f"screen content.*{tool}"),
        hevcl.open(data, offload="none", on_error=on_error) as video,
    ):
        next(iter(video))
