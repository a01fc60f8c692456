"""Write the streams that `hevcl calibrate` decodes, and the counts that are typical of their pictures.

Each joins scenes that differ in what they cost, so that the price of one count can be told from another's.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hevcl.model.jobs import TYPICAL_COUNTS
from hevcl.study.workloads import sampled_workload
from tools.generators.synthetic import Picture, encode, landscape, scene, with_grain, with_shapes, with_swirl

FOLDER = Path(__file__).resolve().parents[2] / "streams" / "calibration"
_STRUCTURE = {"scenecut": 0, "bframes": 3, "b-adapt": 0, "hash": 0, "wpp": 0}
_LARGE, _SMALL = (1920, 1080), (480, 272)


def _still(size: tuple[int, int], frames: int, seed: int) -> Iterator[Picture]:
    return with_shapes([next(landscape(*size, 1, seed=seed))] * frames, seed=seed)


def _moving(size: tuple[int, int], frames: int, seed: int) -> Iterator[Picture]:
    return with_swirl(scene(*size, frames, seed=seed, noise=6), seed=seed)


def _large(pix_fmt: str, seed: int) -> bytes:
    scenes = [
        (_still(_LARGE, 5, seed), {"qp": 36}),
        (_moving(_LARGE, 9, seed + 1), {"qp": 27, "rect": 1}),
        (with_grain(_moving(_LARGE, 3, seed + 2), 0.035, seed=seed), {"qp": 27, "ctu": 32, "sao": 0}),
    ]
    return b"".join(encode(each, pix_fmt=pix_fmt, params=_STRUCTURE | own) for each, own in scenes)


def _small(pix_fmt: str, seed: int) -> bytes:
    scenes = [
        (_still(_SMALL, 5, seed), {"qp": 32}),
        (
            _still(_SMALL, 9, seed + 4),
            {"qp": 36, "ctu": 16, "bframes": 0},
        ),  # many blocks that are only copied
        (_moving(_SMALL, 9, seed + 1), {"qp": 20, "rect": 1, "amp": 1, "tu-inter-depth": 3}),
        (with_grain(_moving(_SMALL, 5, seed + 2), 0.06, seed=seed), {"qp": 22, "b-intra": 1}),
        (with_grain(_moving(_SMALL, 2, seed + 3), 0.03, seed=seed), {"qp": 17, "keyint": 1}),
    ]
    return b"".join(encode(each, pix_fmt=pix_fmt, params=_STRUCTURE | own) for each, own in scenes)


def _chain() -> bytes:
    """So light that its time is that of handing each picture on to the next."""
    return encode(_still((320, 192), 96, 19), params=_STRUCTURE | {"qp": 38, "bframes": 0, "ref": 1})


def _typical_counts() -> dict[str, dict[str, list[float]]]:
    """The laws of `hevcl.model.jobs`, fitted to these streams' pictures."""
    workloads = [sampled_workload(path).columns() for path in sorted(FOLDER.glob("*bit.hevc"))]
    counts = {name: np.concatenate([each[name] for each in workloads]) for name in workloads[0]}
    counts["generations"] *= np.sqrt(counts["samples"])
    density, is_intra = np.log(counts["coded_bytes"] / counts["samples"]), counts["inter_blocks"] == 0

    def law(name: str, chosen: np.ndarray) -> list[float]:
        each = counts[name] / counts["samples"]
        if not (some := chosen & (each > 0)).any():
            return [0, 0]
        power, log_factor = np.polyfit(density[some], np.log(each[some]), 1)
        return [float(f"{np.exp(log_factor) * some.sum() / chosen.sum():.4g}"), round(power, 3) + 0]

    derived = "pictures", "distant_samples", "residual_bytes", "frame_bytes", "frame_octaves"
    names = [name for name in counts if name not in derived]
    kinds = {"intra": is_intra, "inter": ~is_intra}
    return {kind: {name: law(name, chosen) for name in names} for kind, chosen in kinds.items()}


def main() -> None:
    (FOLDER / "chain.hevc").write_bytes(_chain())
    for seed, (depth, pix_fmt) in enumerate({8: "yuv420p", 10: "yuv420p10le"}.items()):
        for name, make in {"large": _large, "small": _small}.items():
            path = FOLDER / f"{name}-{depth}bit.hevc"
            print(f"{path.name:20}{path.write_bytes(make(pix_fmt, 20 + 10 * seed)):9,} bytes")
    TYPICAL_COUNTS.write_text(json.dumps(_typical_counts()) + "\n")


if __name__ == "__main__":
    main()
