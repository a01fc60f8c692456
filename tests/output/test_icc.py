"""Photos with ICC profiles, against Little CMS."""

import io
import random
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

import hevcl
from tests.support import recordings as r
from tests.support.photos import Photo, heic, tile

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
# The colorants of Display P3, Adobe RGB and ProPhoto RGB
GAMUTS = [
    [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)],
    [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)],
    [(0.7977, 0.2880, 0), (0.1352, 0.7119, 0), (0.0313, 0.0001, 0.8249)],
]


def fixed(*numbers):
    return b"".join(struct.pack(">i", round(number * 65536)) for number in numbers)


def random_curve(rng):
    power = rng.uniform(1.6, 2.6)
    functions = [
        (),
        (1.1, -0.1),
        (1, -0.02, 0.02),
        (0.95, 0.05, 0.07, 0.04),
        (0.95, 0.04, 0.07, 0.04, 0.01, 0.01),
    ]
    kind = rng.randrange(7)
    if kind < 5:
        return b"para" + struct.pack(">4xH2x", kind) + fixed(power, *functions[kind])
    points = (
        [round(power * 256)] if kind == 5 else np.rint(np.linspace(0, 1, 1024) ** power * 65535).astype(int)
    )
    return b"curv" + struct.pack(f">4xI{len(points)}H", len(points), *points).ljust(12, b"\0")


def profile_of(tags, space=b"RGB "):
    tags, table, data = tags | {b"wtpt": b"XYZ \0\0\0\0" + fixed(0.9642, 1, 0.8249)}, b"", b""
    for name, body in tags.items():
        table += struct.pack(">4sII", name, 132 + 12 * len(tags) + len(data), len(body))
        data += body
    head = (
        struct.pack(">I4x4s", 132 + len(table + data), b"\2\x40")
        + b"mntr"
        + space
        + b"XYZ "
        + bytes(12)
        + b"acsp"
    )
    return (
        (head.ljust(68, b"\0") + fixed(0.9642, 1, 0.8249)).ljust(128, b"\0")
        + len(tags).to_bytes(4)
        + table
        + data
    )


def random_profile(rng):
    tags = {}
    for channel, colorant in zip((b"r", b"g", b"b"), rng.choice(GAMUTS), strict=True):
        tags |= {channel + b"XYZ": b"XYZ \0\0\0\0" + fixed(*colorant), channel + b"TRC": random_curve(rng)}
    return profile_of(tags)


def photo_with(profile, pix_fmt="yuv420p"):
    return heic([tile(0, pix_fmt)[0]], [r.box(b"colr", b"prof", profile)])


@pytest.mark.parametrize("seed", range(12))
def test_colours_become_srgb(device, seed):
    is_grey, rng = seed < 2, random.Random(seed)
    profile = profile_of({b"kTRC": random_curve(rng)}, b"GRAY") if is_grey else random_profile(rng)
    data = photo_with(profile, "gray" if is_grey else "yuv420p")
    frame = hevcl.open(data, offload="none")[0]
    own = frame.to_image(sdr=False).convert("L" if is_grey else "RGB")
    flags = ImageCms.Flags.NOOPTIMIZE
    expected = ImageCms.profileToProfile(own, io.BytesIO(profile), SRGB, 1, "RGB", flags=flags)
    # Little CMS starts from 8 bits, whose rounding grows near the edge of the gamut.
    errors = np.abs(np.asarray(frame, int) - expected)
    assert errors.mean() < 0.5 and np.percentile(errors, 99) <= 3 and frame.icc_profile == profile
    assert np.abs(np.asarray(frame, int) - own.convert("RGB")).mean() > 1
    np.testing.assert_array_equal(hevcl.open(data, offload="all", device=device).batch([0])[0], frame)


def test_srgbs_own_profile_changes_nothing():
    frame = hevcl.open(photo_with(SRGB.tobytes()))[0]
    np.testing.assert_array_equal(frame, frame.to_rgb(sdr=False))


def test_a_profile_that_cannot_be_followed_is_named():
    rng, outcomes = random.Random(0), set()
    spoilt = [profile_of({b"A2B0": b"mft2" + bytes(60)}), random_profile(rng)[:200]]
    for _ in range(12):
        profile = bytearray(random_profile(rng)[:400])
        profile[rng.randrange(128, 260)] = rng.randrange(256)
        spoilt.append(bytes(profile))
    for index, profile in enumerate(spoilt):
        frame = hevcl.open(photo_with(profile))[0]
        try:
            assert frame.to_rgb().shape == frame.to_rgb(sdr=False).shape and index > 1
        except hevcl.UnsupportedError as error:
            outcomes.add(str(error).partition(";")[0].removeprefix("the photo's ICC profile "))
    assert outcomes == {"is damaged", "has no curves and matrix for RGB or grey"}


@pytest.mark.parametrize("header", [b"", b"Exif\0\0"])
def test_exif_is_given_as_pillow_takes_it(header):
    exif, photo = Image.Exif(), Photo()
    exif[271] = "A camera"
    image = photo.picture(tile(0)[0])
    photo.add(b"Exif", len(header).to_bytes(4) + header + exif.tobytes()[6:], cdsc=[image])
    assert hevcl.open(photo.file(image))[0].exif == exif.tobytes()
    assert hevcl.open(heic([tile(0)[0]]))[0].exif is None
