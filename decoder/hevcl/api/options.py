"""How a stream is to be decoded: the caller's options, checked."""

import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass

from hevcl.engine.board import MAX_THREADS
from hevcl.errors import UsageError
from hevcl.native.memory import Allocator
from hevcl.stages import STAGES

OUTPUTS = ("host", "device", "rgb")


@dataclass(frozen=True, kw_only=True)
class Options:
    device: str | int = "auto"
    offload: tuple[str, ...] = STAGES
    transfer: str = "auto"
    threads: int = 1
    output: str = "host"
    on_error: str = "conceal"
    allocator: Allocator | None = None
    verify: bool = False
    side_data: bool = False
    residual: bool = False
    pixels: bool = True


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def offload_set(offload: str | Iterable[str]) -> tuple[str, ...]:
    """The stages in their order, from all, none, a comma-separated string or a collection of names."""
    if offload in ("all", "none"):
        return STAGES if offload == "all" else ()
    if not isinstance(offload, Iterable):
        raise UsageError(f"offload must be all, none or names of stages, not {offload!r}")
    names = [name.strip() for name in offload.split(",")] if isinstance(offload, str) else list(offload)
    for name in names:
        if name not in STAGES:
            raise UsageError(
                f"unknown stage {name!r}; offload takes all, none, or some of {','.join(STAGES)}"
            )
    return tuple(stage for stage in STAGES if stage in names)


def usable_cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def thread_count(threads: int | None) -> int:
    if threads is None:
        return min(usable_cores() or 1, 32)  # one submitting thread cannot feed more
    if not hasattr(threads, "__index__") or not 1 <= threads <= MAX_THREADS:
        raise UsageError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
    return operator.index(threads)


def checked_options(
    *,
    device: str | int = "auto",
    offload: str | Iterable[str] = "all",
    transfer: str = "auto",
    threads: int | None = None,
    output: str = "host",
    on_error: str = "conceal",
    allocator: Allocator | None = None,
    verify: bool = False,
    side_data: bool = False,
    residual: bool = False,
    pixels: bool = True,
) -> Options:
    from hevcl.opencl.transfer import MODES

    check_choice("transfer", transfer, ("auto", *MODES))
    check_choice("output", output, OUTPUTS)
    check_choice("on_error", on_error, ("conceal", "stop"))
    if not pixels and (verify or output != "host"):
        raise UsageError(f"{'verify' if verify else f'output={output}'} needs samples, but pixels is False")
    if verify and output != "host":
        raise UsageError(f"verify reads the planes on the host, so it cannot go with output={output}")
    if allocator is not None and not callable(allocator):
        raise UsageError(f"allocator must be a function of the size in bytes, not {type(allocator).__name__}")
    return Options(
        device=device,
        offload=offload_set(offload),
        transfer=transfer,
        threads=thread_count(threads),
        output=output,
        on_error=on_error,
        allocator=allocator,
        verify=verify,
        side_data=side_data or residual,
        residual=residual,
        pixels=pixels,
    )
