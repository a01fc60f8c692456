"""Write the samples in streams/ and their manifest: `python -m tools.generators.samples [NAME ...]`."""

import argparse
import json
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

from tools.generators.synthetic import encode, pan, reference_md5, scene, to_frame, with_fade

STREAMS = Path(__file__).resolve().parents[2] / "streams"

# Of pan.hevc: every vector is 4 × PAN_VELOCITY quarter samples, into the frame before.
PAN_VELOCITY = (4, 2)
PAN_QP = 22

MD5, CRC, CHECKSUM = 1, 2, 3


def gops(length: int, *, closed: bool) -> dict[str, object]:
    """A fixed structure, with parameter sets at each random-access point."""
    return {
        "keyint": length,
        "min-keyint": length,
        "scenecut": 0,
        "open-gop": not closed,
        "bframes": 3,
        "b-adapt": 0,
        "repeat-headers": 1,
    }


def demo() -> bytes:
    return encode(scene(1280, 720, 60, seed=3, noise=0), params={**gops(20, closed=True), "crf": 19})


def full_hd() -> bytes:
    """The study's default input: two seconds at 3.6 Mb/s, a usual rate of streamed 1080p."""
    # The scene is so easy to predict that rate control would spend a third of the bits on its I picture.
    params = {**gops(60, closed=True), "qp": 15, "ipratio": 0.6}
    return encode(scene(1920, 1080, 60, seed=14, noise=0), params=params)


def tiny() -> bytes:
    params = {"ctu": 32, "qp": 27, "bframes": 2, "b-adapt": 0, "scenecut": 0, "b-intra": 1, "rect": 1}
    return encode(scene(72, 56, 5, seed=2), params=params)


def main10() -> bytes:
    return encode(scene(410, 234, 12, seed=3), pix_fmt="yuv420p10le", params={"crf": 22, "hash": CHECKSUM})


def open_gop() -> bytes:
    return encode(scene(250, 140, 30, seed=4), params={**gops(8, closed=False), "crf": 24})


def slices() -> bytes:
    params = {**gops(8, closed=True), "slices": 3, "wpp": 1, "ctu": 32, "crf": 26}
    return encode(scene(328, 200, 24, seed=5), params=params)


def tools() -> bytes:
    switches = ("rect", "amp", "tskip", "weightp", "weightb", "cu-lossless", "constrained-intra", "b-intra")
    params = {
        **dict.fromkeys(switches, 1),
        "scaling-list": "default",
        "ctu": 32,
        "qg-size": 16,
        "aq-mode": 2,
        "tu-intra-depth": 3,
        "tu-inter-depth": 3,
        "max-merge": 5,
        "deblock": "1,-1",
        "cbqpoffs": 2,
        "crqpoffs": -2,
        "wpp": 0,
        # Lossless blocks win only where the quantiser is very fine.
        "crf": 4,
        # With SAO beside lossless blocks, FFmpeg's chroma fails the picture hashes.
        "sao": 0,
    }
    return encode(with_fade(scene(202, 118, 10, seed=6)), params=params, preset="slow")


def gray12() -> bytes:
    return encode(scene(214, 122, 10, seed=7), pix_fmt="gray12le", params={"crf": 14, "hash": CRC})


def yuv422() -> bytes:
    return encode(scene(244, 138, 10, seed=8), pix_fmt="yuv422p10le", params={"crf": 18})


def yuv444() -> bytes:
    return encode(scene(203, 121, 10, seed=9), pix_fmt="yuv444p", params={"crf": 16, "hash": CHECKSUM})


def known_pan() -> bytes:
    params = {"qp": PAN_QP, "ipratio": 1, "pbratio": 1, "aq-mode": 0, "cutree": 0}
    params |= {"bframes": 0, "ref": 1, "scenecut": 0, "weightp": 0}
    return encode(pan(264, 152, 16, velocity=PAN_VELOCITY, seed=10), params=params)


def clip_mp4() -> bytes:
    params = {
        **gops(12, closed=True),
        "crf": 22,
        "hdr10": 1,
        "master-display": "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)",
        "max-cll": "1000,400",
    }
    # BT.2020 with the PQ curve, on which 0.58 is the white of ordinary video.
    described = {"color_primaries": 9, "color_trc": 16, "colorspace": 9, "color_range": 1}
    return encode(
        (to_frame(0.58 * p, "yuv420p10le", kr=0.2627, kb=0.0593) for p in scene(240, 180, 24, seed=11)),
        params=params,
        container="mp4",
        rate=Fraction(30000, 1001),
        stream_attributes={**described, "sample_aspect_ratio": Fraction(4, 3), "codec_tag": "hvc1"},
    )


def clip_mkv() -> bytes:
    params = {**gops(8, closed=False), "crf": 24, "hash": CHECKSUM}
    return encode(scene(280, 158, 20, seed=12), params=params, container="matroska", rate=24)


def clip_ts() -> bytes:
    params = {**gops(8, closed=True), "crf": 24}
    return encode(scene(280, 158, 20, seed=13), params=params, container="mpegts", rate=25)


SAMPLES: dict[str, Callable[[], bytes]] = {
    "demo.hevc": demo,
    "1080p.hevc": full_hd,
    "tiny.hevc": tiny,
    "main10.hevc": main10,
    "open-gop.hevc": open_gop,
    "slices.hevc": slices,
    "tools.hevc": tools,
    "gray12.hevc": gray12,
    "422-10bit.hevc": yuv422,
    "444.hevc": yuv444,
    "pan.hevc": known_pan,
    "clip.mp4": clip_mp4,
    "clip.mkv": clip_mkv,
    "clip.ts": clip_ts,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the samples to encode again; default all")
    names = parser.parse_args().names or list(SAMPLES)
    if unknown := set(names) - set(SAMPLES):
        parser.error(f"no such sample: {', '.join(sorted(unknown))}")

    lines = []
    for name, make in SAMPLES.items():
        path = STREAMS / name
        if name in names or not path.exists():
            path.write_bytes(make())
        md5, frames = reference_md5(path.read_bytes())
        print(f"{name:16}{frames:3} frames{path.stat().st_size:9,} bytes")
        lines.append(json.dumps({"path": name, "md5": md5, "frames": frames, "answer": "FFmpeg"}))
    (STREAMS / "manifest.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
