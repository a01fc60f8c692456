"""`hevcl bandwidth`"""

import json as jsonlib

from hevcl.cli import options
from hevcl.errors import DeviceError


def bandwidth(
    device: options.Device = "auto",
    json: options.JsonPath = None,
    html: options.HtmlPath = None,
    csv: options.CsvPath = None,
) -> None:
    """Measure the device's memory and each transfer mode."""
    from hevcl.analysis.provenance import provenance
    from hevcl.cli.reporting import progress_bar
    from hevcl.cli.results import records_of, reports_of, show
    from hevcl.opencl import MODES
    from hevcl.opencl.bandwidth import all_rates
    from hevcl.opencl.rates import MemoryRate, TransferRate, Trial
    from hevcl.opencl.runtime import runtime_for
    from hevcl.opencl.selection import choose_device
    from hevcl.opencl.transfer import unavailable
    from hevcl.output.files import check_outputs, write
    from hevcl.reports.bandwidth_report import Bandwidth

    check_outputs([json, html, csv])
    chosen = choose_device(device)
    if chosen is None:
        raise DeviceError("there is no usable OpenCL device to measure; see `hevcl devices`")
    runtime = runtime_for(chosen)
    rates = []
    with progress_bar() as bar:
        task = bar.add_task("measuring", total=None)
        for rate in all_rates(runtime):
            rates.append(rate)
            bar.update(task, advance=1, refresh=True)
    result = Bandwidth(
        device=runtime.name,
        memory=[rate for rate in rates if isinstance(rate, MemoryRate)],
        transfers=[rate for rate in rates if isinstance(rate, TransferRate)],
        unavailable={mode: reason for mode in MODES if (reason := unavailable(runtime, mode))},
        trials=tuple(rate for rate in rates if isinstance(rate, Trial)),
        provenance=provenance([runtime]),
    )
    if json is not None:
        write(json, jsonlib.dumps(result.to_json(), indent=1) + "\n")
    show(reports_of(result), records_of(result), json, html=html, csv=csv)
