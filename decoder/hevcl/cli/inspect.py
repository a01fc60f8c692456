"""`hevcl inspect`"""

import contextlib
import io
import itertools
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hevcl.cli import options
from hevcl.errors import InputError, UsageError

if TYPE_CHECKING:
    from hevcl.api.video import Video

VIEWS = ("blocks", "motion", "qp", "bits")
_SHOW_HELP = f"What to draw: some of {','.join(VIEWS)}; by default, all. May be repeated."
_OUTPUT_HELP = "The picture; - is standard output. By default NAME-FRAME.png, in this folder."


def inspect(
    source: options.SourceOrSample = None,
    frame: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The frame to draw; by default, the first.")
    ] = None,
    show: Annotated[list[str] | None, typer.Option(metavar="VIEWS", help=_SHOW_HELP)] = None,
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="OUT.png", help=_OUTPUT_HELP)
    ] = None,
    width: Annotated[
        int | None, typer.Option(min=400, max=8192, metavar="PIXELS", help="The picture's width.")
    ] = None,
    npz: Annotated[
        str | None, typer.Option(metavar="PATH", help="Export the arrays; alone, it draws nothing.")
    ] = None,
    start: Annotated[int | None, typer.Option(min=0, metavar="N", help="The first frame to export.")] = None,
    frames: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many to export.")] = None,
    residual: Annotated[bool, typer.Option("--residual", help="Export the residual too.")] = False,
    stages: Annotated[
        str | None,
        typer.Option(metavar="OUT.npz", help="Save the frame's inputs and outputs of every stage."),
    ] = None,
    track: options.Track = None,
    layer: options.Layer = 0,
    max_pixels: options.MaxPixels = None,
    device: options.Device = "auto",
    offload: options.OffloadOrAuto = "auto",
    transfer: options.Transfer = "auto",
    threads: options.Threads = None,
    kernels: options.Kernels = None,
) -> None:
    """Draw blocks, motion, QP or bits over a frame, or export them as arrays."""
    import hevcl
    from hevcl.cli.reporting import rereadable
    from hevcl.output.files import check_outputs, printable

    views = _views(show)
    if npz is None and (start is not None or frames or residual):
        raise UsageError(
            "--start, --frames and --residual are for --npz; choose the frame to draw with --frame"
        )
    draws = any(option is not None for option in (show or None, output, width))
    draws |= stages is None and (npz is None or frame is not None)
    damaged = False
    with rereadable(source) as path:
        named = draws and output is None
        if named:
            output = f"{Path(path).stem}-{frame or 0}.png"
        check_outputs((output, npz, stages), source or path)
        if output is not None:
            with hevcl.open(
                path,
                side_data=True,
                track=track,
                layer=layer,
                max_pixels=max_pixels,
                device=device,
                offload=offload,
                transfer=transfer,
                kernels=kernels,
                threads=threads,
            ) as video:
                damaged = _draw(video, frame or 0, views, printable(Path(path).name), width, output)
            if named:
                logging.getLogger("hevcl").info("wrote %s", output)
        if npz is not None:
            with hevcl.open(
                path,
                side_data=True,
                residual=residual,
                pixels=False,
                track=track,
                layer=layer,
                max_pixels=max_pixels,
                threads=threads,
            ) as video:
                damaged |= _export(video, start or 0, frames, npz)
        if stages is not None:
            damaged |= _save_stages(path, track, layer, max_pixels, frame or 0, stages)
    if damaged:
        raise typer.Exit(options.EXIT_DAMAGED)


def _views(show: list[str] | None) -> list[str]:
    views = [view.strip() for names in show or VIEWS for view in names.split(",")]
    for view in views:
        if view not in VIEWS:
            raise UsageError(f"--show takes some of {','.join(VIEWS)}, not {view!r}")
    return list(dict.fromkeys(views))


def _draw(video: "Video", index: int, views: list[str], name: str, width: int | None, path: str) -> bool:
    from hevcl.cli.drawing import Subject, draw
    from hevcl.output.files import write

    frame = video[index]
    assert frame.side_data is not None
    facts = [
        name if len(name) <= 32 else f"{name[:20]}…{name[-11:]}",
        f"frame {index}",
        f"{frame.picture_type}, POC {frame.poc}",
        *["damaged"] * frame.corrupt,
    ]
    write(path, draw(Subject(frame.planes[0], frame.side_data, frame.poc), views, " · ".join(facts), width))
    return frame.corrupt


def _export(video: "Video", start: int, count: int | None, path: str) -> bool:
    from hevcl.cli.export import export

    # Plain iteration saves reading all the file's headers first.
    frames = (video[index] for index in range(start, max(len(video), start + 1))) if start else iter(video)
    first = next(frames, None)  # before an older export is overwritten
    if first is None:
        raise InputError("the stream holds no frames")
    return export(itertools.islice(itertools.chain([first], frames), count), path)


def _save_stages(
    source: str, track: int | None, layer: int, max_pixels: int | None, frame: int, path: str
) -> bool:
    import numpy as np

    from hevcl.output.files import write
    from hevcl.sequence.opening import open_track
    from hevcl.study.kernels.stagewise import stage_vectors

    with contextlib.closing(open_track(source, track, max_pixels, layer=layer)) as opened:
        arrays = stage_vectors(opened.source, opened.index(), frame, max_pixels)
    np.savez_compressed(archive := io.BytesIO(), **arrays)
    write(path, archive.getvalue())
    return bool(arrays["corrupt"])
