"""Lost data costs only the frames that need it, and is reported."""

from functools import cache

import pytest

import hevcl
from hevcl.syntax import nal
from tests.support.clips import SAMPLES, facts, joined, kind, slices_in, units_of, without_slice
from tests.support.decodes import MAIN_SPLITS
from tests.support.readings import read

GOP, SLICES = 8, 3  # of slices.hevc
NAME = "slices.hevc"
UNITS = units_of(NAME)
PLACES = slices_in(UNITS)


def decode(data, offload="none", **options):
    """Each frame's samples and whether it is corrupt, and the warnings."""
    frames, said = read(data, offload, **options)
    return [(frame["samples"], frame["corrupt"]) for frame in frames], [s for s in said if "OpenCL" not in s]


@cache
def clean(name=NAME):
    return decode(SAMPLES / name)[0]


def offset_of(units, at):
    return len(joined(units[:at])) + 4


def decode_everywhere(data, device):
    first, *others = (decode(data, offload, device=device) for offload in MAIN_SPLITS)
    assert others == [first, first]
    return first


@pytest.mark.parametrize("which", range(len(PLACES)))
def test_a_lost_slice_marks_frames_only_in_its_gop(device, which):
    frames, said = decode_everywhere(without_slice(NAME, which), device)
    marked = [index for index, (_, corrupt) in enumerate(frames) if corrupt]
    assert len(frames) == len(clean())
    assert {index // GOP for index in marked} == {which // SLICES // GOP}
    assert all(frame == good for frame, good in zip(frames, clean(), strict=True) if not frame[1])
    picture = offset_of(UNITS, PLACES[which - which % SLICES])
    assert said == [said[0]] and said[0].startswith(f"frame {marked[0]} is damaged")
    assert said[0].endswith(f"(at byte {picture})")


@pytest.mark.parametrize("which", range(len(PLACES) // SLICES))
def test_a_lost_picture_spoils_nothing_outside_its_gop(device, which):
    lost = PLACES[SLICES * which :][:SLICES]
    frames, _ = decode_everywhere(joined(unit for at, unit in enumerate(UNITS) if at not in lost), device)
    before, after = clean()[: which // GOP * GOP], clean()[(which // GOP + 1) * GOP :]
    assert frames[: len(before)] == before and frames[len(frames) - len(after) :] == after
    assert len(frames) == len(clean()) - (GOP if which == 0 else 1)
    good = [frame for frame in frames if not frame[1]]
    assert good == [frame for frame in clean() if frame in good]


@pytest.mark.parametrize("which", range(1, 22, 2))
def test_a_lost_picture_in_open_gops(device, which):
    frames, _ = decode_everywhere(without_slice("open-gop.hevc", which), device)
    good = [frame for frame in frames if not frame[1]]
    assert good == [frame for frame in clean("open-gop.hevc") if frame in good]
    assert len(frames) == 29 and (which > 20 or frames[-6:] == clean("open-gop.hevc")[-6:])


def test_an_idr_picture_without_its_first_slice_is_not_taken_for_the_one_before():
    first, second = ([UNITS[at] for at in PLACES[start:][:SLICES]] for start in (0, GOP * SLICES))
    frames, _ = decode(joined(UNITS[: PLACES[0]] + first + second[1:] + first))
    assert [corrupt for _, corrupt in frames] == [False, True, False]
    assert decode(joined(UNITS[: PLACES[0]] + first + first[-1:]))[0] == clean()[:1]


@pytest.mark.parametrize("which", [1, 4, 25, 40, 71])
def test_stopping_gives_the_good_frames_first(which):
    data, delivered = without_slice(NAME, which), []
    first_bad = [corrupt for _, corrupt in decode(data)[0]].index(True)
    with (
        pytest.raises(hevcl.BitstreamError, match=rf"frame {first_bad} is damaged.*at byte \d+"),
        hevcl.open(data, offload="none", on_error="stop") as video,
    ):
        delivered.extend((facts(frame)["samples"], frame.corrupt) for frame in video)
    assert delivered == clean()[:first_bad]


def test_a_start_within_a_gop():
    frames, said = decode(joined(UNITS[: PLACES[0]] + UNITS[PLACES[2 * SLICES] :]))
    assert frames == clean()[GOP:]
    start = offset_of(UNITS, PLACES[0])
    assert said == [f"skipped 18 NAL units: the stream starts within a group of pictures (at byte {start})"]


def test_a_start_without_parameter_sets():
    frames, said = decode(joined(UNITS[PLACES[0] :]))
    assert frames == clean()[GOP:]
    assert said == ["skipped 24 NAL units: a slice refers to PPS 0, which is missing (at byte 4)"]


def test_a_cut_within_a_picture_keeps_its_first_blocks():
    at = PLACES[GOP * SLICES + 1]
    data = joined([*UNITS[:at], UNITS[at][: len(UNITS[at]) * 3 // 4]])
    frames, said = decode(data)
    assert frames[:-1] == clean()[:GOP] and frames[-1][1]
    assert said == [said[0]] and "frame 8 is damaged" in said[0] and f"byte {offset_of(UNITS, at)}" in said[0]
    with pytest.warns(hevcl.DecodeWarning), hevcl.open(data) as cut, hevcl.open(SAMPLES / NAME) as whole:
        assert (cut[GOP].planes[0][:88] == whole[GOP].planes[0][:88]).all()  # the slice starts at row 64


@pytest.mark.parametrize("offload", MAIN_SPLITS)
@pytest.mark.parametrize("which", [0, 1, 2, 3, 9])
def test_a_failed_hash_marks_the_frames_that_a_loss_would(device, offload, which):
    """B pictures come out before the picture that they depend on, so that must be verified first."""
    units = list(UNITS)
    at = [at for at, unit in enumerate(units) if kind(unit) == nal.SUFFIX_SEI_NUT][which]
    units[at] = units[at][:8] + b"wrong" + units[at][13:]
    alone = decode(joined(units), offload, device=device, verify=True)[0]
    assert sum(corrupt for _, corrupt in alone) == 1  # the others' own hashes show that they are right
    units = [unit for other, unit in enumerate(units) if other == at or kind(unit) != nal.SUFFIX_SEI_NUT]
    frames, said = decode(joined(units), offload, device=device, verify=True)
    lossy = [
        u for at, u in enumerate(UNITS) if at != PLACES[SLICES * which] and kind(u) != nal.SUFFIX_SEI_NUT
    ]
    expected = [corrupt for _, corrupt in decode(joined(lossy))[0]]
    assert [corrupt for _, corrupt in frames] == expected
    assert said == [said[0]] and "does not match its md5" in said[0]
    with pytest.warns(hevcl.DecodeWarning), hevcl.open(joined(units), offload="none", verify=True) as video:
        assert [video[index].corrupt for index in reversed(range(len(frames)))] == expected[::-1]
