"""`hevcl info`"""

import contextlib
import dataclasses
import json as jsonlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hevcl.cli import options
from hevcl.cli.writers import format_words

if TYPE_CHECKING:
    from hevcl.container.metadata import TrackInfo
    from hevcl.sequence.layers import Layer
    from hevcl.sequence.listing import ListedPicture
    from hevcl.sequence.stream_info import VideoInfo
    from hevcl.sequence.track import Track

# The common code points of ITU-T H.273.
_PRIMARIES = {1: "BT.709", 4: "BT.470 M", 5: "BT.601 625", 6: "BT.601 525", 7: "SMPTE 240M", 9: "BT.2020"}
_PRIMARIES |= {8: "film", 10: "XYZ", 11: "DCI-P3", 12: "Display P3"}
_TRANSFERS = {1: "BT.709", 4: "gamma 2.2", 5: "gamma 2.8", 6: "BT.601", 7: "SMPTE 240M", 8: "linear"}
_TRANSFERS |= {11: "xvYCC", 13: "sRGB", 14: "BT.2020", 15: "BT.2020", 16: "PQ", 18: "HLG"}
_MATRICES = {0: "GBR", 1: "BT.709", 4: "FCC", 5: "BT.601", 6: "BT.601", 7: "SMPTE 240M", 8: "YCgCo"}
_MATRICES |= {9: "BT.2020", 10: "BT.2020 constant luminance", 14: "ICtCp"}
_UNSPECIFIED = 2
_MOST_CHANGES = 8  # that are printed


def info(
    source: options.Source,
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    pictures: Annotated[
        bool, typer.Option("--pictures", help="List each picture's type, POC, references, QP and bytes.")
    ] = False,
    headers: Annotated[bool, typer.Option("--headers", help="List every field of every header.")] = False,
    track: options.Track = None,
    layer: options.Layer = 0,
    max_pixels: options.MaxPixels = None,
) -> None:
    """Describe a stream: its format, length, colour and HDR metadata."""
    from hevcl.cli.reporting import rereadable
    from hevcl.output.files import check_outputs
    from hevcl.sequence.listing import list_units
    from hevcl.sequence.opening import open_track

    check_outputs([], source)
    with contextlib.ExitStack() as stack:
        data = stack.enter_context(rereadable(source)) if pictures or headers else options.input_of(source)
        opened = stack.enter_context(contextlib.closing(open_track(data, track, max_pixels, layer=layer)))
        described = opened.info()
        lists: dict[str, Iterable[Any]] = {}
        if pictures:
            lists["pictures"] = _with_mean_qps(opened, max_pixels)
        if headers:
            lists["headers"] = list_units(opened.source)
        if json:
            listed = {key: [row._asdict() for row in rows] for key, rows in lists.items()}
            print(
                jsonlib.dumps(
                    {"schema": 1, **dataclasses.asdict(described), **listed}, indent=1, default=_ratio
                )
            )
            return
        _print_table(opened.source.name, described)
        if pictures:
            _print_pictures(lists["pictures"])
        for unit in lists.get("headers", ()):
            print(f"\n{unit.type}: {unit.bytes} bytes at {unit.offset}")
            print(*(f"  {name:52}{value:>12}" for name, value in unit.fields), sep="\n")
            if unit.error:
                print(f"  error: {unit.error}")


def _with_mean_qps(opened: "Track", max_pixels: int | None) -> Iterator["ListedPicture"]:
    """Headers give only the QP that a slice starts from. That of its blocks takes parsing."""
    from hevcl.sequence.listing import list_pictures
    from hevcl.study.plans import parsed_pictures

    with contextlib.closing(parsed_pictures(opened.source, max_pixels=max_pixels)) as parsed:
        for listed, picture in zip(list_pictures(opened, max_pixels), parsed, strict=False):
            mean = picture.mean_qp
            yield listed._replace(mean_qp=None if mean is None else round(mean, 2))


def _print_pictures(pictures: Iterable["ListedPicture"]) -> None:
    line = "{:>7} {:>7} {:>4} {:>7} {:>7} {:>9}  {:24} {}"
    print("\n" + line.format("picture", "frame", "type", "POC", "mean QP", "bytes", "list 0", "list 1"))
    for each in pictures:
        qp = "-" if each.mean_qp is None else f"{each.mean_qp:.1f}"
        lists = (" ".join(map(str, pocs)) or "-" for pocs in each.references)
        frame = "-" if each.frame is None else each.frame
        print(line.format(each.picture, frame, each.type, each.poc, qp, each.bytes, *lists))


def _print_table(name: str, described: "VideoInfo") -> None:
    from rich.table import Table
    from rich.text import Text

    from hevcl.cli.reporting import report_console

    table = Table.grid(padding=(0, 2))
    for label, value in _rows(described).items():
        if value is not None:
            table.add_row(Text(label, "dim"), Text(value))
    report_console().print(Text(name, "bold"), table)


def _ratio(value: Fraction) -> list[int]:
    return [value.numerator, value.denominator]


def _rows(info: "VideoInfo") -> dict[str, str | None]:
    colour, rate, aspect = info.colour, info.frame_rate, info.pixel_aspect
    display, light, profile = info.mastering_display, info.content_light_level, info.dolby_vision_profile
    rows = {
        "container": "Annex B byte stream" if info.container == "annexb" else info.container,
        "track": f"{info.track}, of HEVC tracks 0 to {info.track_count - 1}"
        if info.track_count > 1
        else None,
        "profile": f"{info.profile}, {info.tier} tier, level {info.level:g}",
        "size": f"{info.width}x{info.height}",
        "format": format_words(info.chroma_format, info.bit_depths),
        **{
            f"from frame {each.frame}": f"{each.width}x{each.height}, "
            + format_words(each.chroma_format, each.bit_depths)
            for each in info.format_changes[:_MOST_CHANGES]
        },
        "and then": f"{more} more changes"
        if (more := len(info.format_changes) - _MOST_CHANGES) > 0
        else None,
        "scan": info.field_structure,
        "frames": "unknown (a pipe)" if info.frame_count is None else str(info.frame_count),
        "frame rate": f"{float(rate):.6g}" + f" ({rate})" * (rate.denominator > 1) if rate else "unknown",
        "duration": None if info.duration_seconds is None else f"{info.duration_seconds:.3f} s",
        "bit rate": f"{info.bit_rate / 1e3:,.0f} kb/s" if info.bit_rate else None,
        "CTB size": f"{info.ctb_size}x{info.ctb_size}",
        "coding tools": ", ".join(info.coding_tools) or "none that are optional",
        "pixel aspect": f"{aspect.numerator}:{aspect.denominator}" if aspect else None,
        "display crop": "{2}x{3} at {0}, {1}".format(*info.display_crop) if info.display_crop else None,
        "mirrored": "left to right" + ", before it is turned" * bool(info.rotation)
        if info.mirrored
        else None,
        "rotation": f"{info.rotation} degrees anticlockwise" if info.rotation else None,
        "primaries": _named(colour.primaries, _PRIMARIES),
        "transfer": _named(colour.transfer, _TRANSFERS),
        "matrix": _named(colour.matrix, _MATRICES),
        "range": "full" if colour.full_range else "limited",
        "light level": f"MaxCLL {light[0]}, MaxFALL {light[1]} cd/m²" if light else None,
        "HDR10+": "yes" if info.hdr10_plus else None,
        "Dolby Vision": ("yes" if profile is None else f"profile {profile}") if info.dolby_vision else None,
    }
    if display:
        points = {"R": display.red, "G": display.green, "B": display.blue, "white": display.white_point}
        gamut = ", ".join(f"{name} ({x:.4g}, {y:.4g})" for name, (x, y) in points.items())
        rows["mastered on"] = f"{display.min_luminance:g} to {display.max_luminance:g} cd/m²; {gamut}"
    if len(info.layers) > 1:
        rows |= {f"layer {layer.index}": _layer_words(layer) for layer in info.layers}
    if len(info.tracks) > 1:
        rows |= {f"track {each.index}": _track_words(each) for each in info.tracks}
    return rows


def _track_words(track: "TrackInfo") -> str:
    size = track.size and "{}x{}".format(*track.size)
    frames = track.frames and f"{track.frames} frame{'s' * (track.frames > 1)}"
    return ", ".join(words for words in (track.kind, size, frames) if words)


def _layer_words(layer: "Layer") -> str:
    words = [f"view {layer.view}" if layer.kind == "view" else f"{layer.kind} of view {layer.view}"]
    words += [f"{layer.eye} eye"] * bool(layer.eye) + ["premultiplied"] * layer.premultiplied
    if layer.references:
        words.append(f"predicted from layer {' and '.join(map(str, layer.references))}")
    return ", ".join(words)


def _named(code: int, names: dict[int, str]) -> str:
    return "unspecified" if code == _UNSPECIFIED else names.get(code, f"code {code}")
