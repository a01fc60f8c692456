"""`hevcl bandwidth`"""

import json as jsonlib
from dataclasses import asdict

from hevcl.cli import options
from hevcl.errors import DeviceError


def bandwidth(device: options.Device = "auto", json: options.JsonPath = None) -> None:
    """Measure the device's memory and each transfer mode."""
    from hevcl.cli.reporting import progress_bar, report_console
    from hevcl.opencl import MODES
    from hevcl.opencl.bandwidth import WIDTHS, MemoryRate, TransferRate, all_rates
    from hevcl.opencl.runtime import runtime_for
    from hevcl.opencl.selection import choose_device
    from hevcl.opencl.transfer import unavailable
    from hevcl.output.files import check_outputs, write
    from hevcl.profiling.tables import Table, figure
    from hevcl.profiling.terminal import print_table

    check_outputs([json])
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
    memory = [rate for rate in rates if isinstance(rate, MemoryRate)]
    transfers = [rate for rate in rates if isinstance(rate, TransferRate)]
    missing = {mode: reason for mode in MODES if (reason := unavailable(runtime, mode))}

    if json is not None:
        measured = {"memory": list(map(asdict, memory)), "transfers": list(map(asdict, transfers))}
        data = {"schema": 1, "device": runtime.name, **measured, "unavailable": missing}
        write(json, jsonlib.dumps(data, indent=1) + "\n")

    console = report_console(json)
    gbps = {(rate.pattern, rate.vector_bytes): rate.gbps for rate in memory}
    patterns = dict.fromkeys(rate.pattern for rate in memory)
    rows = [[pattern, *(figure(gbps.get((pattern, width))) for width in WIDTHS)] for pattern in patterns]
    columns = ["pattern", *(f"{width} B" for width in WIDTHS)]
    print_table(console, Table(f"{runtime.name}: memory, GB/s by vector width", columns, rows))
    console.print()

    rows = [
        [r.mode, r.sharing, _size(r.nbytes), figure(r.upload_gbps), figure(r.download_gbps)]
        for r in transfers
    ]
    notes = ["Shared and remote memory are not copied: the rate is that of a map and one kernel's pass."]
    notes += [f"{mode} is unavailable: {reason}." for mode, reason in missing.items()]
    columns = ["mode", "what the driver does", "size", "upload", "download"]
    print_table(console, Table("Transfers, GB/s", columns, rows, "\n".join(notes), text_columns=2))


def _size(nbytes: int) -> str:
    return f"{nbytes >> 20} MiB" if nbytes >= 1 << 20 else f"{nbytes >> 10} KiB"
