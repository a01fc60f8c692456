"""The reference's decode of real pictures, with all that lies between its stages."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hevcl.container.source import Source
from hevcl.errors import FrameIndexError
from hevcl.native.memory import Bytes
from hevcl.plan.layout import Samples
from hevcl.plan.records import HEADER, SECTIONS, Plan
from hevcl.sequence.index import Index
from hevcl.stages import order
from hevcl.stages.by_hand import run_reference
from hevcl.study.plans import Parsed, facts, parsed_pictures

VECTORS_VERSION = 1


class Stagewise(NamedTuple):
    """The inputs and outputs of every stage of one plan.

    Pictures are whole buffers, each as the stage that it is named for leaves it.
    """

    parsed: Parsed
    plan: Plan
    planes: range  # those that the plan is for
    references: dict[int, Bytes]  # by slot
    edges: np.ndarray
    motion: np.ndarray
    residuals: Bytes
    blank: Bytes
    inter: Bytes
    with_residuals: Bytes
    intra: Bytes
    deblock: Bytes
    sao: Bytes

    def views(self, picture: Bytes) -> list[Samples]:
        return self.parsed.layout.views(picture)[self.planes.start : self.planes.stop]


def stagewise(pictures: Iterable[Parsed]) -> Iterator[Stagewise]:
    """Take these pictures through the reference, a stage at a time.

    They must hold all that they are predicted from.
    """
    frames: dict[int, Bytes] = {}
    for parsed in pictures:
        layout, coded = parsed.layout, parsed.coded
        picture = np.zeros(layout.nbytes, np.uint8)
        layout.fill_with_grey(picture)
        sources = [frames.get(source, picture) for source in parsed.sources]
        for index, plan in enumerate(parsed.plans):
            planes = range(index, index + 1) if layout.separate_planes else range(len(layout.planes))
            yield (decoded := _decode(parsed, plan, planes, sources, picture))
            picture = decoded.sao
        frames = {number: frames[number] for number in coded.kept[: coded.kept_count] if number in frames}
        frames[coded.number] = picture


def residual_operations(plan: Plan) -> list[int]:
    """All that write among the residuals."""
    later = {order.SCREEN_RESIDUALS: order.HAS_SCREEN_RESIDUALS, order.KEEP_HALVES: order.HAS_HALVES}
    return [order.TRANSFORM, *(operation for operation, is_for in later.items() if facts(plan) & is_for)]


def _decode(parsed: Parsed, plan: Plan, planes: range, sources: list[Bytes], blank: Bytes) -> Stagewise:
    layout, work = parsed.layout, facts(plan)
    edges, motion = np.zeros(layout.map_entries, "i2"), np.zeros(layout.map_entries, "i4")
    residuals = np.zeros(layout.residual_bytes, np.uint8)
    shared: dict[str, Any] = {"edges": edges, "motion": motion, "residuals": residuals}
    run_reference(order.DRAW_MAPS, layout, plan, **shared)
    for operation in residual_operations(plan):
        run_reference(operation, layout, plan, sources, **shared)
    pictures = [blank]
    for operation, is_for in (
        (order.INTER, order.HAS_INTER),
        (order.ADD_RESIDUALS, order.HAS_INTER_RESIDUALS),
        (order.INTRA, order.HAS_INTRA),
        (order.DEBLOCK, order.HAS_DEBLOCKING),
        (order.SAO, order.HAS_SAO),
    ):
        pictures.append(pictures[-1].copy())
        if work & is_for:
            target = pictures[-2 if operation == order.SAO else -1]
            run_reference(operation, layout, plan, sources, target=target, frame=pictures[-1], **shared)
    used = {slot: source for slot, source in enumerate(sources) if plan.header.used_slots >> slot & 1}
    return Stagewise(parsed, plan, planes, used, edges, motion, residuals, *pictures)


def stage_vectors(source: Source, index: Index, frame: int, max_pixels: int | None) -> dict[str, Any]:
    """One frame's inputs and outputs of every stage, under the keys that docs/kernels.md lists."""
    if not index.has(frame):
        raise FrameIndexError(f"{source.name}: has no frame {frame}; it has {len(index)}")
    number, needs = int(index.numbers(frame)), []
    for parsed in parsed_pictures(source, max_pixels=max_pixels):
        needs.append(parsed.sources)
        if parsed.coded.number == number:
            break
    wanted = {number}
    for earlier in reversed(range(number + 1)):
        wanted.update(needs[earlier] if earlier in wanted else ())
    pictures = zip(range(number + 1), parsed_pictures(source, max_pixels=max_pixels), strict=False)
    arrays = {
        "version": VECTORS_VERSION,
        "frame": frame,
        "poc": parsed.coded.poc,
        "corrupt": parsed.is_damaged,
    }
    for each in stagewise(picture for place, picture in pictures if place in wanted):
        if each.parsed.coded.number == number:
            prefix = f"plane{each.planes.start}/" if len(each.parsed.plans) > 1 else ""
            arrays |= {prefix + key: value for key, value in _vectors(each).items()}
    return arrays


def _vectors(each: Stagewise) -> dict[str, Any]:
    plan, layout = each.plan, each.parsed.layout
    arrays: dict[str, Any] = {"plan/bytes": plan.data, "plan/header": np.frombuffer(plan.data, HEADER, 1)[0]}
    arrays |= {
        f"plan/{name}": plan.section(name) for name in list(SECTIONS)[: list(SECTIONS).index("generations")]
    }
    arrays |= {"maps/edges": layout.map_view(each.edges), "maps/motion": layout.map_view(each.motion)}
    arrays["transform"] = each.residuals.view(layout.format.residual_type)[
        : max(plan.header.residual_samples, plan.header.halves_end)
    ]
    pictures = {f"reference{slot}": picture for slot, picture in each.references.items()}
    pictures |= {name: getattr(each, name) for name in ("inter", "with_residuals", "intra", "deblock", "sao")}
    for name, picture in pictures.items():
        arrays |= {
            f"{name}/{key}": view for key, view in zip(("y", "cb", "cr"), each.views(picture), strict=False)
        }
    return arrays
