"""Streams of several layers: views, alpha, and what is refused."""

import io
import json
import pickle
import random
import warnings

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import hevcl
from hevcl.cli import main
from hevcl.container.annexb import split_whole
from hevcl.output.verification import plane_hash
from hevcl.syntax.nal import layer_id_of
from tests.support.bitwriter import escape, se, sei, u, ue
from tests.support.clips import Pipe, facts, joined, note_submissions
from tests.support.layer_writer import ALPHA, DEPTH, Layers, Role, copying, stereo, with_alpha, with_block
from tests.support.readings import marked, read, read_by_index
from tests.support.recordings import plain_mp4
from tests.support.slice_writer import Inter, Vector
from tests.support.stream_writer import CRA, IDR, RASL_R, TRAIL_R, LongTerm

pytestmark = pytest.mark.filterwarnings("error::hevcl.DecodeWarning")


def assert_layer(data, layer, expected, **options):
    with hevcl.open(bytes(data), layer=layer, **{"offload": "none"} | options) as video:
        for frames in (iter(video), [video[at] for at in reversed(range(len(video)))][::-1]):
            for frame, planes in zip(frames, expected, strict=True):
                assert not frame.corrupt
                for plane, other in zip(frame.planes, planes, strict=True):
                    assert_array_equal(plane, other)


def as_mp4(stream):
    head = [unit.data for unit in split_whole(stream.head())]
    samples = [a + b for a, b in zip(stream.chunks[::2], stream.chunks[1::2], strict=True)]
    return plain_mp4(
        [unit for unit in head if not layer_id_of(unit)], samples, list(filter(layer_id_of, head))
    )


@pytest.mark.parametrize("offload", ["none", "transform,deblock", "all"])
def test_both_eyes(device, offload):
    stream, *views = stereo()
    for layer, expected in enumerate(views):
        assert_layer(stream, layer, expected, offload=offload, device=device)


def test_ffmpeg_reads_the_written_stream_alike():
    stream, left, right = stereo()
    with av.open(io.BytesIO(bytes(stream)), "r", "hevc") as source:
        source.streams.video[0].codec_context.options = {"view_ids": "-1"}
        lumas = [frame.to_ndarray()[:32] for frame in source.decode(video=0)]
    assert_array_equal(lumas, [planes[0] for pair in zip(left, right, strict=True) for planes in pair])


@pytest.mark.parametrize("seek_mode", ["exact", "approximate"])
def test_in_mp4_with_lhvc(seek_mode, tmp_path):
    stream, _, right = stereo(ids=(0, 5))
    assert_layer(data := as_mp4(stream), 1, right, seek_mode=seek_mode)
    (path := tmp_path / "spatial.mov").write_bytes(data)
    with hevcl.open(path, layer=1, seek_mode=seek_mode, offload="none") as video:
        assert video.times == pytest.approx(np.arange(12) / 25) and list(video.keyframes) == [0, 4, 8]
        assert video.info.profile == "Multiview Main" and video.info.layers == (
            hevcl.Layer(index=0, id=0, kind="view", view=0, eye="right"),
            hevcl.Layer(index=1, id=5, kind="view", view=1, eye="left", references=(0,)),
        )
        assert facts(pickle.loads(pickle.dumps(video))[9]) == facts(video[9])
        assert_array_equal(video.batch([6])[0], video[6].to_rgb())


def test_a_pipe_and_a_decoder_give_the_same():
    data = bytes(stereo()[0])
    expected = read(data, layer=1)[0]
    assert read(Pipe(data), layer=1)[0] == expected
    with hevcl.Decoder(layer=1, offload="none") as decoder:
        frames = [frame for at in range(0, len(data), 700) for frame in decoder.decode(data[at : at + 700])]
        assert [facts(frame) for frame in frames + decoder.flush()] == expected


def test_a_seek_decodes_from_the_nearest_point_of_both_layers(monkeypatch):
    numbers = note_submissions(monkeypatch)
    with hevcl.open(bytes(stereo()[0]), layer=1, offload="none", side_data=True) as video:
        vectors = video[[9]][0].side_data.motion_vectors
    assert numbers == [16, 17, 18, 19] and len(vectors) == 2


def test_a_layer_goes_on_across_a_key_picture_of_the_base():
    stream, expected = Layers(Role(1, (0,)), reorder=0), []
    for poc in range(4):
        stream[0].add(poc, CRA if poc else IDR)
        refs = [poc - 1] * (poc > 0)
        stream[1].add(poc, TRAIL_R if poc else IDR, refs=refs, more_references=1, units=copying())
        expected.append(with_block(stream[1].samples(poc), expected[-1] if poc else stream[0].samples(0)))
    assert_layer(stream, 1, expected)


def test_a_layer_starts_at_its_own_first_key_picture():
    stream = Layers(Role(1, (0,)), reorder=1)
    for poc, kind in ((0, TRAIL_R), (2, CRA), (1, RASL_R), (3, TRAIL_R)):
        stream[0].add(poc, TRAIL_R if poc else IDR)
        stream[1].add(poc, kind, refs=[-1] * (poc < 2), more_references=1)
    assert_layer(stream, 1, [stream[1].samples(poc) for poc in (2, 3)])


def test_the_lists_put_each_other_view_on_its_side():
    """The third view lies between the others, so list 0 has the base first, and list 1 the second view."""
    stream = Layers(Role(1, (0,)), Role(2, (0, 1)), view_ids=(0, 2, 1), reorder=0)
    places = [(0, 0), (32, 0), (0, 32), (32, 32), (64, 0), (64, 32)]
    for layer in range(3):
        stream[layer].width, stream[layer].height = 96, 64
        stream[layer].add(0, IDR, more_references=layer)
    units = {
        place: Inter(16, [(None, Vector(ref_idx=at % 3)) if at > 2 else (Vector(ref_idx=at), None)])
        for at, place in enumerate(places)
    }
    stream[0].add(1)
    stream[1].add(1, more_references=1)
    stream[2].add(1, refs=[0], more_references=2, counts=(3, 3), units=units)
    past, base, second, expected = (
        stream[layer].samples(poc) for layer, poc in ((2, 0), (0, 1), (1, 1), (2, 1))
    )
    for place, source in zip(places, (past, base, second, second, past, base), strict=True):
        expected = with_block(expected, source, place)
    assert_layer(stream, 2, [past, expected])


def test_a_slice_chooses_among_the_other_layers():
    stream, expected = Layers(Role(1), Role(2, (0, 1)), is_explicit=True, reorder=0), []
    for poc, (bits, count, source) in enumerate(
        [("1" + "0" + "1", 1, 1), ("1" + "0" + "0", 1, 0), ("11", 2, 0), ("0", 0, None)]
    ):
        kind = TRAIL_R if poc else IDR
        stream[0].add(poc, kind)
        stream[1].add(poc, kind)
        stream[2].add(poc, kind, more_references=count, inter_layer=bits, units=copying() if count else {})
        own = stream[2].samples(poc)
        expected.append(with_block(own, stream[source].samples(poc)) if count else own)
    assert_layer(stream, 2, expected)


@pytest.mark.parametrize("is_aligned", [False, True])
@pytest.mark.parametrize(
    ("reset", "poc"), [(u(2, 2) + u(6, 1), 0), (u(2, 1) + u(6, 1), 4), (u(2, 3) + u(6, 1) + "1" + u(4, 3), 1)]
)
def test_order_counts_are_reset(reset, poc, is_aligned):
    """At 20, which has the low bits 4. The pictures before it move back, and are still referred to."""
    resets = {
        "slice_segment_header_extension_present_flag": "1",
        "pps_extension_present_flag": "1" + "0100" + "0000" + "10" + ue(0) + "0",
    }
    stream, expected = (
        Layers(Role(1, (0,)), is_aligned=is_aligned, poc_bits=4, reorder=1, pps_changes=resets),
        [],
    )
    coded = [
        (0, None),
        (6, 0),
        (12, 6),
        (18, 12),
        (poc if poc == 1 else 20, -1 if poc == 1 else 18),
        (poc + 1, poc),
    ]
    for at, (own, earlier) in enumerate(coded):
        for layer in (0, 1):
            references = {"refs": [earlier] if at else []}
            if at == 5:  # by its low bits, which the reset has changed
                references = {"long_term": [LongTerm(earlier)]}
            more = {"more_references": layer, "units": copying(layer * (at == 5)) if at else {}}
            stream[layer].add(
                own,
                TRAIL_R if at else IDR,
                extension=(reset + "0" * is_aligned) * (at == 4),
                **references,
                **more,
            )
        expected.append(with_block(stream[1].samples(own), expected[-1]) if at else stream[1].samples(0))
    assert_layer(stream, 1, expected)
    assert [frame["poc"] for frame in read(bytes(stream), layer=1)[0]] == [0, 6, 12, 18, poc, poc + 1]


def test_scaling_lists_are_taken_from_another_layer():
    lists = "1" + se(5) + se(0) * 15 + ("0" + ue(0)) * 19
    stream = Layers(Role(1, (0,)))
    stream[0].sps_changes |= {"scaling_list_enabled_flag": "11" + lists}
    stream[0].pps_changes = {"pps_scaling_list_data_present_flag": "1" + lists.replace(se(5), se(6), 1)}
    stream[1].sps_changes |= {"scaling_list_enabled_flag": "11" + u(6, 0)}
    stream[1].pps_changes = {
        "pps_extension_present_flag": "1" + "0100" + "0000" + "01" + u(6, 0) + ue(0) + "0"
    }
    stream[0].add(0, IDR)
    stream[1].add(0, IDR, more_references=1)
    opening = hevcl.open(bytes(stream), layer=1)._reader.track.opening()
    assert [sets.scaling_lists[0][0].coefficients for sets in (opening.sps, opening.pps)] == [
        (13,) * 16,
        (14,) * 16,
    ]


def test_each_layer_is_held_against_its_own_hash():
    stream, *views = stereo(frames=3)
    chunks = stream.chunks[:]
    for wrong in (None, 2, 3):
        stream.chunks[:] = chunks
        for at in range(6):
            sums = b"".join(plane_hash("md5", plane ^ (at == wrong), 8) for plane in views[at % 2][at // 2])
            stream.chunks[at] += joined([bytes([80, at % 2 << 3 | 1]) + sei((132, b"\0" + sums))[2:]])
        assert marked(read(bytes(stream), layer=1, verify=True)[0]) == [1] * (wrong == 3)
        assert marked(read(bytes(stream), verify=True)[0]) == [1] * (wrong == 2)


@pytest.mark.parametrize(("lost", "frames", "damaged"), [(10, 12, [5, 6, 7]), (11, 11, [5, 6])])
def test_a_loss_in_either_layer_is_concealed(lost, frames, damaged):
    stream, _, _ = stereo()
    del stream.chunks[lost]
    found = read(bytes(stream), layer=1)[0]
    assert (len(found), marked(found)) == (frames, damaged) and read_by_index(bytes(stream), layer=1) == found


@pytest.mark.parametrize("seed", range(20))
def test_a_broken_higher_layer_never_harms_the_base(seed):
    stream, left, _ = stereo(frames=4)
    rng, units = random.Random(seed), [unit.data for unit in split_whole(bytes(stream))]
    for at, unit in enumerate(units):
        if (layer_id_of(unit) or not at) and rng.random() < 0.7:
            units[at] = (
                unit[:2]
                + escape(unit[2 : rng.choice([2, 5, 30])].replace(b"\0\0\3", b"\0\0") + rng.randbytes(30))
                + b"\x80"
            )
    assert_layer(joined(units), 0, left)


@pytest.mark.parametrize(
    ("role", "kind", "message"),
    [(Role(0, (0,), dependency=1), "enhancement", "scalable"), (Role(0, (0,), is_3d=1), "depth", "3D-HEVC")],
)
def test_scalable_and_3d_layers_are_listed_and_refused(role, kind, message):
    stream = Layers(role)
    stream[0].add(0, IDR)
    assert hevcl.open(bytes(stream)).info.layers[1].kind == kind
    with pytest.raises(hevcl.UnsupportedError, match=message):
        hevcl.open(bytes(stream), layer=1)


def test_a_layer_that_is_not_there():
    stream = Layers(Role(aux=DEPTH))
    stream[0].add(0, IDR)
    for layer, error, message in (
        (2, hevcl.InputError, "<bytes>: has no layer 2, only layers 0 to 1"),
        (1, hevcl.InputError, "no picture in layer 1"),
        (-1, hevcl.UsageError, "layer must be"),
    ):
        with pytest.raises(error, match=message):
            hevcl.open(bytes(stream), layer=layer)


def alphas(data, way):
    if way != "decoder":
        with hevcl.open(Pipe(data) if way == "pipe" else data, offload="none") as video:
            frames = video[::-1][::-1] if way == "seek" else list(iter(video))
        return [frame.alpha for frame in frames]
    with hevcl.Decoder(offload="none") as decoder:
        frames = [frame for at in range(0, len(data), 333) for frame in decoder.decode(data[at : at + 333])]
        return [frame.alpha for frame in frames + decoder.flush()]


@pytest.mark.parametrize("way", ["file", "seek", "pipe", "decoder"])
def test_each_frame_has_its_own_alpha(way):
    stream = with_alpha()
    expected = [stream[1].samples(poc)[0] for poc in range(7)]
    assert_array_equal(alphas(bytes(stream), way), expected)
    del stream.chunks[4]  # the colours of frame 1
    assert_array_equal(alphas(bytes(stream), way), expected[:1] + expected[2:])

    stream = with_alpha(order=range(4))
    del stream.chunks[5]
    assert_array_equal(alphas(bytes(stream), way), [expected[poc] for poc in (0, 1, 1, 3)])
    del stream.chunks[1::2], stream.chunks[-1]
    with warnings.catch_warnings(action="ignore"):
        assert alphas(bytes(stream), way) == [None] * 3


def test_a_decoder_has_the_alpha_of_each_packet_and_stream():
    stream = with_alpha(order=range(3))
    with hevcl.Decoder(offload="none") as decoder:
        for _ in range(2):
            with av.open(io.BytesIO(as_mp4(stream))) as source:
                frames = [frame for packet in source.demux() for frame in decoder.decode(packet)]
            assert_array_equal(
                [frame.alpha for frame in frames + decoder.flush()],
                [stream[1].samples(poc)[0] for poc in range(3)],
            )


def test_a_files_alpha_costs_nothing_until_it_is_asked_for(monkeypatch, tmp_path):
    numbers, path = note_submissions(monkeypatch), tmp_path / "alpha.hevc"
    path.write_bytes(bytes(with_alpha()))
    frames = list(iter(hevcl.open(path, offload="none")))
    assert len(numbers) == 7 and frames[0].alpha is frames[0].alpha and len(numbers) > 7
    with hevcl.open(path, offload="none") as video:
        frame = video[0]
    path.write_bytes(b"another")
    with pytest.raises(hevcl.InputError, match="has changed"):
        _ = frame.alpha


def test_alpha_whose_vps_ends_early_as_apples_does():
    stream = Layers(Role(aux=ALPHA))
    stream[0].add(0, IDR)
    stream.chunks.append(stream.chunks[0][:5] + b"\x09" + stream.chunks[0][6:])  # with no order count
    data = bytes(stream).replace(stream.vps(), stream.vps()[:-14] + b"\x80")
    assert_array_equal(alphas(data, "file"), [stream[0].samples(0)[0]])


def test_the_commands(tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    stream, _, right = stereo()
    (path := tmp_path / "stereo.hevc").write_bytes(bytes(stream))
    assert "view 1, left eye, predicted from layer 0" in run("info", path)
    listed = json.loads(run("info", path, "--layer", 1, "--json", "--pictures", "--headers"))
    assert listed["layers"][1]["eye"] == "left" and [each["frame"] for each in listed["pictures"][:4]] == [
        None,
        0,
        None,
        1,
    ]
    assert (
        not any(unit["error"] for unit in listed["headers"])
        and ["slice_type", 1] in listed["headers"][-1]["fields"]
    )
    run("decode", path, "--layer", 1, "-o", tmp_path / "out.yuv", "--offload", "none")
    assert (tmp_path / "out.yuv").read_bytes() == b"".join(
        plane.tobytes() for planes in right for plane in planes
    )
    run("inspect", path, "--layer", 1, "--frame", 2, "--stages", tmp_path / "stages.npz")
    assert_array_equal(np.load(tmp_path / "stages.npz")["sao/y"], right[2][0])

    stream = with_alpha()
    stream.messages.append((165, b"\x10\0\0\x80"))
    path.write_bytes(bytes(stream))
    run("decode", path, "--start", 3, "-o", tmp_path / "out.png", "--offload", "none")
    shown, frame = np.array(Image.open(tmp_path / "out.png"), float), hevcl.open(path, offload="none")[3]
    assert_array_equal(shown[..., 3], frame.alpha)
    multiplied = np.minimum(frame.to_rgb(), frame.alpha[..., None])
    assert np.abs(shown[..., :3] * shown[..., 3:] / 255 - multiplied).max() <= 1
