"""Writes a sub-block's coefficients eight at a time, with vector instructions.

A loop over them would end at a count that the branch predictor cannot know.
"""

from typing import Any

from llvmlite import ir

from hevcl.native.marks import operation
from hevcl.plan.records import POSITION_BITS

_I32 = ir.IntType(32)
_LANES = ir.VectorType(_I32, 8)


def _constant(values: Any) -> ir.Constant:
    return ir.Constant(_LANES, [values] * 8 if isinstance(values, int) else list(values))


def _writer(word_bits: int) -> Any:
    words = ir.VectorType(ir.IntType(word_bits), 8)

    def emit(b: Any, target: Any, extras: Any, places: Any, bases: Any, signs: Any, corner: Any) -> None:
        def spread(value: Any) -> Any:
            first = b.insert_element(_constant(0), b.trunc(value, _I32), _I32(0))
            return b.shuffle_vector(first, first, _constant(0))

        def widen(vector: Any) -> Any:
            return vector if word_bits == 32 else b.sext(vector, words)

        place = b.lshr(spread(places), _constant(range(0, 32, 4)))
        x, y = b.and_(place, _constant(3)), b.and_(place, _constant(12))
        position = b.or_(b.or_(x, b.shl(y, _constant(3))), spread(corner))
        base = b.and_(b.lshr(spread(bases), _constant(range(0, 16, 2))), _constant(3))
        level = b.add(base, b.load(b.inttoptr(extras, _LANES.as_pointer()), align=4))
        negative = b.ashr(b.shl(spread(signs), _constant(range(8))), _constant(31))
        level = widen(b.sub(b.xor(level, negative), negative))
        packed = b.or_(b.shl(level, ir.Constant(words, [POSITION_BITS] * 8)), widen(position))
        b.store(packed, b.inttoptr(target, words.as_pointer()), align=4)

    return operation(6, emit)


# Arguments: the address to write to; that of eight int32 to add to the levels; each coefficient's
# 4 * y + x, in four bits from the bottom; its base level, in two; its sign, in one from bit 31 down;
# and the sub-block's position.
write_eight = _writer(32)
write_eight_wide = _writer(64)
