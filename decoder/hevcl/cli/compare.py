"""`hevcl compare`"""

import contextlib
import json as jsonlib
from typing import Annotated

import typer

from hevcl.cli import options
from hevcl.errors import Error, UsageError

_OFFLOAD_HELP = f"{options.OFFLOAD_HELP} Repeatable; by default none, transform,deblock and all."
_TRANSFER_HELP = (
    f"{options.TRANSFER_HELP} Repeatable; by default copy and auto, and with --offload every mode."
)
_REPEAT_HELP = "Runs of each setting, of one pass each; by default, several of a quarter of a second."
_KERNELS_HELP = "Run the kernels of this folder beside the shipped ones. Repeatable."


def compare(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[IN]...", help="HEVC streams, or - for standard input; by default, a sample."
        ),
    ] = None,
    device: Annotated[
        list[str] | None,
        typer.Option("--device", metavar="DEVICE", help=f"{options.DEVICE_HELP} Repeatable."),
    ] = None,
    offload: Annotated[list[str] | None, typer.Option(metavar="STAGES", help=_OFFLOAD_HELP)] = None,
    transfer: Annotated[list[str] | None, typer.Option(metavar="MODE", help=_TRANSFER_HELP)] = None,
    threads: options.Threads = None,
    repeat: Annotated[int | None, typer.Option(min=1, metavar="N", help=_REPEAT_HELP)] = None,
    frames: options.Frames = None,
    bus: Annotated[
        list[float] | None, typer.Option(metavar="GBPS", help=f"{options.BUS_HELP} Repeatable.")
    ] = None,
    kernels: Annotated[list[str] | None, typer.Option(metavar="DIR", help=_KERNELS_HELP)] = None,
    details: options.Details = False,
    json: options.JsonPath = None,
    html: options.HtmlPath = None,
    csv: options.CsvPath = None,
    chart: Annotated[str | None, typer.Option(metavar="PATH", help="Write the bars as .png or .svg.")] = None,
    bus_chart: Annotated[
        str | None, typer.Option(metavar="PATH", help="Write fps against bus speed as .png or .svg.")
    ] = None,
) -> None:
    """Find whether offloading pays, and the best offload set and transfer mode."""
    from hevcl.analysis.figures import SCHEMA
    from hevcl.cli.reporting import STUDY_SAMPLE, progress_bar, rereadable
    from hevcl.cli.results import records_of, reports_of, show
    from hevcl.container.source import open_source
    from hevcl.output.files import check_outputs, write
    from hevcl.reports.comparison import chart_format
    from hevcl.reports.comparison_report import bus_image
    from hevcl.study import comparing

    for path in filter(None, (chart, bus_chart)):
        chart_format(path)
    inputs: list[str | None] = [*dict.fromkeys(sources or ())] or [None]
    if chart is not None and len(inputs) > 1:
        raise UsageError("--chart draws one input; --bus-chart and --html draw several")
    with contextlib.ExitStack() as stack:
        paths = [stack.enter_context(rereadable(source, STUDY_SAMPLE)) for source in inputs]
        for source, path in zip(inputs, paths, strict=True):
            check_outputs((json, html, csv, chart, bus_chart), source or path)
        for path in paths[1:]:  # or a wrong name would show only after the runs before it
            open_source(path).close()
        bar = stack.enter_context(progress_bar())
        task = bar.add_task("comparing", total=None)
        results = [
            comparing.compare(
                path,
                device=device or "auto",
                offload=offload,
                transfer=transfer,
                threads=threads,
                repeat=repeat,
                progress=lambda done, total: bar.update(task, completed=done, total=total, refresh=True),
                frames=frames,
                bus=bus,
                kernels=kernels,
            )
            for path in paths
        ]
    if json is not None:
        saved = [result.to_json() for result in results]
        write(
            json,
            jsonlib.dumps({"schema": SCHEMA, "comparisons": saved} if saved[1:] else saved[0], indent=1)
            + "\n",
        )
    if chart is not None:
        results[0].write_chart(chart)
    if bus_chart is not None:
        write(bus_chart, bus_image(results, chart_format(bus_chart)))
    show(reports_of(results), records_of(results), json, html=html, csv=csv, details=details)
    for result in results:
        if not result.identical:
            wrong = result.label(result.differing[0])
            raise Error(f"{result.source}: the output of {wrong} is wrong by {result.truth.basis}")
    if any(result.fastest.profile.run.damaged for result in results):
        raise typer.Exit(options.EXIT_DAMAGED)
