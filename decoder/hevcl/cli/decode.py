"""`hevcl decode`"""

import contextlib
import itertools
import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated

import typer

from hevcl.cli import options
from hevcl.cli.writers import JpegWriter, PngWriter, RawWriter, Writer
from hevcl.errors import UsageError

if TYPE_CHECKING:
    from hevcl.api.reader import Reader

_REDRAW_SECONDS = 0.1
_FORMATS = {"yuv": "yuv", "y4m": "y4m", "png": "png", "jpeg": "jpeg", "jpg": "jpeg"}  # by a name's ending
# Any other ending may be the user's own for raw planes.
_OTHER_FORMATS = """mp4 m4v mov mkv webm avi ts m2ts mts flv wmv mpg mpeg mxf 3gp ogv ivf hevc h265 265
    h264 264 av1 heic heif avif jxl jp2 gif webp apng tif tiff bmp tga ppm pgm pnm pam exr dpx svg pdf
    npy npz json csv nv12 nv21 p010 yuyv uyvy v210 rgb rgba bgr bgra gz zip"""


def decode(
    source: options.Source,
    out: Annotated[
        str | None,
        typer.Option("-o", "--out", metavar="OUT", help="Write the frames here; - is standard output."),
    ] = None,
    file_format: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="yuv, y4m, png or jpeg; by default the name tells."),
    ] = None,
    as_coded: Annotated[
        bool, typer.Option("--as-coded", help="Do not cut, turn, stretch or tone-map Y4M or a picture.")
    ] = False,
    md5: Annotated[bool, typer.Option("--md5", help="Print the md5 of all frames' planes.")] = False,
    verify: Annotated[bool, typer.Option("--verify", help="Check the stream's picture hashes.")] = False,
    start: Annotated[int, typer.Option(min=0, metavar="N", help="The first frame, counted from 0.")] = 0,
    frames: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after so many frames.")] = None,
    on_error: Annotated[
        str, typer.Option(metavar="ACTION", help="At damage: conceal and go on, or stop.")
    ] = "conceal",
    track: options.Track = None,
    layer: options.Layer = 0,
    max_pixels: options.MaxPixels = None,
    device: options.Device = "auto",
    offload: options.OffloadOrAuto = "auto",
    transfer: options.Transfer = "auto",
    threads: options.Threads = None,
    kernels: options.Kernels = None,
    verbose: Annotated[
        bool, typer.Option("-v", "--verbose", help="Say where the stages run, and why.")
    ] = False,
) -> None:
    """Decode to raw YUV or Y4M, one frame to a PNG or JPEG, or only to an md5."""
    from hevcl.api.opening import open_reader
    from hevcl.api.options import OpenOptions
    from hevcl.output.digest import Digest
    from hevcl.output.files import check_outputs, is_same_output
    from hevcl.sequence.reports import Reports

    file_format = _format_of(out, file_format)
    if file_format in ("png", "jpeg") and (frames := frames or 1) > 1:
        raise UsageError(f"a {file_format.upper()} holds one frame; choose it with --start")
    checked = OpenOptions(
        track=track,
        layer=layer,
        max_pixels=max_pixels,
        device=device,
        offload=offload,
        transfer=transfer,
        threads=threads,
        kernels=kernels,
        on_error=on_error,
        verify=verify,
    )
    check_outputs([out], source)
    digest, reports = Digest(), Reports(on_error)
    say, count, damaged = logging.getLogger("hevcl").info, 0, 0
    with contextlib.ExitStack() as stack:
        reader = stack.enter_context(contextlib.closing(open_reader(options.input_of(source), checked)))
        writer = None
        if out is not None:
            writer = _writer(out, file_format, as_coded, reader)
            stack.callback(writer.close)
        decoded = stack.enter_context(contextlib.closing(reader.frames(start, reports, frames or math.inf)))
        show = stack.enter_context(_progress(_expected_frames(reader, start, frames)))
        for frame in itertools.islice(decoded, frames and min(frames, sys.maxsize)):
            if verbose and not count:
                say("%s", reader.options.explanation())
            if md5:
                digest.add(frame.planes)
            if writer:
                writer.write(frame)
            count += 1
            damaged += frame.corrupt
            show(count)
        if writer:
            writer.finish()

    if verify and reports.verified:
        say("checked %d of %d frames against their picture hashes", reports.verified, count)
    elif verify:
        say("nothing was verified: the stream has no picture hashes")
    if damaged:
        say("%d of %d frames are damaged", damaged, count)
    if md5:
        print(
            digest.hexdigest(),
            file=sys.stderr if out is not None and is_same_output(out, "-") else sys.stdout,
        )
    if reports.faults or damaged:
        raise typer.Exit(options.EXIT_DAMAGED)


def _format_of(out: str | None, file_format: str | None) -> str:
    if file_format not in (None, *_FORMATS):
        raise UsageError(f"--format must be yuv, y4m, png or jpeg, not {file_format!r}")
    if file_format and out is None:
        raise UsageError("--format needs an output; give -o OUT, or -o - for standard output")
    ending = file_format or PurePath(out or "").suffix[1:].lower()
    if ending in _OTHER_FORMATS.split():
        raise UsageError(
            f"hevcl does not write .{ending}, only .yuv, .y4m, .png and .jpg; "
            "for raw planes under that name, add --format yuv"
        )
    return _FORMATS.get(ending, "yuv")


def _writer(out: str, file_format: str, as_coded: bool, reader: "Reader") -> Writer:
    from hevcl.cli.y4m import Y4mWriter

    if file_format == "y4m":
        return Y4mWriter(out, as_coded, reader.track.frame_rate)
    return {"yuv": RawWriter, "png": PngWriter, "jpeg": JpegWriter}[file_format](out, as_coded)


def _expected_frames(reader: "Reader", start: int, limit: int | None) -> int | None:
    """Only a hint: an exact count would take a pass over the file."""
    stated = reader.track.source.metadata.frame_count
    counts = [count for count in (limit, stated and stated - start) if count and count > 0]
    return min(counts, default=None)


@contextlib.contextmanager
def _progress(total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to tell how many frames are done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return

    from hevcl.cli.reporting import progress_bar

    with progress_bar() as bar:
        task, drawn = bar.add_task("decoding", total=total), 0.0

        def show(done: int) -> None:
            nonlocal drawn
            if time.monotonic() > drawn + _REDRAW_SECONDS:
                drawn = time.monotonic()
                bar.update(task, completed=done, refresh=True)

        yield show
