"""`hevcl kernels`"""

import logging
from typing import Annotated

import typer

from hevcl.cli import options
from hevcl.errors import Error

Folder = Annotated[str, typer.Argument(metavar="DIR", help="The folder of the kernels.")]


def export(folder: Folder) -> None:
    """Write the kernels, their tuning, and a page on what each gets."""
    from hevcl.stages.device.folder import export_folder

    export_folder(folder)
    logging.getLogger("hevcl").info("wrote the kernels to %s; start with its README.md", folder)


def check(
    folder: Folder,
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[IN]",
            help="An HEVC stream, or - for standard input; by default, random plans that reach every branch.",
        ),
    ] = None,
    frames: options.Frames = None,
    device: options.Device = "auto",
) -> None:
    """Hold each stage against the reference, and find the first wrong sample."""
    from hevcl.api.options import Options
    from hevcl.cli.reporting import progress_bar, report_console, rereadable
    from hevcl.container.source import open_source
    from hevcl.output.files import check_outputs
    from hevcl.reports.terminal import print_table
    from hevcl.study.kernels.builds import builds_for
    from hevcl.study.kernels.check import check_on_random_plans, check_on_stream

    check_outputs([], source)
    placement, console = Options(device=device, kernels=folder).placement(), report_console()
    runtime, own = placement.runtime, placement.own_kernels
    assert runtime and own
    with placement.in_use(), progress_bar() as bar:
        task = bar.add_task("checking", total=frames)

        def advance() -> None:
            bar.update(task, advance=1, refresh=True)

        if source is None:
            builds = builds_for(runtime, own.tunings)
            bar.update(task, total=len(builds), refresh=True)
            findings = check_on_random_plans(runtime, own, builds, frames, advance)
        else:
            with rereadable(source) as path, open_source(path) as opened:
                findings = check_on_stream(opened, placement, frames, advance)
    for index, table in enumerate(findings.tables(placement.device_name)):
        console.print("\n" * index, end="")
        print_table(console, table)
    if findings.faults:
        first, *others = findings.faults.values()
        console.print(*(f"Later, {fault}.\n" for fault in others), markup=False, sep="", end="")
        raise Error(str(first))


def time(
    folder: Folder,
    source: options.SourceOrSample = None,
    frames: Annotated[int, typer.Option(min=1, metavar="N", help="Time the first N pictures.")] = 24,
    repeat: Annotated[int, typer.Option(min=1, metavar="N", help="Timed turns of each version.")] = 7,
    sweep: Annotated[bool, typer.Option(help="Try other group sizes and vector widths.")] = True,
    device: options.Device = "auto",
) -> None:
    """Time each kernel as shipped and as in the folder, beside its memory floor."""
    from hevcl.api.options import Options
    from hevcl.cli.reporting import progress_bar, report_console, rereadable
    from hevcl.container.source import open_source
    from hevcl.output.files import check_outputs
    from hevcl.reports.terminal import print_table
    from hevcl.study.kernels import timing

    check_outputs([], source)
    placement, console = Options(device=device, kernels=folder).placement(), report_console()
    assert placement.runtime and placement.own_kernels
    with rereadable(source) as path, open_source(path) as opened, placement.in_use():
        pictures = timing.Pictures(opened, placement.runtime, frames)
        table, is_same = timing.before_and_after(pictures, placement.own_kernels, repeat)
        print_table(console, table)
        if not is_same:
            raise Error(f"{folder}: its kernels give other pictures; `hevcl kernels check` says where")
        if sweep:
            with progress_bar() as bar:
                task = bar.add_task("sweeping", total=None)
                table = timing.sweep(
                    pictures, placement.own_kernels, repeat, lambda: bar.update(task, advance=1, refresh=True)
                )
            console.print()
            print_table(console, table)
