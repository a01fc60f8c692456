"""Seeded moving pictures, and x265 to encode them: the source of the samples and of tests' streams.

A picture is a float array (height, width, 3) of RGB from 0 to 1.
"""

import hashlib
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.float32]

# With one frame thread and a fixed pool, the stream does not depend on the machine's cores.
_X265_DEFAULTS = {"log-level": "none", "info": 0, "hash": 1, "frame-threads": 1, "pools": 2}
_SHAPE_COLOURS = [
    (0.91, 0.30, 0.24),
    (0.98, 0.76, 0.22),
    (0.16, 0.66, 0.62),
    (0.96, 0.95, 0.90),
    (0.55, 0.36, 0.75),
]


def texture(width: int, height: int, rng: np.random.Generator, cell: int = 64, decay: float = 0.6) -> Picture:
    """One plane of fractal noise from 0 to 1, with features of `cell` pixels and smaller."""
    total = np.zeros((height, width), np.float32)
    weight = 1.0
    while cell >= 2:
        grid = rng.random((height // cell + 2, width // cell + 2), np.float32)
        for length in (height, width):
            index, rest = np.divmod(np.arange(length), cell)
            blend = (0.5 - 0.5 * np.cos(np.pi * rest / cell)).astype(np.float32)[:, None]
            grid = (grid[index] * (1 - blend) + grid[index + 1] * blend).T
        total += weight * grid
        cell, weight = cell // 2, weight * decay
    return (total - total.min()) / max(np.ptp(total), 1e-6)


def pan(
    width: int, height: int, frames: int, *, velocity: tuple[int, int] = (4, 2), seed: int = 0
) -> Iterator[Picture]:
    """A camera that moves over a texture by `velocity` (x, y) pixels a frame.

    The true motion vector into the frame before is therefore `velocity`.
    """
    rng = np.random.default_rng(seed)
    vx, vy = velocity
    size = (width + abs(vx) * frames, height + abs(vy) * frames)
    canvas = 0.7 * texture(*size, rng, 32, 0.8)[..., None] + 0.3 * np.dstack(
        [texture(*size, rng) for _ in "rgb"]
    )
    for frame in range(frames):
        x, y = (v * frame if v >= 0 else -v * (frames - frame) for v in velocity)
        yield canvas[y : y + height, x : x + width]


def landscape(width: int, height: int, frames: int, *, seed: int = 0) -> Iterator[Picture]:
    """An evening sky behind ridges, of which the nearer pass faster."""
    rng = np.random.default_rng(seed)
    cell = max(height // 3, 8)
    y = np.linspace(0, 1, height, dtype=np.float32)[:, None]
    sky = _mix(
        _rgb(0.16, 0.33, 0.66), _rgb(1.0, 0.76, 0.52), np.minimum(1.6 * y, 1) + np.zeros(width, np.float32)
    )
    clouds = np.clip(2.5 * texture(width, 3 * height, rng, cell, 0.55)[::3] - 1.3, 0, 1)
    sky = _mix(sky, _rgb(1.0, 0.93, 0.88), clouds)

    ridges = []
    for near, colour in enumerate([(0.50, 0.47, 0.64), (0.26, 0.42, 0.47), (0.24, 0.42, 0.20)]):
        speed = 1 + near * max(width // 500, 1)
        span = width + speed * frames
        crest = 0.36 + 0.17 * near + 0.22 * texture(span, 1, rng, cell, 0.45)
        ground = (
            _rgb(*colour)
            * (1 + (0.4 + 0.4 * near) * (texture(span, height, rng, cell // 4, 0.85) - 0.5))[..., None]
        )
        ridges.append((speed, ground, np.clip((y - crest) * height, 0, 1)))

    for frame in range(frames):
        picture = sky
        for speed, ground, cover in ridges:
            view = np.s_[:, speed * frame : speed * frame + width]
            picture = _mix(picture, ground[view], cover[view])
        yield picture


def with_shapes(pictures: Iterable[Picture], count: int = 6, *, seed: int = 0) -> Iterator[Picture]:
    """Add striped balls and spinning tiles that bounce about, at fractional speeds."""
    shapes = np.random.default_rng(seed).random((count, 6)).tolist()
    for frame, picture in enumerate(pictures):
        picture = picture.copy()
        height, width, _ = picture.shape
        for number, (x0, y0, vx, vy, size, spin) in enumerate(shapes):
            radius = (0.05 + 0.06 * size) * min(width, height) + 2
            cx = width * abs((2 * x0 + frame * (vx - 0.5) * 0.025) % 2 - 1)
            cy = height * abs((2 * y0 + frame * (vy - 0.5) * 0.035) % 2 - 1)
            top, left = max(int(cy - 1.5 * radius), 0), max(int(cx - 1.5 * radius), 0)
            area = picture[top : int(cy + 1.5 * radius) + 1, left : int(cx + 1.5 * radius) + 1]
            dy, dx = np.indices(area.shape[:2]) + np.reshape([top - cy, left - cx], (2, 1, 1))
            angle = 6 * spin + (0.04 * frame if number % 2 else 0)
            u, v = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
            distance = (u**6 + v**6) ** (1 / 6) if number % 2 else np.hypot(u, v)
            shade = 0.88 + 0.12 * np.tanh(4 * np.sin(9 * u / radius)) - 0.12 * (dx + dy) / radius
            paint = _rgb(*_SHAPE_COLOURS[number % len(_SHAPE_COLOURS)]) * shade[..., None]
            area[:] = _mix(area, paint, np.clip(radius - distance, 0, 1))
        yield picture


def with_noise(
    pictures: Iterable[Picture], count: int = 2, size: int = 16, *, seed: int = 0
) -> Iterator[Picture]:
    """Add patches that are new in each frame, and so force intra blocks and large coefficients."""
    rng = np.random.default_rng(seed)
    for picture in pictures:
        picture = picture.copy()
        for _ in range(count):
            y, x = (rng.integers(max(length - size, 1)) for length in picture.shape[:2])
            area = picture[y : y + size, x : x + size]
            area[:] = rng.random(3) + rng.random() * (rng.random(area.shape) - 0.5)
        yield picture


def with_swirl(pictures: Iterable[Picture], speed: float = 1.5, *, seed: int = 0) -> Iterator[Picture]:
    """Move each part its own way, by up to `speed` pixels a frame, for many fractional vectors."""
    rng, flow = np.random.default_rng(seed), None
    for frame, picture in enumerate(pictures):
        height, width, _ = picture.shape
        if flow is None:
            flow = np.array([2 * texture(width, height, rng, 128, 0.3) - 1 for _ in "yx"])
        last = np.reshape([height - 1, width - 1], (2, 1, 1))
        (y, x), (down, right) = np.divmod(
            np.clip(np.indices((height, width)) + frame * speed * flow, 0, last), 1
        )
        y, x = y.astype(int), x.astype(int)
        beside = np.minimum(x + 1, width - 1)
        above, below = (
            _mix(picture[row, x], picture[row, beside], right) for row in (y, np.minimum(y + 1, height - 1))
        )
        yield _mix(above, below, down).astype(np.float32)


def with_grain(pictures: Iterable[Picture], strength: float, *, seed: int = 0) -> Iterator[Picture]:
    """Add a sensor's noise, which is stronger in some parts than in others."""
    rng = np.random.default_rng(seed)
    for picture in pictures:
        height, width, _ = picture.shape
        amount = strength * texture(width, height, rng)[..., None]
        yield picture + amount * rng.standard_normal(picture.shape, np.float32)


def with_fade(pictures: Iterable[Picture], step: float = 0.06) -> Iterator[Picture]:
    """Darken each frame by `step` of the one before, which calls for weighted prediction."""
    for frame, picture in enumerate(pictures):
        yield picture * np.float32((1 - step) ** frame)


def scene(width: int, height: int, frames: int, *, seed: int = 0, noise: int = 2) -> Iterator[Picture]:
    """The landscape with shapes and `noise` patches: something for every coding tool."""
    return with_noise(with_shapes(landscape(width, height, frames, seed=seed), seed=seed), noise, seed=seed)


def to_frame(
    picture: Picture, pix_fmt: str = "yuv420p", *, kr: float = 0.2126, kb: float = 0.0722
) -> av.VideoFrame:
    """Convert to limited-range YCbCr, BT.709 by default, using the whole depth of a planar format."""
    height, width, _ = picture.shape
    frame = av.VideoFrame(width, height, pix_fmt)
    depth = frame.format.components[0].bits
    red, green, blue = np.moveaxis(np.clip(picture, 0, 1), 2, 0)
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    signals = (16 + 219 * luma, 128 + 112 * (blue - luma) / (1 - kb), 128 + 112 * (red - luma) / (1 - kr))
    for plane, signal in zip(frame.planes, signals, strict=False):
        signal = signal.reshape(plane.height, height // plane.height, plane.width, -1).mean(axis=(1, 3))
        _samples(plane, depth)[:] = np.rint(signal * (1 << depth - 8))
    return frame


def encode(
    pictures: Iterable[Picture | av.VideoFrame],
    *,
    pix_fmt: str = "yuv420p",
    params: Mapping[str, object] | None = None,
    preset: str = "medium",
    container: str = "hevc",
    container_options: Mapping[str, str] | None = None,
    rate: Fraction | int = 30,
    stream_attributes: Mapping[str, object] | None = None,
) -> bytes:
    """Encode with x265 `params`, to Annex B or a `container` such as "mp4", "matroska" or "mpegts".

    Pictures carry their MD5 unless `params` says otherwise. Subsampled sizes must be even.
    x265's CRC (hash=2) of a chroma plane is wrong where a picture has more than one row of CTBs.
    In pictures one CTB wide, its inter prediction now and then differs from any decoder's.
    With fewer than three pictures, its timestamps are random, and a container may refuse them.
    """
    frames = (p if isinstance(p, av.VideoFrame) else to_frame(p, pix_fmt) for p in pictures)
    first = next(frames)
    settings = ":".join(
        f"{key}={int(value) if isinstance(value, bool) else value}"
        for key, value in {**_X265_DEFAULTS, **(params or {})}.items()
    )
    file = io.BytesIO()
    with av.open(
        file, "w", container, container_options={"fflags": "+bitexact", **(container_options or {})}
    ) as output:
        stream: Any = output.add_stream("libx265", rate, {"preset": preset, "x265-params": settings})
        context: Any = stream.codec_context
        context.width, context.height, context.pix_fmt = first.width, first.height, first.format.name
        for name, value in (stream_attributes or {}).items():
            setattr(stream.codec_context, name, value)
        for number, frame in enumerate(itertools.chain([first], frames)):
            frame.pts, frame.time_base = number, 1 / Fraction(rate)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def reference_frames(data: bytes, container: str | None = None) -> Iterator[list[NDArray[Any]]]:
    """Each frame's planes as FFmpeg decodes them. On one thread, as it is exact only there.

    Even so, its chroma can be wrong in a stream with SAO and lossless blocks. So this raises where a
    frame differs from its MD5 picture hash.
    """
    with av.open(io.BytesIO(data), "r", container) as source:
        stream = source.streams.video[0]
        stream.codec_context.thread_count = 1
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
        for frame in source.decode(stream):
            yield [_samples(plane, frame.format.components[0].bits).copy() for plane in frame.planes]


def reference_md5(data: bytes, container: str | None = None) -> tuple[str, int]:
    """The md5 of all planes of all frames, and the number of frames."""
    md5 = hashlib.md5()
    count = 0
    for planes in reference_frames(data, container):
        count += 1
        for plane in planes:
            md5.update(plane.tobytes())
    return md5.hexdigest(), count


def _samples(plane: Any, depth: int) -> NDArray[Any]:
    samples = np.frombuffer(plane, "<u2" if depth > 8 else "u1")
    return samples.reshape(plane.height, -1)[:, : plane.width]


def _rgb(*values: float) -> Picture:
    return np.array(values, np.float32)


def _mix(below: Picture, above: Picture, cover: Picture) -> Picture:
    return below + (above - below) * cover[..., None]
