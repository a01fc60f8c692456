"""palette_coding (7.3.8.13), and the palette and its predictor (8.4.4.2.7).

The samples are left to the transform stage; `plan/records.py` says what it is given.
"""

from hevcl.entropy import contexts as ctx
from hevcl.entropy.cabac import read_bin, read_bypass, read_exp_golomb, read_long_bypass, read_unary_bypass
from hevcl.entropy.intra_blocks import add_intra_block
from hevcl.entropy.residual import coefficient_address, new_transform_block
from hevcl.entropy.state import PARSER, PREDICTOR, ListsTooShort
from hevcl.entropy.transform_tree import chroma_qp_offset, delta_qp
from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import leading_zeros, record_at, store64
from hevcl.native.marks import entry_point, inlined, native
from hevcl.plan.planes import bit_depth, plane_count, subsampling
from hevcl.plan.records import IS_SCREEN_CODED, LOSSLESS_PALETTE, PALETTE, PCM, POSITION_BITS
from hevcl.syntax.palettes import MOST_PALETTE_ENTRIES

_ENTRIES = PREDICTOR + 1


@inlined
def _bit_length(value: int) -> int:
    return 64 - leading_zeros(value)


@native
def _truncated_binary(s: PARSER, most: int) -> int:
    """9.3.3.6."""
    bits = _bit_length(most + 1) - 1
    value, shorter = read_bypass(s, bits) if bits else 0, (2 << bits) - most - 1
    return value if value < shorter else 2 * value + read_bypass(s, 1) - shorter


@native
def _read_entries(s: PARSER, planes: int) -> int:
    """Into `s.palette`, and then to the front of the predictor. Returns CurrentPaletteSize."""
    known, most = s.contexts[PREDICTOR], s.coding.palette_size + 0
    count = place = left = 0  # entries that are not reused move up in the predictor
    while place < known and count < most:
        run = read_exp_golomb(s, 0)
        if run == 1:
            break
        skipped = max(run - 1, 0)
        if place + skipped >= known:
            raise BitstreamError("palette_predictor_run is out of range")
        for at in range(skipped):
            s.contexts[_ENTRIES + left + at] = s.contexts[_ENTRIES + place + at]
        s.palette[count] = s.contexts[_ENTRIES + place + skipped]
        count, place, left = count + 1, place + skipped + 1, left + skipped
    for at in range(known - place):
        s.contexts[_ENTRIES + left + at] = s.contexts[_ENTRIES + place + at]

    size = count + (read_exp_golomb(s, 0) if count < most else 0)
    if size > most:
        raise BitstreamError("num_signalled_palette_entries is out of range")
    for plane in range(planes):
        for at in range(count, size):
            s.palette[at] = (s.palette[at] if plane else 0) | read_bypass(
                s, bit_depth(s.coding.header, plane)
            ) << 16 * plane
    s.contexts[PREDICTOR] = min(size + known - count, s.coding.predictor_size)
    for at in range(s.contexts[PREDICTOR] - 1, -1, -1):
        s.contexts[_ENTRIES + at] = s.palette[at] if at < size else s.contexts[_ENTRIES + at - size]
    return size


@native
def _read_index_list(s: PARSER, largest: int) -> int:
    """Into `s.palette_idc`. Returns its length (9.3.3.14)."""
    rice = 3 + (largest + 1 >> 3)
    prefix = read_unary_bypass(s, 4)
    count = 1 + (prefix << rice) + (read_bypass(s, rice) if prefix < 4 else read_exp_golomb(s, rice + 1))
    if count > 1 << 2 * s.cu_log2:
        raise BitstreamError("num_palette_indices_minus1 is out of range")
    for at in range(count):
        s.palette_idc[at] = _truncated_binary(s, largest - (at > 0))
    return count


@native
def _run_minus1(s: PARSER, most: int, copies_above: int, idc: int) -> int:
    """palette_run_prefix (9.3.4.2.8) and palette_run_suffix."""
    prefix, longest = 0, _bit_length(most)
    while prefix < min(longest, 5):
        later = (prefix + 1 >> 1) + (5 if copies_above else 2)
        if not read_bin(
            s, ctx.PALETTE_RUN_PREFIX + (later if prefix or copies_above else min(idc + 1 >> 1, 2))
        ):
            break
        prefix += 1
    if prefix == 5:
        prefix += read_unary_bypass(s, longest - 5)
    if prefix < 2:
        return prefix
    offset = 1 << (prefix - 1)
    return offset + _truncated_binary(s, min(most - offset, offset - 1))


@inlined
def _traversed(position: int, log2_size: int) -> int:
    """6.5.6: the place in raster order. Every other row runs backwards."""
    return position ^ (position >> log2_size & 1) * ((1 << log2_size) - 1)


@native
def _read_runs(s: PARSER, count: int, ends_copying: int) -> None:
    """Into `s.palette_indices`, before any transposing."""
    log2_size, indices = s.cu_log2, s.palette_indices
    size, total = 1 << log2_size, 1 << 2 * log2_size
    position = taken = copies = 0
    while position < total:
        copied_before, copies, idc, index = copies, 0, 0, 0
        if position >= size and not copied_before:
            is_open = taken < count and position < total - 1
            copies = read_bin(s, ctx.COPY_ABOVE_FLAG) if is_open else int(taken == count)
        if not copies:
            if taken == count:
                raise BitstreamError("a palette has more runs than indices")
            index = idc = s.palette_idc[taken] + 0
            taken += 1
            if position:  # it cannot be the index that would have made the run before it longer
                same = (
                    _traversed(position, log2_size) - size
                    if copied_before
                    else _traversed(position - 1, log2_size)
                )
                index += idc >= indices[same]
        most = total - position - 1
        if taken < count or copies != ends_copying:
            most -= count - taken + ends_copying
            if most < 0:
                raise BitstreamError("a palette has more indices than samples")
            most = _run_minus1(s, most, copies, idc)
        for _ in range(most + 1):
            place = _traversed(position, log2_size)
            indices[place], position = indices[place - size] if copies else index, position + 1


@inlined
def _add_word(s: PARSER, word: int) -> None:
    """Always 64 bits: the next one overwrites what is not needed."""
    store64(coefficient_address(s), word)
    s.coefficients.count += 1


@native
def _add_indices(s: PARSER, is_transposed: int) -> None:
    size = 1 << s.cu_log2
    across, down = (size, 1) if is_transposed else (1, size)
    for y in range(size):
        for x in range(0, size, 4):
            word = 0
            for at in range(4):
                word |= s.palette_indices[y * down + (x + at) * across] + 0 << 8 * at
            _add_word(s, word)


@native
def _read_escapes(s: PARSER, plane: int, escape: int, is_transposed: int) -> None:
    """Into `s.escapes`, by their place in the plane's part of the unit."""
    log2_size, depth = s.cu_log2, bit_depth(s.coding.header, plane)
    shift_x, shift_y = subsampling(s.coding.header, plane)
    for position in range(1 << 2 * log2_size):
        place = _traversed(position, log2_size)
        x, y = place & (1 << log2_size) - 1, place >> log2_size
        x, y = (y, x) if is_transposed else (x, y)
        if s.palette_indices[place] == escape and not (x & shift_x or y & shift_y):
            value = read_long_bypass(s, depth) if s.bypass else read_exp_golomb(s, 3)
            if value >> depth + 1:
                raise BitstreamError("palette_escape_val is out of range")
            s.escapes[s.escape_count] = value << POSITION_BITS | y >> shift_y << 5 | x >> shift_x
            s.escape_count += 1


@native
def _add_blocks(s: PARSER, plane: int, size: int, luma_block: int) -> None:
    shift_x, shift_y = subsampling(s.coding.header, plane)
    log2_size = s.cu_log2 - shift_x
    for square in range(1 + shift_x - shift_y):
        x, y = s.cu_x >> shift_x, (s.cu_y >> shift_y) + (square << log2_size)
        add_intra_block(s, x, y, log2_size, plane, PCM, (0, 0, 0)).residual = s.residual_samples
        block = new_transform_block(s, x, y, log2_size, plane)
        block.kind, block.last_x = LOSSLESS_PALETTE if s.bypass else PALETTE, size
        block.luma_distance = s.transform_blocks.count - 1 - luma_block
        for at in range(size):  # a PPS may have given entries of another depth
            _add_word(s, s.palette[at] >> 16 * plane & (1 << bit_depth(s.coding.header, plane)) - 1)
        for at in range(s.escape_count):
            if s.escapes[at] >> 5 + log2_size & 31 >> log2_size == square:
                _add_word(s, s.escapes[at] - (square << 5 + log2_size))
                block.coefficient_count += 1


@entry_point()
def palette_coding(parser: int, _: int, __: int) -> int:
    s = record_at(parser, PARSER)
    planes, samples = plane_count(s.coding.header), 1 << 2 * s.cu_log2
    if s.coefficients.count + 4 * samples + 5 * MOST_PALETTE_ENTRIES > s.coefficients.capacity:
        raise ListsTooShort
    s.leaf_info |= IS_SCREEN_CODED
    s.has_screen_residuals, size = 1, _read_entries(s, planes)
    has_escapes = read_bypass(s, 1) if size else 1
    largest, count, ends_copying, is_transposed = size - 1 + has_escapes, 0, 0, 0
    if largest:
        count = _read_index_list(s, largest)
        ends_copying = read_bin(s, ctx.COPY_ABOVE_FLAG)
        is_transposed = read_bin(s, ctx.PALETTE_TRANSPOSE_FLAG)
    if has_escapes and not s.qp_delta_coded:
        delta_qp(s)
    if has_escapes and not (s.chroma_offset_coded or s.bypass):
        chroma_qp_offset(s)
    if largest:
        _read_runs(s, count, ends_copying)
    else:
        for place in range(samples):
            s.palette_indices[place] = 0
    _add_indices(s, is_transposed)
    luma_block = s.transform_blocks.count
    for plane in range(planes):
        s.escape_count = 0
        if has_escapes:
            _read_escapes(s, plane, size, is_transposed)
        _add_blocks(s, plane, size, luma_block)
    return 0
