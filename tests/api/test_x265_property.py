"""Whatever x265 encodes decodes to the encoder's own picture hashes.

For a long run, set HEVCL_PROPERTY_CASES, and HEVCL_PROPERTY_SEED to the first case's number.
"""

import multiprocessing
import os
import random

import numpy as np
import pytest

from hevcl.errors import BitstreamError
from hevcl.output import verification
from tests.support.decodes import MAIN_SPLITS, frames

pytest.importorskip("av")
from tools.generators import synthetic

FIRST = int(os.environ.get("HEVCL_PROPERTY_SEED", "0"))
COUNT = int(os.environ.get("HEVCL_PROPERTY_CASES", "24"))
PIXEL_FORMATS = [
    chroma + depth for chroma in ("gray", "yuv420p", "yuv422p", "yuv444p") for depth in ("", "10le", "12le")
]
SWITCHES = (
    *("rect", "amp", "tskip", "signhide", "weightp", "weightb", "constrained-intra", "b-intra", "b-pyramid"),
    *("strong-intra-smoothing", "temporal-mvp", "sao", "wpp", "open-gop", "early-skip"),
)
MD5, CRC, CHECKSUM = 1, 2, 3


def random_params(rng, pix_fmt, ctu):
    """Never several slices, with which x265 hangs now and then; the sample slices.hevc has them."""
    params = {switch: rng.random() < 0.6 for switch in SWITCHES}
    params |= {
        "ctu": ctu,
        "min-cu-size": rng.choice([8, 8, 16]),
        "max-tu-size": rng.choice([size for size in (8, 16, 32, 32) if size <= ctu]),
        "tu-intra-depth": rng.randint(1, 3),
        "tu-inter-depth": rng.randint(1, 3),
        "qg-size": rng.choice([size for size in (16, 32, 64) if size <= ctu]),
        "aq-mode": rng.randrange(3),
        "bframes": rng.randrange(5),
        "ref": rng.randint(1, 5),
        "keyint": rng.choice([1, 3, 5, 250, 250]),
        "max-merge": rng.randint(1, 5),
        "rd": rng.randint(2, 5),
        "rdoq-level": rng.randrange(3),
        "cbqpoffs": rng.randint(-12, 12),
        "crqpoffs": rng.randint(-12, 12),
        "scaling-list": rng.choice(["off", "default"]),
        "cu-lossless": rng.random() < 0.2,
        "lossless": rng.random() < 0.06,
        rng.choice(["qp", "crf"]): rng.choice([0, 51, *range(2, 44, 3)]),
        # x265's CRC of chroma is wrong.
        "hash": rng.choice([MD5, CHECKSUM, CRC if pix_fmt.startswith("gray") else MD5]),
        "deblock": f"{rng.randint(-6, 6)},{rng.randint(-6, 6)}" if rng.random() < 0.8 else "false",
    }
    if "420" in pix_fmt and params["deblock"].startswith("-"):
        # x265 deblocks with a QpC of 51 at most, unlike 8.7.2.5.5. A negative tC offset lets that show.
        params |= {name: min(params[name], 6) for name in ("cbqpoffs", "crqpoffs")}
    return params


@pytest.fixture(scope="module")
def encode():
    """x265 overruns its heap or hangs with some settings, as on tiny pictures, so it has its own process."""
    context = multiprocessing.get_context("spawn")
    pools = [context.Pool(1)]

    def run(pictures, **options):
        try:
            return pools[0].apply_async(synthetic.encode, [list(pictures)], options).get(timeout=20)
        except multiprocessing.TimeoutError:
            pools.pop().terminate()
            pools.append(context.Pool(1))
            pytest.skip("x265 gave no stream")

    yield run
    pools[0].terminate()


@pytest.fixture
def hashed_planes(monkeypatch):
    kinds, plane_hash = [], verification.plane_hash
    monkeypatch.setattr(
        verification, "plane_hash", lambda kind, *rest: kinds.append(kind) or plane_hash(kind, *rest)
    )
    return kinds


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_random_encode_matches_its_picture_hashes(device, encode, hashed_planes, seed):
    rng = random.Random(seed)
    pix_fmt, ctu, count = (
        PIXEL_FORMATS[seed % len(PIXEL_FORMATS)],
        rng.choice([16, 32, 64]),
        rng.randint(2, 9),
    )
    width = rng.randint(66, 260) & (-2 if "42" in pix_fmt else -1)
    height = rng.randint(66, 200) & (-2 if "420" in pix_fmt else -1)
    params = random_params(rng, pix_fmt, ctu)
    print(pix_fmt, width, height, count, params)
    if rng.random() < 0.3:
        pictures = synthetic.pan(width, height, count, velocity=(rng.randint(-20, 20), 7), seed=seed)
    else:
        pictures = synthetic.scene(width, height, count, seed=seed, noise=rng.randrange(5))
    if rng.random() < 0.4:
        pictures = synthetic.with_fade(pictures)
    stream = encode(pictures, pix_fmt=pix_fmt, params=params, preset="fast")

    for offload in MAIN_SPLITS:
        hashed_planes.clear()
        decoded = frames(stream, device=device, offload=offload, threads=rng.randint(1, 4), verify=True)
        assert [planes[0].shape for planes in decoded] == [(height, width)] * count
        kind = {MD5: "md5", CRC: "crc", CHECKSUM: "checksum"}[params["hash"]]
        assert hashed_planes == [kind] * count * (1 if pix_fmt.startswith("gray") else 3)


@pytest.mark.parametrize("offload", MAIN_SPLITS)
def test_an_intra_picture_without_any_residual(device, hashed_planes, offload):
    frame = synthetic.to_frame(np.zeros((72, 72, 3), np.float32))
    for plane in frame.planes:
        plane.update(b"\x80" * plane.buffer_size)  # what a block with no neighbours predicts
    decoded = frames(synthetic.encode([frame]), device=device, offload=offload, verify=True)
    assert [{int(value) for plane in planes for value in np.unique(plane)} for planes in decoded] == [{128}]
    assert len(hashed_planes) == 3


@pytest.mark.parametrize("kind", [MD5, CRC, CHECKSUM])
def test_a_wrong_hash_is_noticed(kind):
    stream = bytearray(synthetic.encode(synthetic.scene(96, 72, 2), pix_fmt="gray", params={"hash": kind}))
    stream[-2] ^= 0x55  # the stream ends with the last picture's hash and a byte of trailing bits
    with pytest.raises(BitstreamError, match="picture hash"):
        list(frames(bytes(stream), offload="none", verify=True))
