"""The bundled samples, and short ways to decode them. Nothing here needs PyAV."""

import json
from importlib import resources

import numpy as np

import hevcl
from hevcl.output.digest import Digest

SAMPLES = resources.files("hevcl.samples")
MANIFEST = {entry["path"]: entry for entry in json.loads((SAMPLES / "manifest.json").read_text())}
MAIN_SPLITS = ("all", "transform,deblock", "none")


def sample(name):
    return str(SAMPLES / name)


def frames(source, **options):
    """Each frame's planes, as views of the decoder's own memory."""
    with hevcl.open(source, **{"on_error": "stop", **options}) as video:
        for frame in video:
            yield frame.planes


def digest(pictures):
    total = Digest()
    for planes in pictures:
        total.add(planes)
    return total.hexdigest(), total.frames


def answer(name):
    return MANIFEST[name]["md5"], MANIFEST[name]["frames"]


def assert_same_frames(actual, expected):
    actual, expected = list(actual), list(expected)
    assert len(actual) == len(expected) > 0
    for index, (planes, wanted) in enumerate(zip(actual, expected, strict=True)):
        for number, pair in enumerate(zip(planes, wanted, strict=True)):
            np.testing.assert_array_equal(*pair, f"frame {index}, plane {number}", strict=True)
