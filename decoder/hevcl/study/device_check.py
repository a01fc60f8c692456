"""Decodes streams on a device in each transfer mode and offload set, and compares the frames exactly."""

import contextlib
import itertools
import json
import warnings
from collections.abc import Callable, Sequence
from importlib import resources
from typing import NamedTuple

from hevcl.analysis.figures import offload_name
from hevcl.analysis.provenance import provenance
from hevcl.api.opening import open_reader
from hevcl.api.options import OpenOptions
from hevcl.errors import DecodeWarning, DeviceError, InputError
from hevcl.opencl import MODES
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
from hevcl.opencl.transfer import mode_finding, unavailable
from hevcl.output.digest import Digest
from hevcl.reports.exactness import Decode, Exactness
from hevcl.stages import STAGES

EVERY_SET = [
    offload_name(stages)
    for count in range(len(STAGES), 0, -1)
    for stages in itertools.combinations(STAGES, count)
]
# The host's stages are compiled for each format, so only two get those. Large pictures cross in strips.
SETS_OF_SAMPLES = {
    **dict.fromkeys(("slices.hevc", "tools.hevc", "main10.hevc"), EVERY_SET),
    **dict.fromkeys(("open-gop.hevc", "gray12.hevc", "422-10bit.hevc", "444.hevc"), ("all",)),
    "1080p.hevc": ("all", "transform,deblock"),
}


class _Stream(NamedTuple):
    path: str
    frames: int
    md5: str
    offload_sets: Sequence[str]


def check_device(
    device: str, sources: Sequence[str], frames: int, progress: Callable[[int, int], None]
) -> Exactness:
    """On the first `frames` of each source, or with none on the bundled samples."""
    chosen = choose_device(device)
    if chosen is None:
        raise DeviceError("there is no usable OpenCL device to check; see `hevcl devices`")
    runtime, decodes = runtime_for(chosen), list[Decode]()
    findings = {mode: mode_finding(runtime, mode) for mode in MODES}
    modes = [mode for mode in MODES if not unavailable(runtime, mode)]
    streams = [_decoded_on_the_host(source, frames) for source in sources] or _samples()
    cases = [(stream, offload, False) for stream in streams for offload in stream.offload_sets]
    cases += [(stream, "all", True) for stream in streams if not runtime.takes_cpu_shape]
    for number, mode in enumerate(modes):
        for done, (stream, offload, in_bundles) in enumerate(cases, number * len(cases)):
            progress(done, len(modes) * len(cases))
            try:
                options = OpenOptions(device=device, offload=offload, transfer=mode)
                if in_bundles:  # as if other videos were being decoded
                    options.settings = options.settings._replace(bundles_among=1)
                digest = _digest(stream.path, stream.frames, options)
            except DeviceError as error:
                decodes.append(Decode(stream.path, offload, mode, in_bundles, str(error)))
                break  # a device that is lost takes seconds over each
            fault = None if digest.hexdigest() == stream.md5 else "the frames are wrong"
            decodes.append(Decode(stream.path, offload, mode, in_bundles, fault))
    truth = "the host's frames" if sources else "the bundled samples' known md5 sums"
    return Exactness(runtime.name, findings, truth, tuple(decodes), provenance([runtime]))


def _samples() -> list[_Stream]:
    folder = resources.files("hevcl.samples")
    known = {entry["path"]: entry for entry in json.loads((folder / "manifest.json").read_bytes())}
    return [
        _Stream(str(folder / name), known[name]["frames"], known[name]["md5"], offload_sets)
        for name, offload_sets in SETS_OF_SAMPLES.items()
    ]


def _decoded_on_the_host(path: str, frames: int) -> _Stream:
    digest = _digest(path, frames, OpenOptions(offload="none"))
    if not digest.frames:
        raise InputError(f"{path}: has no picture that can be decoded")
    return _Stream(path, frames, digest.hexdigest(), EVERY_SET)


def _digest(path: str, frames: int, options: OpenOptions) -> Digest:
    """Damage is concealed alike everywhere, so it is compared like the rest."""
    digest, quiet = Digest(), warnings.catch_warnings(action="ignore", category=DecodeWarning)
    with quiet, contextlib.closing(open_reader(path, options)) as reader:
        for _, frame in zip(range(frames), reader.frames(), strict=False):
            digest.add(frame.planes)
    return digest
