"""Decode every stream of a manifest, and compare each with its md5 and frame count.

A manifest is a JSON list of objects with `path` (relative to the manifest), `md5` and `frames`.
With `layers`, a list of md5 sums, each layer is checked.
"""

import argparse
import itertools
import json
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import hevcl
from hevcl.engine import records, resources
from hevcl.opencl.runtime import runtime_for
from hevcl.opencl.selection import choose_device
from hevcl.opencl.transfer import MODES, unavailable
from hevcl.output.digest import Digest
from hevcl.stages.device.tuning import TUNINGS


def check(folder: Path, entry: dict[str, Any], **options: Any) -> str | None:
    """What is wrong with the stream's output, or None."""
    if problem := _check_layer(folder, entry, **options):
        return problem
    for layer, md5 in list(enumerate(entry.get("layers", ())))[1:]:
        if problem := _check_layer(folder, {"path": entry["path"], "md5": md5}, layer=layer, **options):
            return f"layer {layer}: {problem}"
    return None


def _check_layer(folder: Path, entry: dict[str, Any], **options: Any) -> str | None:
    digest, corrupt = Digest(), 0
    try:
        with hevcl.open(folder / entry["path"], **options) as video:
            if video.device == "host" and options["offload"] != "none":
                return "there is no OpenCL device to offload to"
            for frame in video:
                digest.add(frame.planes)
                corrupt += frame.corrupt
    except hevcl.Error as error:
        return str(error)
    if digest.frames != entry.get("frames", digest.frames):
        return f"{digest.frames} frames, not {entry['frames']}"
    if digest.hexdigest() != entry["md5"]:
        return f"md5 {digest.hexdigest()}, not {entry['md5']}"
    return f"{corrupt} exact frames are marked corrupt" if corrupt else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--match", default="", help="a regular expression that paths must contain")
    parser.add_argument("--offload", nargs="+", default=["all"])
    parser.add_argument("--transfer", nargs="+", default=["auto"], help="modes, or `every` one at hand")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--gpu-shape", action="store_true", help="give any device the tuning for any GPU")
    parser.add_argument("--threads", type=int, nargs="+", default=[None])
    parser.add_argument(
        "--always-split", action="store_true", help="parts and strips, even if no worker is idle"
    )
    parser.add_argument("--repeat", type=int, default=1, help="decode each stream this often")
    parser.add_argument("--jobs", type=int, default=1, help="streams decoded at once; the md5 takes one core")
    arguments = parser.parse_args()

    entries = [
        entry
        for entry in json.loads(arguments.manifest.read_text())
        if re.search(arguments.match, entry["path"])
    ]
    if not entries:
        parser.error("no stream matches")
    entries *= arguments.repeat
    if arguments.gpu_shape:
        TUNINGS["nvidia"] = TUNINGS["cpu"] = TUNINGS["gpu"]
    if arguments.transfer == ["every"]:
        runtime = runtime_for(choose_device(arguments.device) or parser.error("there is no OpenCL device"))
        arguments.transfer = [mode for mode in MODES if not unavailable(runtime, mode)]
    if arguments.always_split:
        resources.LEAST_SPLIT_BYTES = resources.LEAST_STRIP_BYTES = records.ALWAYS
    failed = False
    for offload, transfer, threads in itertools.product(
        arguments.offload, arguments.transfer, arguments.threads
    ):
        options = {
            "offload": offload,
            "transfer": transfer,
            "device": arguments.device,
            "threads": threads,
        }
        passed, total, start = Counter[str](), Counter[str](), time.perf_counter()
        with ThreadPoolExecutor(arguments.jobs) as pool:
            results = [pool.submit(check, arguments.manifest.parent, entry, **options) for entry in entries]
            for entry, result in zip(entries, results, strict=True):
                group = str(Path(entry["path"]).parent)
                total[group] += 1
                if problem := result.result():
                    print(f"FAILED {entry['path']}: {problem}", flush=True)
                else:
                    passed[group] += 1
        counts = ", ".join(f"{group} {passed[group]}/{count}" for group, count in total.items())
        print(
            f"offload {offload}, transfer {transfer}, threads {threads or 'all'}: {counts} "
            f"({time.perf_counter() - start:.0f} s)",
            flush=True,
        )
        failed |= passed.total() < total.total()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
