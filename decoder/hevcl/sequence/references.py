"""Picture order counts (8.3.1), reference picture sets (8.3.2) and reference lists (8.3.4)."""

from functools import lru_cache

from hevcl.entropy.inputs import References
from hevcl.errors import BitstreamError
from hevcl.plan.records import CONCEALMENT_SLOT
from hevcl.sequence.picture import Picture
from hevcl.syntax.slice_header import SliceHeader

SetSizes = tuple[int, int, int]  # StCurrBefore, StCurrAfter and LtCurr; slots follow this order


def picture_order_count(header: SliceHeader, previous_poc: int) -> int:
    """`previous_poc` is that of prevTid0Pic."""
    modulus = 1 << header.sps.log2_max_poc_lsb
    step = (header.slice_pic_order_cnt_lsb - previous_poc) % modulus
    return previous_poc + (step - modulus if step > modulus // 2 else step)


def apply_reference_set(picture: Picture, held: dict[int, Picture]) -> tuple[dict[int, Picture], SetSizes]:
    """Give the picture its slots. Returns what stays of `held`, the reference pictures by POC."""
    header, poc = picture.header, picture.poc
    kept: dict[int, Picture] = {}
    long_term: list[int] = []
    modulus = 1 << header.sps.log2_max_poc_lsb
    for lsb, used, cycle in header.long_term:
        if cycle is None:
            wanted = next((candidate for candidate in held if candidate % modulus == lsb), lsb)
        else:
            wanted = poc - poc % modulus - cycle * modulus + lsb
        if wanted in held:
            kept[wanted] = held[wanted]
            kept[wanted].is_long_term = True
        if used:
            long_term.append(wanted)

    pocs: list[int] = []
    ends = []
    for side in header.short_term:
        for delta, used in side:
            if other := held.get(poc + delta):
                kept[poc + delta] = other
            if used:
                pocs.append(poc + delta)
        ends.append(len(pocs))
    pocs += long_term
    if len(pocs) > CONCEALMENT_SLOT:
        raise BitstreamError(f"a picture refers to {len(pocs)} others, more than {CONCEALMENT_SLOT}")

    key = picture.layout.key
    picture.slots = [other if other and other.layout.key == key else None for other in map(kept.get, pocs)]
    picture.references = References(poc, pocs, ((1 << len(long_term)) - 1) << ends[1])
    return kept, (ends[0], ends[1] - ends[0], len(long_term))


@lru_cache(maxsize=1024)
def reference_lists(
    sizes: SetSizes, counts: tuple[int, int], entries: tuple[tuple[int, ...] | None, ...]
) -> bytes:
    """RefPicList0 and RefPicList1 as slots, padded to 16 each."""
    before, after = range(sizes[0]), range(sizes[0], sizes[0] + sizes[1])
    long_term = range(after.stop, sum(sizes))
    lists = b""
    for order, count, chosen in zip(
        ([*before, *after, *long_term], [*after, *before, *long_term]), counts, entries, strict=True
    ):
        lists += bytes(order[index % len(order)] for index in chosen or range(count)).ljust(16, b"\0")
    return lists
