import json
from importlib.resources import files

import numpy as np
import pytest

from hevcl.container.source import open_source
from tools.generators.samples import SAMPLES
from tools.generators.synthetic import pan, reference_md5

STREAMS = files("hevcl.samples")
MANIFEST = json.loads((STREAMS / "manifest.json").read_text())
SUFFIX_SEI, PICTURE_HASH = 40, 132


def test_the_manifest_lists_every_sample():
    assert [entry["path"] for entry in MANIFEST] == list(SAMPLES)


@pytest.mark.parametrize("entry", MANIFEST, ids=lambda entry: entry["path"])
def test_a_sample_matches_the_manifest_and_carries_hashes(entry):
    data = (STREAMS / entry["path"]).read_bytes()
    assert reference_md5(data) == (entry["md5"], entry["frames"])
    units = [unit.data for unit in open_source(data).units()]
    assert sum(unit[0] >> 1 == SUFFIX_SEI and unit[2] == PICTURE_HASH for unit in units) == entry["frames"]
    assert b"x265" not in data


def test_a_pan_has_the_stated_vector():
    before, after = pan(40, 30, 2, velocity=(3, -2))
    assert np.array_equal(after[2:, :-3], before[:-2, 3:])
