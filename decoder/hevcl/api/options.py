"""The options of `open` and `Decoder`. They are spelled here, and nowhere else."""

import copy
import inspect
import operator
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, cast

from hevcl.engine.settings import Settings
from hevcl.errors import UsageError
from hevcl.native.memory import Allocator
from hevcl.native.process import Origin, usable_cores
from hevcl.native.uninterrupted import load
from hevcl.opencl import MODES
from hevcl.opencl.presence import may_have_a_gpu
from hevcl.stages import STAGES
from hevcl.stages.placement import Placement, place

if TYPE_CHECKING:
    from hevcl.api.choosing import Chosen
    from hevcl.sequence.track import Track
    from hevcl.stages.device.folder import OwnKernels
    from hevcl.syntax.sps import Sps

OUTPUTS = ("host", "device", "rgb")
MAX_THREADS = 256
_MOST_DEFAULT_THREADS = 32  # one stream cannot feed more

Keywords = ParamSpec("Keywords")
First = TypeVar("First")
Result = TypeVar("Result")


@dataclass(kw_only=True)
class Options:
    """How a stream is to be decoded. Making one checks them, and touches no device.

    Args:
        device: "auto", "gpu", "cpu", or an index or part of a name from `hevcl devices`. Only "auto"
            falls back to the host, with a `DecodeWarning`, where there is no OpenCL device or a fork
            has left it behind.
        offload: The stages that run on the device: "all", "none", or some of transform, inter, intra,
            deblock and sao, as a collection or joined by commas. "auto" takes what should finish first,
            or all stages if a device, a transfer mode, kernels, an allocator or device output is named.
        transfer: How pictures cross to and from the device: "auto", "copy", "pinned", "zero-copy",
            "mapped", "svm", "direct" or "persistent".
        threads: The most workers that the video may have at once; by default, one a core.
        output: "host" for NumPy planes, "device" for pyopencl arrays, or "rgb" for `Frame.rgb`.
        on_error: "conceal" warns of damage, marks frames as `corrupt` and goes on. "stop" raises
            `BitstreamError` after the good frames before it. By default frames are concealed and marked,
            and batches, which have no mark, raise.
        verify: Check frames against the stream's picture hashes. A mismatch counts as damage.
        allocator: Gives the memory for frames: a function from a size in bytes to a writable buffer.
        side_data: Give each frame its motion vectors, QP and more, as `Frame.side_data`.
        residual: Add the residual to the side data. It implies `side_data`.
        pixels: False only parses: frames have no planes, and no OpenCL device is needed.
        max_pixels: Refuse pictures of more than this width × height, before any memory is taken for them.
        kernels: A folder from `hevcl kernels export`, whose kernels run in place of the shipped ones.
        layer: Which of `VideoInfo.layers` to give the frames of, such as a second view.
    """

    device: str | int = "auto"
    offload: str | Iterable[str] = "auto"
    transfer: str = "auto"
    threads: int | None = None
    output: str = "host"
    on_error: str | None = None
    verify: bool = False
    allocator: Allocator | None = None
    side_data: bool = False
    residual: bool = False
    pixels: bool = True
    max_pixels: int | None = None
    kernels: str | os.PathLike[str] | None = None
    layer: int = 0

    settings: Settings = field(init=False)
    chosen: "Chosen | None" = field(init=False, default=None)  # by "auto", where there was a choice
    _stages: tuple[str, ...] = field(init=False)
    _is_free: bool = field(init=False)  # whether nothing names or implies a placement
    _own_kernels: "OwnKernels | None" = field(init=False, default=None)
    _placement: Placement | None = field(init=False, default=None)
    _placed_in: Origin = field(init=False)
    _by_output: dict[str, "Options"] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        output, allocator = self.output, self.allocator
        check_choice("transfer", self.transfer, ("auto", *MODES))
        check_choice("output", output, OUTPUTS)
        if self.on_error is not None:
            check_choice("on_error", self.on_error, ("conceal", "stop"))
        if not self.pixels and (self.verify or output != "host"):
            raise UsageError(
                f"{'verify' if self.verify else f'output={output}'} needs samples, but pixels is False"
            )
        if self.verify and output != "host":
            raise UsageError(f"verify reads the planes on the host, so it cannot go with output={output}")
        if allocator is not None and not callable(allocator):
            raise UsageError(
                f"allocator must be a function of the size in bytes, not {type(allocator).__name__}"
            )
        if self.max_pixels is not None and not (
            hasattr(self.max_pixels, "__index__") and self.max_pixels > 0
        ):
            raise UsageError(f"max_pixels must be a whole number above 0, not {self.max_pixels!r}")
        if not hasattr(self.layer, "__index__") or self.layer < 0:
            raise UsageError(f"layer must be a whole number from 0, not {self.layer!r}")
        self.layer = operator.index(self.layer)
        self.side_data, is_auto = self.side_data or self.residual, self.offload == "auto"
        self._stages = STAGES if is_auto else offload_set(self.offload)
        names_device = (self.device, self.transfer) != ("auto", "auto") or self.kernels or allocator
        self._is_free = is_auto and bool(self.pixels) and output != "device" and not names_device
        if self.kernels is not None:
            load("hevcl.stages.device.folder")
            from hevcl.stages.device.folder import read_folder

            self._own_kernels = read_folder(self.kernels)
        self.settings = Settings(
            threads=thread_count(self.threads),
            output=output,
            pixels=bool(self.pixels),
            allocator=allocator,
            is_detailed=bool(self.side_data or self.verify),
            fetches_all=bool(self.verify),
        )

    @property
    def awaits_choice(self) -> bool:
        """Whether "auto" has yet to choose, or would choose again for a longer job."""
        if self.chosen:
            return self._is_free and not self.chosen.is_final
        return self._is_free and self._placement is None and may_have_a_gpu()

    def for_job(
        self, track: "Track", pictures: float, converted: int = 0, opens_a_file: bool = False
    ) -> Self:
        """These options, with the placement that suits so many more of the track's pictures.

        `converted` of them go into a batch. Frames keep their options.
        """
        if not self.awaits_choice:
            return self
        chosen = load("hevcl.api.choosing").choose_for_track(self, track, pictures, converted, opens_a_file)
        if chosen is self.chosen:
            return self
        other = copy.copy(self)
        other.chosen, other._placement, other._by_output = chosen, None, {}
        return other

    def choose_for_good(self, sps: "Sps | None") -> None:
        """Choose the placement once, for a stream whose length is not known."""
        if self.awaits_choice and not self.chosen:
            self.chosen = load("hevcl.api.choosing").choose_for_endless(self, sps)

    def placement(self) -> Placement:
        """What the options come to on this machine. The first call starts OpenCL, if that is needed."""
        if self._placement is None or (self._placed_in.is_inherited and self.device == "auto"):
            self.choose_for_good(None)
            stages, chosen = self._stages if self.pixels else (), self.chosen if self._is_free else None
            placement = place(
                self.device,
                (chosen.offload if chosen else ()) if self._is_free else stages,
                self.transfer,
                self.output == "device",
                self._is_free,
                self.allocator,
                self._own_kernels,
            )
            if chosen:
                chosen.note(placement)
            self._placed_in, self._placement = Origin(), placement
        return self._placement

    def explanation(self) -> str:
        """Where the stages run, and why."""
        placement = self.placement()
        stages = "all stages" if placement.offload in ((), STAGES) else ", ".join(placement.offload)
        where = (
            f"{placement.device_name}, with {placement.transfer_name}" if placement.offload else "the host"
        )
        if self.chosen and self._is_free:
            return f"{stages} on {where}: {self.chosen.reason}"
        return f"{stages} on {where}: {'there is no GPU' if self._is_free else 'the options ask for it'}"

    def keywords(self) -> dict[str, Any]:
        """The keywords that make these options again."""
        given = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        return given if isinstance(self.offload, str) else given | {"offload": self._stages}

    def for_batch(self, to: str, is_joined: bool = False) -> "Options":
        """Frames stay where their last stage runs or their tiles are joined, or go to the batch's place."""
        check_choice("to", to, ("host", "device", "cuda"))
        if not self.pixels:
            raise UsageError("a batch needs samples, but pixels is False")
        if self.verify and to != "host":
            raise UsageError(f"verify reads the planes on the host, so it cannot go with to={to}")
        stays = to != "host" or (not (is_joined or self.verify) and STAGES[-1] in self.placement().offload)
        return self.for_planes("device" if stays else "host")

    def for_planes(self, output: str) -> "Options":
        """These options, with this output, and no side data."""
        if output == self.output and not self.side_data:
            return self
        if output not in self._by_output:
            changes: dict[str, Any] = {"output": output, "side_data": False, "residual": False}
            self._by_output.setdefault(output, self._changed(changes))
        return self._by_output[output]

    def for_alpha(self, layer: int) -> Self:
        changes: dict[str, Any] = {
            "layer": layer,
            "output": "device" if self.output == "device" else "host",
            "side_data": False,
            "residual": False,
        }
        return self._changed(changes)

    def _changed(self, changes: dict[str, Any]) -> Self:
        """They keep the placement that was chosen."""
        other = type(self)(**self.keywords() | changes)
        other.chosen, other._is_free = self.chosen, other._is_free and self._is_free
        return other

    def check_machine(self) -> None:
        """What names a device or a mode is refused at once. The defaults wait until a frame is asked for."""
        if (self.device, self.transfer) != ("auto", "auto") or self.output == "device" or self._own_kernels:
            self.placement()


@dataclass(kw_only=True)
class OpenOptions(Options):
    """The options of a file.

    Args:
        track: Which of a container's HEVC tracks, from 0.
        seek_mode: "exact" counts and finds frames by the stream's own headers. "approximate" trusts an
            MP4 or MOV file's table of samples, and reads only the part that is asked for.
    """

    track: int | None = None
    seek_mode: str = "exact"

    def __post_init__(self) -> None:
        check_choice("seek_mode", self.seek_mode, ("exact", "approximate"))
        super().__post_init__()


def takes(
    options: Callable[Keywords, Options],
) -> Callable[[Callable[Concatenate[First, ...], Result]], Callable[Concatenate[First, Keywords], Result]]:
    """Show a function of one argument and `**options` with their names, defaults and descriptions."""

    def decorate(function: Any) -> Any:
        own = inspect.signature(function)
        first, keywords = next(iter(own.parameters.values())), inspect.signature(options).parameters.values()
        function.__signature__ = own.replace(parameters=[first, *keywords])
        kinds = reversed(inspect.getmro(cast(type, options))[:-1])
        described = [inspect.cleandoc(kind.__doc__ or "").partition("Args:\n")[2] for kind in kinds]
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), *described])
        return function

    return decorate


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def offload_set(offload: str | Iterable[str]) -> tuple[str, ...]:
    """The stages in their order, from all, none, a comma-separated string or a collection of names."""
    if offload in ("all", "none"):
        return STAGES if offload == "all" else ()
    if offload == "auto":
        raise UsageError("offload auto is only for decoding; here, name all, none or some stages")
    if not isinstance(offload, Iterable):
        raise UsageError(f"offload must be all, none or names of stages, not {offload!r}")
    names = [name.strip() for name in offload.split(",")] if isinstance(offload, str) else list(offload)
    for name in names:
        if name not in STAGES:
            raise UsageError(
                f"unknown stage {name!r}; offload takes all, none, or some of {','.join(STAGES)}"
            )
    return tuple(stage for stage in STAGES if stage in names)


def thread_count(threads: int | None) -> int:
    if threads is None:
        return min(usable_cores() or 1, _MOST_DEFAULT_THREADS)
    if not hasattr(threads, "__index__") or not 1 <= threads <= MAX_THREADS:
        raise UsageError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
    return operator.index(threads)
