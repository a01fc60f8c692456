"""`hevcl compare`"""

from typing import Annotated

import typer

from hevcl.cli import options
from hevcl.errors import Error

_OFFLOAD_HELP = f"{options.OFFLOAD_HELP} Repeatable; by default none, transform, transform,deblock and all."


def compare(
    source: options.SourceOrSample = None,
    device: Annotated[
        list[str] | None,
        typer.Option("--device", metavar="DEVICE", help=f"{options.DEVICE_HELP} Repeatable."),
    ] = None,
    offload: Annotated[list[str] | None, typer.Option(metavar="STAGES", help=_OFFLOAD_HELP)] = None,
    transfer: Annotated[
        list[str] | None,
        typer.Option(metavar="MODE", help=f"{options.TRANSFER_HELP} Repeatable; by default every mode."),
    ] = None,
    threads: options.Threads = None,
    repeat: Annotated[int, typer.Option(min=1, metavar="N", help="Timed runs of each setting.")] = 3,
    json: options.JsonPath = None,
    html: options.HtmlPath = None,
    chart: Annotated[str | None, typer.Option(metavar="PATH", help="Write the bars as .png or .svg.")] = None,
) -> None:
    """Find the best transfer mode and offload set."""
    from hevcl import profiling
    from hevcl.cli.reporting import progress_bar, report_console, rereadable
    from hevcl.output.files import check_outputs
    from hevcl.profiling.comparison import chart_format
    from hevcl.profiling.terminal import print_comparison

    if chart is not None:
        chart_format(chart)
    with rereadable(source) as path, progress_bar() as bar:
        check_outputs((json, html, chart), source or path)
        task = bar.add_task("comparing", total=None)
        result = profiling.compare(
            path,
            device=device or "auto",
            offload=offload,
            transfer=transfer,
            threads=threads,
            repeat=repeat,
            progress=lambda done, total: bar.update(task, completed=done, total=total, refresh=True),
        )
    # Files first, so that they are written even if the reader of the tables has gone.
    for target, write in ((json, result.write_json), (html, result.write_html), (chart, result.write_chart)):
        if target is not None:
            write(target)
    print_comparison(report_console(json, html), result)
    if not result.identical:
        raise Error(f"the output of {result.label(result.differing[0])} differs from the others")
    if result.fastest.profile.run.damaged:
        raise typer.Exit(options.EXIT_DAMAGED)
