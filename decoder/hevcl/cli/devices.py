"""`hevcl devices`"""

import json as jsonlib
from typing import TYPE_CHECKING, Any

from hevcl.cli import options
from hevcl.errors import DeviceError

if TYPE_CHECKING:
    from hevcl.opencl.selection import ListedDevice


def devices(json: options.JsonPath = None) -> None:
    """List the OpenCL devices and their transfer modes."""
    from rich.text import Text

    from hevcl.cli.reporting import report_console
    from hevcl.opencl.selection import choose_device, hidden_devices_hint, list_devices
    from hevcl.output.files import check_outputs, write
    from hevcl.reports.tables import Table
    from hevcl.reports.terminal import print_table

    check_outputs([json])
    default = choose_device("auto")
    found: list[dict[str, Any]] = [
        _describe(entry) | {"default": entry.device == default} for entry in list_devices()
    ]
    if json is not None:
        write(json, jsonlib.dumps({"schema": 1, "devices": found}, indent=1) + "\n")
    console = report_console(json)
    for device in found:
        title = f"{device['index']}: {device['name']}{' (default)' if device['default'] else ''}"
        if device["unusable"]:
            console.print(
                Text.assemble((title, "bold"), f"\n{device['platform']}; unusable: {device['unusable']}\n")
            )
            continue
        rows = [
            [f"{mode} (auto)" if mode == device["auto_transfer"] else mode, finding]
            for mode, finding in device["transfers"].items()
        ]
        about = (
            f"{device['kind'].upper()}, {device['platform']}, {device['compute_units']} compute units, "
            f"{device['memory_bytes'] / 2**30:.1f} GiB"
        )
        console.print(Text(title, "bold"))
        print_table(console, Table(about, ["transfer", "what the driver does"], rows, text_columns=2))
        console.print()
    if default is None:
        console.print("There is no usable OpenCL device, so hevcl decodes on the host.")
    if hint := hidden_devices_hint():
        console.print(hint)


def _describe(entry: "ListedDevice") -> dict[str, Any]:
    from hevcl.opencl import MODES
    from hevcl.opencl.runtime import runtime_for
    from hevcl.opencl.transfer import choose_transfer, mode_finding

    about: dict[str, Any] = {
        key: getattr(entry, key) for key in ("index", "name", "platform", "kind", "unusable")
    }
    about |= {"compute_units": entry.device.max_compute_units, "memory_bytes": entry.device.global_mem_size}
    about |= {"auto_transfer": None, "transfers": {}}
    if entry.unusable:
        return about
    try:
        runtime = runtime_for(entry.device)
        about["auto_transfer"] = choose_transfer(runtime, "auto").name
    except DeviceError as error:  # one broken device must not hide the others
        return about | {"unusable": str(error)}
    return about | {"transfers": {mode: mode_finding(runtime, mode) for mode in MODES}}
