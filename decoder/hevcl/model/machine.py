"""A machine as the model knows it: a price for each count, on a core and on a device. Also its file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from hevcl.errors import InputError, UsageError
from hevcl.model.counts import Counts
from hevcl.output import files
from hevcl.output.files import PathLike
from hevcl.stages import STAGES

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("machines")
_LARGEST_FILE = 1 << 20

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Rate = Annotated[float, msgspec.Meta(ge=1e-6, le=1e6)]
Prices = dict[str, dict[str, Amount]]  # nanoseconds, by activity and then by a field of Counts


@dataclass(frozen=True)
class StagePrices:
    narrow: Prices  # for samples of 8 bits
    wide: Prices

    def check(self, *activities: str) -> None:
        for prices in self.narrow, self.wide:
            _check(prices, *activities)


@dataclass(frozen=True)
class Overheads:
    """What a kind of placement takes beside its stages."""

    prices: Prices
    hand_over_ns: Amount
    open_ns: Amount  # once in a video, like the next
    open_ns_a_byte: Amount  # of a frame

    def __post_init__(self) -> None:
        _check(self.prices, "demux", "caller", "submit", "upload", "download", "output")

    def open_s(self, frame_bytes: int) -> float:
        return (self.open_ns + frame_bytes * self.open_ns_a_byte) / 1e9


@dataclass(frozen=True)
class Device:
    name: str
    driver: str
    is_cpu: bool
    kernels: StagePrices
    whole: Overheads  # with all stages on it
    split: Overheads  # with the transform and deblocking
    split_core_time: Rate  # of the host's work beside it, against that on the host alone: caches are colder
    transfer: str  # the mode that it gets by default
    modes: dict[str, str]  # what its driver does in each mode that it has; see `opencl.probe`
    pinned_gbps: tuple[Rate, Rate]  # up and down
    copy_gbps: tuple[Rate, Rate]
    start_s: Amount  # once in a process
    bundled_submit_ns: Amount | None  # for a small picture among those of other videos

    def __post_init__(self) -> None:
        self.kernels.check(*STAGES)
        if self.transfer not in self.modes:
            raise ValueError(f"its device lacks its own transfer mode {self.transfer}")


@dataclass(frozen=True, kw_only=True)
class Machine:
    """What decoding costs on one machine. Get one from `hevcl.calibrate` or `hevcl.load_machine`.

    Attributes:
        name: Its device and its cores, in words.
        measured: When and with what it was calibrated.
        cores: That decoding may use.
        disturbed: Whether other processes held the cores meanwhile. Such a one is not kept.
    """

    format: Literal["hevcl machine"] = "hevcl machine"
    version: int = FORMAT_VERSION
    name: str
    measured: str
    cores: Annotated[int, msgspec.Meta(ge=1, le=1 << 16)]
    lone_core_time: Rate  # of the same work, against that with all cores busy
    host: StagePrices  # with all cores busy
    overheads: Overheads
    device: Device | None
    disturbed: bool = False

    def __post_init__(self) -> None:
        self.host.check("entropy", *STAGES)

    def __repr__(self) -> str:
        return f"<hevcl.Machine {self.name}>"

    def write_json(self, path: PathLike) -> None:
        """Write a file that `hevcl.load_machine` and `hevcl predict --machine` read on any machine."""
        if self.disturbed:
            raise UsageError("a disturbed calibration is not kept; calibrate again on an idle machine")
        files.write(path, msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n")


@dataclass
class _Heading:
    format: Literal["hevcl machine"]
    version: int


def load_machine(path: PathLike) -> Machine:
    """Read what `Machine.write_json` or `hevcl calibrate --json` wrote, or a shipped machine by its name."""
    shipped = {each.stem: each for each in sorted(SHIPPED.glob("*.json"))}
    try:
        with Path(path if Path(path).exists() else shipped.get(str(path).lower(), path)).open("rb") as file:
            data = json.loads(file.read(_LARGEST_FILE))
        if (version := msgspec.convert(data, _Heading).version) != FORMAT_VERSION:
            raise InputError(
                f"{path} is a machine file of version {version}, and this reads {FORMAT_VERSION}"
            )
        return msgspec.convert(data, Machine)
    except OSError as error:
        names = ", ".join(shipped)
        raise InputError(f"cannot read {path}: {error.strerror}; the shipped machines are {names}") from error
    except (msgspec.ValidationError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is no machine file: {error}") from error


def _check(prices: Prices, *activities: str) -> None:
    if odd := prices.keys() ^ set(activities):
        raise ValueError(f"it must have prices for {', '.join(activities)}; see {min(odd)!r}")
    if unknown := {name for each in prices.values() for name in each} - set(Counts._fields):
        raise ValueError(f"it has a price for {min(unknown)!r}, which is not counted")
