"""A stream's pictures as they are parsed, with no samples, and what a profile needs to know of them."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from hevcl.container.source import Source
from hevcl.container.units import UnitBatch
from hevcl.engine.reconstruction import facts_of
from hevcl.engine.settings import Settings
from hevcl.engine.stream import Stream
from hevcl.native.process import usable_cores
from hevcl.native.records import Records
from hevcl.plan.layout import Layout
from hevcl.plan.records import INTRA_BLOCK, PREDICTION_BLOCK, TRANSFORM_BLOCK, Plan
from hevcl.sequence.headers import HeaderPass
from hevcl.sequence.sequencer import CodedPictures
from hevcl.sequence.state import CODED_PICTURE
from hevcl.stages.placement import Placement
from hevcl.syntax import nal
from hevcl.syntax.active_sets import layout_of
from hevcl.syntax.sps import Sps


class Parsed(NamedTuple):
    coded: CODED_PICTURE
    sps: Sps
    plans: list[Plan]  # one, or three for separate colour planes
    sources: list[int]  # the numbers of other pictures, by slot; negative where there is none
    is_damaged: bool

    @property
    def layout(self) -> Layout:
        return layout_of(self.sps)

    @property
    def mean_qp(self) -> float | None:
        """The mean of QpY, by area."""
        leaves = self.plans[0].section("leaves")
        areas = 1 << 2 * leaves["log2_size"].astype(np.int64)
        return float(np.average(leaves["info"] >> 8, weights=areas)) if len(leaves) else None


def facts(plan: Plan) -> int:
    """Which steps it has work for."""
    return int(facts_of.function(plan.header))  # type: ignore[attr-defined]


def count_units(source: Source, pictures: int | None) -> int | None:
    """How many NAL units the first pictures take. None stands for all."""
    if pictures is not None:
        for count, unit in enumerate(source.units()):
            kind, head = unit.data[0] >> 1, int.from_bytes(unit.data[:3].ljust(3, b"\0"))
            is_first_slice_of_base_layer = nal.is_slice(kind) and head & 0x01F880 == 0x80
            if (pictures := pictures - is_first_slice_of_base_layer) < 0:
                return count
    return None


def first_units(source: Source, count: int | None) -> Iterator[UnitBatch]:
    for batch in source.batches():
        if count is not None and (count := count - len(batch)) <= 0:
            yield batch.first(len(batch) + count)
            return
        yield batch


def parsed_pictures(
    source: Source,
    units: int | None = None,
    *,
    sorts_intra: bool = False,
    max_pixels: int | None = None,
    pick: Callable[[Records], Records | None] = lambda table: table,
) -> Generator[Parsed, None, None]:
    """A stream's pictures as they are parsed, in decoding order. Damage is concealed without a word.

    `pick` gives those of some coded pictures that are to be parsed, or None to end.
    """
    settings = Settings(
        usable_cores() or 1, pixels=False, is_detailed=True, notes_reaches=True, sorts_intra=sorts_intra
    )
    batches = first_units(source, units)
    headers = HeaderPass(
        batches, source.name, metadata=source.metadata, max_pixels=max_pixels, layer=source.layer
    )
    stream: Stream | None = None
    with contextlib.ExitStack() as stack:
        for run in _runs(headers, pick):
            if stream is None or stream.layout.key != layout_of(run.sps).key:
                while stream and stream.is_busy:
                    yield from _collect(stream)
                stack.close()
                stream = stack.enter_context(contextlib.closing(Stream(settings, Placement(), run.sps)))
            while len((run := run.with_table(run.table[stream.submit(run) :])).table):
                yield from _collect(stream)
        while stream and stream.is_busy:
            yield from _collect(stream)
    if headers.failure:
        raise headers.failure


def _runs(headers: HeaderPass, pick: Callable[[Records], Records | None]) -> Iterator[CodedPictures]:
    while not headers.has_ended:
        for run in headers.read()[0]:
            if (table := pick(run.table)) is None:
                return
            if len(table):
                yield run.with_table(table)


def _collect(stream: Stream) -> Iterator[Parsed]:
    for picture in stream.collect():
        detail = picture.detail
        plans = [Plan(plan.data.copy()) for plan in detail.plans]
        yield Parsed(detail.coded, picture.sps, plans, detail.sources, picture.damage is not None)


def least_traffic(layout: Layout, header: Any) -> dict[str, int]:
    """The bytes that each stage reads and writes if it touches every record and sample of its own once."""
    planes = layout.planes[: 3 if header.chroma_format else 1]
    picture_bytes = sum(plane.width * plane.height for plane in planes) * layout.sample_type.itemsize
    area = header.width * header.height
    residual_bytes = header.residual_samples * layout.format.residual_type.itemsize
    coefficient_bytes = header.coefficients_count * (8 if header.extended_precision else 4)
    return {
        "transform": header.transform_blocks_count * TRANSFORM_BLOCK.itemsize
        + coefficient_bytes
        + residual_bytes,
        "inter": header.prediction_blocks_count * PREDICTION_BLOCK.itemsize
        + picture_bytes * (2 * header.inter_area + header.bi_area) // area,
        "intra": header.intra_blocks_count * INTRA_BLOCK.itemsize
        + picture_bytes * (area - header.inter_area) // area,
        "deblock": 2 * picture_bytes * header.has_deblocking,
        "sao": 2 * picture_bytes * header.has_sao,
    }
