"""Which picture a file gives, what else it lists, and what is refused by name."""

import io
import json
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import hevcl as library
from tests.support import recordings as r
from tests.support.clips import Pipe, md5
from tests.support.photos import ALPHA, DEPTH, Photo, add_grid, tile
from tests.support.recordings import box

pytestmark = pytest.mark.filterwarnings("error::hevcl.DecodeWarning")

SIZE = r.WIDTH, r.HEIGHT


def opened(data, **options):
    return library.open(data, offload="none", **options)


def listed(video):
    assert [each.index for each in video.info.tracks] == list(range(video.info.track_count))
    return [(each.kind, each.size, each.frames) for each in video.info.tracks]


def movie(kind="mp4", **options):
    return r.mux(r.clip(), kind, **options)


def is_the_clip(video):
    return md5(video) == md5(opened(r.bare(r.clip())))


def is_the_photo(video):
    return md5(video) == md5(opened(with_photo()))


def with_photo(**keywords):
    photo = Photo()
    return photo.file(add_grid(photo)[0], **keywords)


def as_heif(mp4, handler=b"pict"):
    return mp4[:8] + b"msf1" + mp4[12:].replace(b"vide", handler)


@pytest.mark.parametrize("kind", ["mp4", "fragments", "matroska", "mpegts"])
def test_a_preview_is_not_taken_for_the_video(kind):
    options = {"fragments": {"movflags": "frag_keyframe+empty_moov"}, "mp4": {}}
    files = [r.mux(r.clip(seed=1, ctu=16)[:1], "mp4"), movie()]
    data = r.side_by_side(files, "mp4" if kind in options else kind, **options.get(kind, {}))
    assert is_the_clip(video := opened(data)) and video.info.track == 1
    assert listed(video) == [("preview", SIZE, 1 if kind == "mp4" else None), ("video", SIZE, 24)]
    assert len(opened(data, track=0)) == 1
    assert kind == "mp4" or is_the_clip(opened(Pipe(data)))


def test_info_lists_the_tracks(hevcl, tmp_path):
    (path := tmp_path / "motion.heic").write_bytes(with_photo() + box(b"mpvd", movie()))
    printed = hevcl("info", path)[1]
    assert "photo, 171x101, 1 frame" in printed and "video, 96x64, 24 frames" in printed
    tracks = json.loads(hevcl("info", path, "--json")[1])["tracks"]
    assert tracks[1] == {"index": 1, "kind": "video", "size": [96, 64], "frames": 24}


@pytest.mark.parametrize("source", [bytes, Pipe])
def test_a_sequence_is_not_its_cover(source):
    data = with_photo(head=as_heif(movie()))
    assert is_the_clip(video := opened(source(data)))
    assert listed(video) == [("video", SIZE, 24), ("photo", (171, 101), 1)]
    assert is_the_photo(opened(source(data), track=1))
    with pytest.raises(library.InputError, match="no HEVC track 2, only tracks 0 to 1"):
        opened(source(data), track=2)


def test_a_sequence_needs_no_cover_and_a_cover_is_no_video():
    assert is_the_clip(opened(with_photo(head=as_heif(movie())).replace(b"pitm", b"free")))
    other = with_photo(head=as_heif(movie()).replace(b"hev1", b"mp4v").replace(b"hvcC", b"free"))
    with pytest.raises(library.InputError, match="the video is not HEVC"):
        opened(other)
    assert is_the_photo(opened(other, track=0))


@pytest.mark.parametrize("source", [bytes, Pipe])
def test_a_photo_with_sound_is_the_photo(source):
    sound = as_heif(movie(audio=True).replace(b"trak", b"free", 1))
    assert is_the_photo(video := opened(source(with_photo(head=sound))))
    assert listed(video) == [("photo", (171, 101), 1)]


def test_further_images_are_listed_by_their_use():
    photo = Photo()
    image = photo.picture(tile(0)[0])
    photo.picture(tile(1)[0], thmb=[image])
    for properties in ([ALPHA], [DEPTH], []):
        photo.picture(tile(7, "gray")[0], properties, auxl=[image])
    kinds = [kind for kind, _, _ in listed(opened(photo.file(image)))]
    assert kinds == ["photo", "preview", "alpha", "depth", "auxiliary"]


@pytest.mark.parametrize("source", [bytes, Pipe])
def test_the_clip_of_a_motion_photo(source):
    heic = with_photo() + box(b"mpvd", movie(), box(b"sefd", bytes(9)))
    assert is_the_photo(opened(source(heic)))
    assert is_the_clip(video := opened(source(heic), track=1)) and video.info.track == 1

    Image.new("RGB", (16, 16)).save(jpeg := io.BytesIO(), "JPEG")
    for gap in (b"", b"MotionPhoto_Data", bytes((1 << 20) - 5 - jpeg.tell())):
        video = opened(source(jpeg.getvalue() + gap + movie() + b"SEFH" * 5))
        assert is_the_clip(video) and video[17].index == 17
    with pytest.raises(library.InputError, match="not HEVC but a JPEG"):
        opened(source(jpeg.getvalue()))


def test_a_broken_clip_leaves_the_photo_whole():
    assert is_the_photo(video := opened(with_photo() + box(b"mpvd", movie())[:500]))
    assert video.info.track_count == 1


def test_a_damaged_later_track_leaves_the_first_whole_or_is_refused():
    data = r.side_by_side([movie(), r.mux(r.clip(seed=1, ctu=16)[:4], "mp4")], "mp4")
    start, rng, whole = data.rindex(b"trak"), random.Random(0), 0
    end = start - 4 + int.from_bytes(data[start - 4 : start])
    for place in rng.sample(range(start + 4, end - 4), 30):
        damage = rng.choice([rng.randbytes(4), b"\xff" * 4, bytes(4)])
        try:
            video = opened(data[:place] + damage + data[place + 4 :])
        except (library.InputError, library.UnsupportedError) as error:
            assert "header or index" in str(error) or "past the limit" in str(error)
        else:
            assert is_the_clip(video)
            whole += 1
    assert whole >= 20


@pytest.mark.parametrize("seed", range(3))
def test_alpha_may_be_given_tile_by_tile(seed):
    photo, rng = Photo(), random.Random(seed)
    image, _ = add_grid(photo, properties=[box(b"irot", b"\1")])
    expected = np.full((128, 192), 255, np.uint8)  # a tile without alpha is opaque
    for place in rng.sample(range(6), 6 - seed):
        units, (plane,) = tile(6 + place, "gray")
        photo.picture(units, [ALPHA], auxl=[place + 1])
        expected[place // 3 * 64 :, place % 3 * 64 :][:64, :64] = plane
    video = opened(data := photo.file(image))
    assert_array_equal(video[0].alpha, expected[:101, :171])
    assert video.info.track_count == 1 and opened(data, layer=1)[0].rotation == 90


@pytest.mark.parametrize("seek_heads", [1, 2])
def test_matroska_whose_tracks_follow_the_clusters(seek_heads):
    video = opened(r.matroska(r.clip(), crop=(8, 4, 80, 56), pose=(0, 0, 90), seek_heads=seek_heads))
    assert is_the_clip(video) and (video.info.display_crop, video.info.rotation) == ((8, 4, 80, 56), 90)


@pytest.mark.parametrize("where", ["picture", "tile", "grid", "stand-in"])
@pytest.mark.parametrize("name", ["abcd", "lsel", "iscl", "pred"])
def test_what_would_change_the_picture_is_refused_by_name(name, where):
    photo, unknown = Photo(), box(name.encode(), bytes(12))
    own = {where: {"pred": [1]} if name == "pred" else {"properties": [unknown]}}
    photo.picture(tile(1)[0])
    image = photo.picture(tile(0)[0], **own.get("picture", own.get("tile", {})))
    if where != "picture":
        image = photo.grid([image], 1, (64, 64), **own.get("grid", {}))
        image = photo.add(b"iden", dimg=[image], **own.get("stand-in", {}))
    with pytest.raises(library.UnsupportedError, match=f"'{name}'"):
        opened(photo.file(image))
    if name in ("iscl", "pred"):
        with pytest.raises(library.UnsupportedError, match=f"'{name}'"):
            opened(photo.file(image, optional=[unknown]))
    else:
        assert_array_equal(opened(photo.file(image, optional=[unknown]))[0].planes[0], tile(0)[1][0])


@pytest.mark.parametrize("source", [bytes, Pipe])
def test_a_minimised_header_is_refused_by_name(source):
    with pytest.raises(library.UnsupportedError, match="'mini'"):
        opened(source(box(b"ftyp", b"mif3heic") + box(b"mini", bytes(100))))
