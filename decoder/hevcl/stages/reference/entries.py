"""Each operation of the reference as an entry point, `entry(operands, scratch)`, for a whole picture."""

from typing import Any

import numpy as np

from hevcl.native.intrinsics import numpy_at, record_at, size_of
from hevcl.native.marks import specialised_entry
from hevcl.native.records import BYTE, INT16, INT32, INT64
from hevcl.plan.layout import SampleFormat
from hevcl.plan.records import (
    COPIED,
    COPY,
    CTB,
    HEADER,
    INTRA_BLOCK,
    LEAF,
    PREDICTION_BLOCK,
    SLICE,
    TRANSFORM_BLOCK,
    WEIGHTS,
)
from hevcl.stages import order
from hevcl.stages.order import OPERANDS
from hevcl.stages.reference import copies, deblock, inter, intra, maps, sao, screen_residuals, transform


def _draw_maps() -> Any:
    def run(operands: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        leaves = numpy_at(o.plan + h.leaves_offset, h.leaves_count, LEAF)
        blocks = numpy_at(o.plan + h.prediction_blocks_offset, h.prediction_blocks_count, PREDICTION_BLOCK)
        edges, motion = numpy_at(o.edges, o.map_entries, INT16), numpy_at(o.motion, o.map_entries, INT32)
        maps.draw_maps(h, leaves, blocks, edges, motion)
        return 0

    return run


def _transform(residual: np.dtype[Any], coefficient: np.dtype[Any]) -> Any:
    def run(operands: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        blocks = numpy_at(o.plan + h.transform_blocks_offset, h.transform_blocks_count, TRANSFORM_BLOCK)
        coefficients = numpy_at(o.plan + h.coefficients_offset, h.coefficients_count, coefficient)
        factors = numpy_at(o.plan + h.scaling_factors_offset, h.scaling_factors_count, BYTE)
        residuals = numpy_at(o.residuals, o.residual_bytes // size_of(residual), residual)
        room = numpy_at(scratch, transform.SCRATCH_SHAPE, INT64)
        transform.transform(h, blocks, coefficients, factors, residuals, room)
        return 0

    return run


def _inter(sample: np.dtype[Any]) -> Any:
    def run(operands: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        count = o.picture_bytes // size_of(sample)
        blocks = numpy_at(o.plan + h.prediction_blocks_offset, h.prediction_blocks_count, PREDICTION_BLOCK)
        slices = numpy_at(o.plan + h.slices_offset, h.slices_count, SLICE)
        weights = numpy_at(o.plan + h.weights_offset, h.weights_count, WEIGHTS)
        for block in blocks:
            if block.flags & COPIED:
                continue
            one = o.references[block.slot[0]] if block.slot[0] >= 0 else 0
            other = o.references[block.slot[1]] if block.slot[1] >= 0 else 0
            references = (
                numpy_at(one, count if one else 0, sample),
                numpy_at(other, count if other else 0, sample),
            )
            target, room = numpy_at(o.target, count, sample), numpy_at(scratch, inter.SCRATCH_SHAPE, INT32)
            inter.inter(h, block, slices, weights, references, target, room)
        return 0

    return run


def _add_residuals(sample: np.dtype[Any], residual: np.dtype[Any]) -> Any:
    def run(operands: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        blocks = numpy_at(o.plan + h.transform_blocks_offset, h.transform_blocks_count, TRANSFORM_BLOCK)
        residuals = numpy_at(o.residuals, o.residual_bytes // size_of(residual), residual)
        target = numpy_at(o.target, o.picture_bytes // size_of(sample), sample)
        transform.add_inter_residuals(h, blocks, residuals, target)
        return 0

    return run


def _intra(sample: np.dtype[Any], residual: np.dtype[Any]) -> Any:
    def run(operands: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        blocks = numpy_at(o.plan + h.intra_blocks_offset, h.intra_blocks_count, INTRA_BLOCK)
        residuals = numpy_at(o.residuals, o.residual_bytes // size_of(residual), residual)
        target, room = (
            numpy_at(o.target, o.picture_bytes // size_of(sample), sample),
            numpy_at(scratch, intra.SCRATCH_SHAPE, INT64),
        )
        intra.intra(h, blocks, residuals, numpy_at(o.edges, o.map_entries, INT16), target, room)
        return 0

    return run


def _screen_residuals(residual: np.dtype[Any], coefficient: np.dtype[Any]) -> Any:
    def run(operands: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        blocks = numpy_at(o.plan + h.transform_blocks_offset, h.transform_blocks_count, TRANSFORM_BLOCK)
        words = numpy_at(o.plan + h.coefficients_offset, h.coefficients_count, coefficient)
        screen_residuals.screen_residuals(
            h, blocks, words, numpy_at(o.residuals, o.residual_bytes // size_of(residual), residual)
        )
        return 0

    return run


def _keep_halves(sample: np.dtype[Any], residual: np.dtype[Any]) -> Any:
    def run(operands: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        copies.keep_halves(sample, residual, o, h, 0, h.prediction_blocks_count + 0, scratch)
        return 0

    return run


def _intra_and_copies(sample: np.dtype[Any], residual: np.dtype[Any]) -> Any:
    def run(operands: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        blocks = numpy_at(o.plan + h.intra_blocks_offset, h.intra_blocks_count, INTRA_BLOCK)
        predicted = numpy_at(o.plan + h.prediction_blocks_offset, h.prediction_blocks_count, PREDICTION_BLOCK)
        slices = numpy_at(o.plan + h.slices_offset, h.slices_count, SLICE)
        weights = numpy_at(o.plan + h.weights_offset, h.weights_count, WEIGHTS)
        residuals = numpy_at(o.residuals, o.residual_bytes // size_of(residual), residual)
        target, edges = (
            numpy_at(o.target, o.picture_bytes // size_of(sample), sample),
            numpy_at(o.edges, o.map_entries, INT16),
        )
        for index in range(len(blocks)):
            if blocks[index].mode == COPY:
                unit, room = (
                    copies.unit_of(predicted, blocks[index]),
                    numpy_at(scratch, inter.SCRATCH_SHAPE, INT32),
                )
                copies.copy(
                    h, blocks[index], predicted[unit[0] : unit[1]], slices, weights, residuals, target, room
                )
            else:
                intra.intra(
                    h,
                    blocks[index : index + 1],
                    residuals,
                    edges,
                    target,
                    numpy_at(scratch, intra.SCRATCH_SHAPE, INT64),
                )
        return 0

    return run


def _deblock(sample: np.dtype[Any]) -> Any:
    def run(operands: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        slices, ctbs = (
            numpy_at(o.plan + h.slices_offset, h.slices_count, SLICE),
            numpy_at(o.plan + h.ctbs_offset, h.ctbs_count, CTB),
        )
        blocks = numpy_at(o.plan + h.prediction_blocks_offset, h.prediction_blocks_count, PREDICTION_BLOCK)
        edges, motion = numpy_at(o.edges, o.map_entries, INT16), numpy_at(o.motion, o.map_entries, INT32)
        target = numpy_at(o.target, o.picture_bytes // size_of(sample), sample)
        for vertical in (True, False):
            deblock.deblock(h, slices, ctbs, blocks, edges, motion, target, vertical)
        return 0

    return run


def _sao(sample: np.dtype[Any]) -> Any:
    def run(operands: int, scratch: int) -> int:
        o = record_at(operands, OPERANDS)
        h = record_at(o.plan, HEADER)
        ctbs, count = numpy_at(o.plan + h.ctbs_offset, h.ctbs_count, CTB), o.picture_bytes // size_of(sample)
        source, frame = numpy_at(o.target, count, sample), numpy_at(o.frame, count, sample)
        sao.sao(h, ctbs, numpy_at(o.edges, o.map_entries, INT16), source, frame)
        return 0

    return run


def entry_for(operation: int, sample_format: SampleFormat) -> Any:
    sample, residual = sample_format.sample_type, sample_format.residual_type
    coefficient = INT64 if sample_format.extended_precision else INT32
    make, *dtypes = {
        order.DRAW_MAPS: (_draw_maps,),
        order.TRANSFORM: (_transform, residual, coefficient),
        order.SCREEN_RESIDUALS: (_screen_residuals, residual, coefficient),
        order.KEEP_HALVES: (_keep_halves, sample, residual),
        order.INTER: (_inter, sample),
        order.ADD_RESIDUALS: (_add_residuals, sample, residual),
        order.INTRA: (_intra_and_copies if sample_format.screen_content else _intra, sample, residual),
        order.DEBLOCK: (_deblock, sample),
        order.SAO: (_sao, sample),
    }[operation]
    return specialised_entry(make, *dtypes)
