"""`hevcl check`"""

import contextlib
import json as jsonlib
from typing import Annotated

import typer

from hevcl.cli import options
from hevcl.errors import Error


def check(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[IN]...", help="HEVC streams to check with; by default, the bundled samples."
        ),
    ] = None,
    frames: Annotated[int, typer.Option(min=1, metavar="N", help="Take the first N frames of each IN.")] = 60,
    device: options.Device = "auto",
    json: options.JsonPath = None,
) -> None:
    """Check that a device is exact in each transfer mode and offload set."""
    from hevcl.cli.reporting import progress_bar, rereadable
    from hevcl.cli.results import show
    from hevcl.output.files import check_outputs, write
    from hevcl.study.device_check import check_device

    for source in (None, *(sources or ())):
        check_outputs([json], source)
    with contextlib.ExitStack() as stack:
        paths = [stack.enter_context(rereadable(source)) for source in sources or ()]
        bar = stack.enter_context(progress_bar())
        task = bar.add_task("checking", total=None)
        result = check_device(
            device,
            paths,
            frames,
            lambda done, total: bar.update(task, completed=done, total=total, refresh=True),
        )
    if json is not None:
        write(json, jsonlib.dumps(result.to_json(), indent=1) + "\n")
    show([result.report()], [], json, html=None, csv=None)
    if result.faults:
        raise Error(str(result.faults[0]))
