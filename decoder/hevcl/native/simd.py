"""Operations across lanes. Each has a portable form; two have one for AVX2 too, which LLVM would not find."""

from collections.abc import Sequence

from hevcl.native.intrinsics import call_symbol
from hevcl.native.values import Operand, Value, joined, kind, pieces, shuffled

_AVX2_BITS = 256


def has_avx2(value: Value) -> bool:
    return bool(value.builder.has_avx2)


def _on_avx2(narrow: str, wide: str, result_bits: int, a: Value, b: Value) -> Value:
    """The instruction's names for 128 and for 256 bits."""
    size = a.bits * a.lanes
    if size > _AVX2_BITS:
        halves = zip(pieces(a, a.lanes // 2), pieces(b, a.lanes // 2), strict=True)
        return joined([_on_avx2(narrow, wide, result_bits, *half) for half in halves])
    if size < _AVX2_BITS // 2:
        return _on_avx2(narrow, wide, result_bits, joined([a, a]), joined([b, b]))[: size // result_bits]
    name = f"llvm.x86.{wide if size == _AVX2_BITS else narrow}"
    return a.made(call_symbol(a.builder, name, kind(result_bits, size // result_bits), a.ir, b.ir))


def multiply_pairs(a: Value, b: Value, *, is_unsigned: bool = False) -> Value:
    """a[0] * b[0] + a[1] * b[1] and so on, in lanes of twice the bits, which must hold it. `b` is signed."""
    if has_avx2(a):
        if a.bits == 8 and is_unsigned:
            return _on_avx2("ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", 16, a, b)
        if a.bits == 16 and not is_unsigned:
            return _on_avx2("sse2.pmadd.wd", "avx2.pmadd.wd", 32, a, b)
    products = a.to(2 * a.bits, is_unsigned=is_unsigned) * b.to(2 * b.bits)
    return products[::2] + products[1::2]


def multiply_rounded(a: Value, fraction: Operand) -> Value:
    """(a * fraction + 2**14) >> 15, with no overflow on the way."""
    b = a.like(fraction)
    if has_avx2(a) and a.bits == 16:
        return _on_avx2("ssse3.pmul.hr.sw.128", "avx2.pmul.hr.sw", 16, a, b)
    return ((a.to(2 * a.bits) * b.to(2 * a.bits) + (1 << 14)) >> 15).to(a.bits)


def interleaved(a: Value, b: Value) -> Value:
    return shuffled(a, b, [lane + side for lane in range(a.lanes) for side in (0, a.lanes)])


# A vector is *split* if its even lanes come first, and then its odd ones. Widening into that order, and
# narrowing out of it, moves nothing further than to the next lane, which is cheap on every processor.


def split(unsigned: Value) -> Value:
    """The even lanes and then the odd ones, each with twice the bits."""
    wide = unsigned.view(2 * unsigned.bits)
    return joined([wide & ((1 << unsigned.bits) - 1), wide.unsigned_shift(unsigned.bits)])


def split_pairs(a: Value, b: Value) -> Value:
    """The operands for `multiply_pairs`, which then gives a split vector."""
    return shuffled(
        a, b, [lane + side for odd in (0, 1) for lane in range(odd, a.lanes, 2) for side in (0, a.lanes)]
    )


def woven(vector: Value) -> Value:
    """A split vector back in order, cut to half the bits."""
    even, odd = (half.view(vector.bits // 2) for half in pieces(vector, vector.lanes // 2))
    return shuffled(even, odd, [lane + side for lane in range(0, even.lanes, 2) for side in (0, even.lanes)])


def transposed(rows: Sequence[Value]) -> list[Value]:
    """Eight vectors, which hold squares of 8×8 side by side, with each square transposed."""
    lanes, rows = rows[0].lanes, list(rows)
    for run in (1, 2, 4):
        picks = [
            [
                square + half + start + lane + side
                for square in range(0, lanes, 8)
                for start in range(0, 4, run)
                for side in (0, lanes)
                for lane in range(run)
            ]
            for half in (0, 4)
        ]
        rows = [
            shuffled(rows[group + index], rows[group + index + run], pick)
            for group in range(0, 8, 2 * run)
            for index in range(run)
            for pick in picks
        ]
    return rows
