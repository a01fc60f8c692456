"""Headers that x265 wrote parse, and no damage to them raises anything but hevcl's own errors."""

import random
from collections import Counter
from fractions import Fraction

import av
import numpy as np
import pytest

from hevcl.errors import BitstreamError, UnsupportedError
from hevcl.syntax.active_sets import scaling_factors
from hevcl.syntax.nal import PPS_NUT, PREFIX_SEI_NUT, SPS_NUT, SUFFIX_SEI_NUT, VPS_NUT
from hevcl.syntax.pps import parse_pps
from hevcl.syntax.sei import parse_prefix_sei, picture_hash
from hevcl.syntax.sps import parse_sps
from tests.support.slice_headers import parse_slice_header

FRAMES = 8
OPTIONS = (
    "log-level=none:info=0:ctu=16:bframes=2:b-adapt=0:scenecut=0:weightb=1:hash=1:scaling-list=default:"
    "hrd=1:vbv-bufsize=500:vbv-maxrate=500:max-cll=1000,400:colorprim=bt2020"
)


@pytest.fixture(scope="module", params=["yuv420p", "yuv444p"])
def nals(request):
    encoder = av.CodecContext.create("libx265", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 100, 64, request.param
    encoder.time_base, encoder.framerate = Fraction(1, 25), Fraction(25)
    encoder.options = {"x265-params": OPTIONS}
    texture = np.random.default_rng(0).integers(0, 256, (64, 100, 3))
    packets = []
    for index in range(FRAMES):
        frame = av.VideoFrame.from_ndarray((texture * (1 - index / 12)).astype(np.uint8), format="rgb24")
        frame.pts = index
        packets += encoder.encode(frame)
    stream = b"".join(bytes(packet) for packet in packets + encoder.encode(None))
    return [nal.rstrip(b"\0") for nal in stream.split(b"\0\0\1")[1:]]


def parse_all(nals):
    sps_by_id, pps_by_id, headers, hashes = {}, {}, [], []
    for nal in nals:
        kind = nal[0] >> 1
        if kind == SPS_NUT:
            sps = parse_sps(nal)
            sps_by_id[sps.sps_seq_parameter_set_id] = sps
        elif kind == PPS_NUT:
            pps = parse_pps(nal)
            pps_by_id[pps.pps_pic_parameter_set_id] = pps
        elif kind == PREFIX_SEI_NUT:
            parse_prefix_sei(nal, sps_by_id.get(0))
        elif kind == SUFFIX_SEI_NUT:
            hashes.append(picture_hash(nal[4:], 3))
        elif kind < VPS_NUT:
            headers.append(parse_slice_header(nal, pps_by_id, sps_by_id, headers[-1] if headers else None))
    return headers, hashes


def mutate(nal, rng):
    data = bytearray(nal)
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(1, min(len(data), 64))
        action = rng.random()
        if action < 0.7 and at < len(data):
            data[at] ^= 1 << rng.randrange(8)
        elif action < 0.9:
            data[at:at] = rng.choice([bytes(3), b"\xff" * 4, rng.randbytes(8)])
        else:
            del data[at:]
    return bytes(data)


def test_the_encoder_settings_are_read_back(nals):
    headers, hashes = parse_all(nals)
    sps = headers[0].sps
    assert (sps.width - sps.crop[1], sps.height, sps.ctb_log2) == (100, 64, 4)
    assert (sps.vui.frame_rate, sps.vui.colour_primaries) == (25, 9)
    assert sorted(header.slice_pic_order_cnt_lsb for header in headers) == list(range(FRAMES))
    assert [value.kind for value in hashes] == ["md5"] * FRAMES


def test_damage_is_refused_or_gives_values_in_range(nals):
    rng = random.Random(1)
    parameter_sets = [i for i, nal in enumerate(nals) if nal[0] >> 1 in (SPS_NUT, PPS_NUT)]
    outcomes = Counter()
    for _ in range(1000):
        damaged = list(nals)
        index = rng.choice(parameter_sets) if rng.random() < 0.5 else rng.randrange(len(nals))
        damaged[index] = mutate(nals[index], rng)
        try:
            headers, _ = parse_all(damaged)
        except (BitstreamError, UnsupportedError):
            outcomes["refused"] += 1
            continue
        outcomes["accepted"] += 1
        for h in headers:
            factors = scaling_factors(h.sps, h.pps)
            assert factors is None or factors.size == 6 * (16 + 64 + 256 + 1024)
            assert 4 <= h.sps.ctb_log2 <= 6 and 2 <= h.sps.min_tb_log2 <= h.sps.max_tb_log2 <= 5
            assert -6 * h.sps.bit_depth_luma_minus8 <= h.slice_qp <= 51
            assert h.slice_segment_address < h.sps.width_in_ctbs * h.sps.height_in_ctbs
            assert max(h.num_ref_idx_active) <= 15
            assert len(h.short_term[0] + h.short_term[1] + h.long_term) <= 16
    assert min(outcomes["accepted"], outcomes["refused"]) > 100
