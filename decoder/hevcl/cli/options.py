"""Options that several commands share."""

import sys
from typing import Annotated, BinaryIO

import typer

from hevcl.errors import InputError
from hevcl.stages import STAGES

EXIT_DAMAGED = 3

DEVICE_HELP = "auto, gpu, cpu, or an index or part of a name from `hevcl devices`."
OFFLOAD_HELP = f"The stages that run on the device: all, none, or some of {','.join(STAGES)}."
TRANSFER_HELP = (
    "How pictures reach the device: auto, copy, pinned, zero-copy, mapped, svm, direct or persistent."
)

Device = Annotated[str, typer.Option("--device", metavar="DEVICE", help=DEVICE_HELP)]
Offload = Annotated[str, typer.Option("--offload", metavar="STAGES", help=OFFLOAD_HELP)]
OffloadOrAuto = Annotated[
    str,
    typer.Option("--offload", metavar="STAGES", help=f"{OFFLOAD_HELP} auto takes what should finish first."),
]
Transfer = Annotated[str, typer.Option("--transfer", metavar="MODE", help=TRANSFER_HELP)]
Threads = Annotated[
    int | None,
    typer.Option("--threads", min=1, metavar="N", help="Threads to decode with; by default, one a core."),
]

Track = Annotated[
    int | None, typer.Option("--track", min=0, metavar="N", help="Which HEVC track of a container, from 0.")
]
Layer = Annotated[
    int, typer.Option("--layer", min=0, metavar="N", help="Which layer, as `hevcl info` lists them.")
]
MaxPixels = Annotated[
    int | None, typer.Option("--max-pixels", min=1, metavar="N", help="Refuse pictures of more pixels.")
]
Frames = Annotated[
    int | None, typer.Option("--frames", min=1, metavar="N", help="Take only the first N pictures.")
]
Kernels = Annotated[
    str | None,
    typer.Option("--kernels", metavar="DIR", help="Run the kernels of a folder from `hevcl kernels export`."),
]
BUS_HELP = "Slow explicit copies to this many GB/s, as a slower bus would."

Source = Annotated[
    str, typer.Argument(metavar="IN", help="An HEVC stream, bare or in a container; - is standard input.")
]
SourceOrSample = Annotated[
    str | None,
    typer.Argument(
        metavar="[IN]", help="An HEVC stream, or - for standard input; by default, a bundled sample."
    ),
]
JsonPath = Annotated[
    str | None,
    typer.Option("--json", metavar="PATH", help="Write the figures as JSON; - is standard output."),
]
HtmlPath = Annotated[str | None, typer.Option("--html", metavar="PATH", help="Write a self-contained page.")]
Details = Annotated[bool, typer.Option("--details", help="Print every table, and not only the first.")]
CsvPath = Annotated[str | None, typer.Option("--csv", metavar="PATH", help="Write the figures as CSV.")]


def input_of(source: str) -> str | BinaryIO:
    return standard_input() if source == "-" else source


def standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise InputError("standard input is closed")
    return sys.stdin.buffer
