"""The decoders that the benchmarks compare, each from bytes in memory to frames in host memory by default."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import av
import numpy as np
from av.codec.hwaccel import HWAccel

import hevcl
from hevcl.output.digest import Digest
from hevcl.syntax.nal import EOS_NUT


def hevcl_frames(stream: bytes, **options: Any) -> Iterator[Any]:
    with hevcl.open(stream, **options) as video:
        yield from video


def portable_frames(stream: bytes, **options: Any) -> Iterator[Any]:
    """With the tuning that GPUs other than NVIDIA's get."""
    from hevcl.stages.device.tuning import ANY_GPU_TUNING, TUNINGS

    with mock.patch.dict(TUNINGS, nvidia=ANY_GPU_TUNING):
        yield from hevcl_frames(stream, **options)


def ffmpeg_frames(stream: bytes, threads: int) -> Iterator[av.VideoFrame]:
    with av.open(io.BytesIO(stream), "r", format="hevc") as container:
        context = container.streams.video[0].codec_context
        context.thread_type, context.thread_count = "AUTO", threads
        yield from container.decode(video=0)


def nvdec_frames(stream: bytes, output: str = "host") -> Iterator[av.VideoFrame]:
    hardware = HWAccel("cuda", allow_software_fallback=False, is_hw_owned=output == "device")
    with av.open(io.BytesIO(stream), "r", format="hevc", hwaccel=hardware) as container:
        yield from container.decode(video=0)


def byte_stream(path: Path) -> bytes:
    """Any input as Annex B, which can be repeated by concatenation."""
    from hevcl.container.source import open_source  # FFmpeg's processes need no Numba

    with open_source(path) as source:
        units = [unit.data for unit in source.units()]
    return b"".join(b"\0\0\0\1" + unit for unit in (*units, bytes([EOS_NUT << 1, 1])))


def ffmpeg_md5(stream: bytes) -> str:
    digest = Digest()
    for frame in ffmpeg_frames(stream, 1):
        kind = "u1" if frame.format.components[0].bits == 8 else "<u2"
        planes: Any = frame.planes
        digest.add(np.frombuffer(p, kind).reshape(p.height, -1)[:, : p.width] for p in planes)
    return digest.hexdigest()
