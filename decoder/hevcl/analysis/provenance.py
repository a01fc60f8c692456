"""When, with what and where a result was measured."""

import datetime
import platform
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hevcl.version import VERSION


@dataclass(frozen=True)
class Provenance:
    date: str
    hevcl: str
    system: str
    cpu: str
    cores: int | None
    drivers: dict[str, str]  # by device

    def __str__(self) -> str:
        drivers = "".join(f"; {driver}" for driver in dict.fromkeys(self.drivers.values()))
        return f"{self.date}, hevcl {self.hevcl}, {self.system}, {self.cores} cores ({self.cpu}){drivers}"


def provenance(runtimes: Iterable[Any]) -> Provenance:
    from llvmlite.binding import get_host_cpu_name

    from hevcl.native.process import usable_cores

    drivers = {runtime.name: runtime.driver for runtime in runtimes if runtime}
    return Provenance(
        date=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        hevcl=VERSION,
        system=f"{platform.system()} {platform.release()}",
        cpu=get_host_cpu_name(),
        cores=usable_cores(),
        drivers=drivers,
    )
