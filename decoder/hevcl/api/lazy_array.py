"""The frames of files as a Dask array."""

import itertools
import os
import pickle
from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from hevcl.api.batch import first_conversion, shape_of
from hevcl.api.opening import open_reader
from hevcl.api.options import OpenOptions
from hevcl.api.video import Video
from hevcl.errors import UnsupportedError, UsageError
from hevcl.output.rgb import Crop, checked_rgb_options
from hevcl.plan.layout import Samples

Path = str | os.PathLike[str]

_LEAST_FRAMES = 8  # of a chunk, or an all-intra file would be a task for each frame


def to_dask(
    sources: Path | Iterable[Path],
    *,
    crop: Crop = None,
    size: tuple[int, int] | int | None = None,
    dtype: npt.DTypeLike = "uint8",
    upright: bool = True,
    sdr: bool = True,
    alpha: bool = False,
    matrix: int | None = None,
    full_range: bool | None = None,
    layout: str = "NHWC",
    to: str = "host",
    **options: Any,
) -> Any:
    """All frames of one file or several, as a lazy array with the values of `Video.batch`.

    Each chunk starts at a file's first frame or at a keyframe. Workers open the files by their absolute
    paths. The further options are those of `hevcl.open`. It needs the `dask` extra.
    """
    try:
        import dask.array
        from dask.base import tokenize
    except ImportError as error:
        raise UnsupportedError(f"to_dask needs Dask: pip install 'dask[array]' ({error})") from error
    keywords: dict[str, Any] = {"crop": crop, "size": size, "dtype": dtype, "upright": upright, "sdr": sdr}
    keywords |= {"alpha": alpha, "matrix": matrix, "full_range": full_range, "layout": layout}
    rgb_options, checked = checked_rgb_options(**keywords), OpenOptions(**options)
    if to != "host" or not checked.pixels:
        raise UsageError("the chunks of a Dask array are NumPy arrays, so it needs to='host' and pixels=True")
    is_one = isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable)
    keywords |= {"crop": rgb_options.crop, "size": rgb_options.size}
    graph, tasks, first = {}, [], None
    for source in [sources] if is_one else sources:  # type: ignore[union-attr]
        with Video(open_reader(source, checked)) as video:  # type: ignore[arg-type]
            conversion = first_conversion(video._reader, rgb_options)
            first = first or conversion
            if conversion.shape != first.shape:
                raise UsageError(
                    f"{source}: its frames come to {conversion.shape}, and those before it to {first.shape}; "
                    "name a size of height and width"
                )
            bounds = _bounds(video.keyframes.tolist(), len(video))
            # As bytes, so that the scheduler, which may not see the file, does not open it.
            pickled, identity = pickle.dumps(video), (video._reader.track.source.stamp, checked.keywords())
        graph[key := f"hevcl-video-{tokenize(identity)}"] = pickled
        tasks += [(key, start, end) for start, end in itertools.pairwise(bounds)]
    if first is None:
        raise UsageError("to_dask needs at least one file")

    chunk = _Chunk(keywords | {"dtype": first.dtype}, shape_of(first, rgb_options))
    name = f"hevcl-frames-{tokenize(tasks, vars(chunk))}"
    graph |= {(name, place, 0, 0, 0): (chunk, *task) for place, task in enumerate(tasks)}  # type: ignore[misc]
    chunks = tuple(end - start for _, start, end in tasks), *((length,) for length in chunk.shape)
    return dask.array.Array(graph, name, chunks, meta=np.empty((0, 0, 0, 0), first.dtype))


def _bounds(keyframes: list[int], count: int) -> list[int]:
    bounds = [0]
    for frame in keyframes:
        if frame >= bounds[-1] + _LEAST_FRAMES:
            bounds.append(frame)
    return [*bounds, count]


class _Chunk:
    def __init__(self, keywords: dict[str, Any], shape: tuple[int, ...]) -> None:
        self.keywords, self.shape = keywords, shape

    def __call__(self, pickled: bytes, start: int, end: int) -> Samples:
        with pickle.loads(pickled) as video:
            batch: Samples = video.batch(slice(start, end), **self.keywords)
            if batch.shape[1:] != self.shape:
                raise UsageError(
                    f"{video._reader.track.source.name}: frame {start} comes to {batch.shape[1:]}, and the "
                    f"first to {self.shape}; name a size of height and width"
                )
        return batch
