"""Each offload set of a comparison against the speed of the bus."""

from typing import NamedTuple

from hevcl.profiling.figures import offload_name
from hevcl.profiling.model import BusModel, Point
from hevcl.profiling.ranking import Ranking


class Curve(NamedTuple):
    name: str
    model: BusModel
    measured: list[Point]  # on an emulated bus


def curves_of(comparison: Ranking) -> list[Curve]:
    """A setting that gave wrong frames has none."""
    curves: dict[str, Curve] = {}
    for entry in comparison.entries:
        run, model = entry.profile.run, entry.profile.model
        if model and model.curve and run.md5 == comparison.md5:
            name = offload_name(run.offload) + (
                f" with {run.transfer}" if run.bus and run.transfer != "pinned" else ""
            )
            name += f", kernels {run.kernels}" if run.kernels else ""
            name += f" on {entry.device}" if comparison.several_devices else ""
            curve = curves.setdefault(name, Curve(name, model, []))
            curve.measured.extend([(run.bus, entry.fps)] if run.bus else [])
    return list(curves.values())
