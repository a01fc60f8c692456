"""residual_coding (7.3.8.11): one transform block's coefficients. Most bins are spent here."""

from hevcl.entropy import contexts as ctx
from hevcl.entropy.cabac import (
    PEEK_BITS,
    Engine,
    aligned,
    bypass,
    decision,
    load,
    peek_bypass,
    read_bin,
    read_long_bypass,
    read_unary_bypass,
    save,
    skip_bypass,
)
from hevcl.entropy.coefficients import write_eight, write_eight_wide
from hevcl.entropy.scans import (
    DIAGONAL,
    HORIZONTAL,
    PLACES,
    SCAN,
    SCAN_INDEX,
    SIG_CONTEXTS,
    SMALLEST_BLOCK,
    VERTICAL,
)
from hevcl.entropy.state import STAT_COEFF, ListsTooShort, append
from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import (
    address_of,
    choose,
    clear_bytes,
    count_ones,
    leading_zeros,
    shift_right,
    trailing_zeros,
)
from hevcl.native.jit import inlined, native
from hevcl.native.records import Record
from hevcl.plan.records import (
    BYPASS,
    DCT,
    DST,
    OF_INTRA,
    RDPCM_ACROSS,
    RDPCM_DOWN,
    ROTATED,
    SCALED,
    SKIP,
    TRANSFORM_BLOCK,
)

_EACH_LEVEL = 0x55555555  # a 1 in each two bits


@inlined
def new_transform_block(s: Record, x: int, y: int, log2_size: int, plane: int) -> Record:
    """Append an empty block, and make sure that there is room for its coefficients and a vector more."""
    samples = 1 << (2 * log2_size)
    if s.coefficients.count + samples + 16 > s.coefficients.capacity:
        raise ListsTooShort
    block = append(s.transform_blocks, TRANSFORM_BLOCK)
    block.x, block.y, block.log2_size, block.plane = x, y, log2_size, plane
    block.first_coefficient = s.coefficients.count
    block.residual = s.residual_samples
    block.kind, block.flags, block.qp = BYPASS, OF_INTRA * s.intra, s.plane_qp[plane]
    block.coefficient_count = block.last_x = block.last_y = block.res_scale = block.luma_distance = 0
    s.residual_samples += samples
    return block


@inlined
def coefficient_address(s: Record) -> int:
    return s.coefficients.address + s.coefficients.count * s.coefficient_bytes


@inlined
def _transform_kind(s: Record, log2_size: int, chroma: int, intra_mode: int) -> tuple[int, int]:
    """The syntax before the last position, as the block's kind and flags."""
    coding = s.coding
    kind, flags = DCT, OF_INTRA * s.intra
    if s.bypass:
        kind = BYPASS
    elif log2_size <= coding.max_skip_log2 and read_bin(s, ctx.TRANSFORM_SKIP_FLAG + chroma):
        kind = SKIP
    elif s.intra & (log2_size == 2) & (chroma ^ 1):
        kind = DST
    if coding.scaling_factors and not (kind == SKIP and log2_size > 2):
        flags |= SCALED
    if kind >= SKIP:
        if s.intra:
            if coding.skip_rotation and log2_size == 2:
                flags |= ROTATED
            if coding.implicit_rdpcm and (intra_mode == 10 or intra_mode == 26):
                flags |= RDPCM_ACROSS if intra_mode == 10 else RDPCM_DOWN
        elif coding.explicit_rdpcm and read_bin(s, ctx.EXPLICIT_RDPCM_FLAG + chroma):
            flags |= RDPCM_DOWN if read_bin(s, ctx.EXPLICIT_RDPCM_DIR_FLAG + chroma) else RDPCM_ACROSS
    return kind, flags


@inlined
def _scan_order(s: Record, log2_size: int, chroma: int, intra_mode: int) -> int:
    """scanIdx (7.4.9.11)."""
    largest = 3 if (chroma == 0) | (s.coding.header.chroma_format == 3) else 2
    by_mode = VERTICAL * ((0x7FC0 >> intra_mode) & 1) + HORIZONTAL * ((0x7FC00000 >> intra_mode) & 1)
    return choose(s.intra & (log2_size <= largest), by_mode, DIAGONAL)


@inlined
def _last_prefix(s: Record, engine: Engine, first: int, log2_size: int, chroma: int) -> tuple[int, Engine]:
    """9.3.4.2.3."""
    first += 15 if chroma else 3 * (log2_size - 2) + ((log2_size - 1) >> 2)
    shift = log2_size - 2 if chroma else (log2_size + 1) >> 2
    for prefix in range(2 * log2_size - 1):
        more, engine = decision(s, engine, first + (prefix >> shift))
        if not more:
            return prefix, engine
    return 2 * log2_size - 1, engine


@inlined
def _last_position(s: Record, engine: Engine, prefix: int) -> tuple[int, Engine]:
    if prefix < 4:
        return prefix, engine
    length = (prefix >> 1) - 1
    suffix, engine = bypass(s, engine, length)
    return ((2 + (prefix & 1)) << length) + suffix, engine


@inlined
def _sig_contexts(log2_size: int, chroma: int, order: int, index: int, pattern: int) -> tuple[int, int, int]:
    """9.3.4.2.5 for a sub-block: a base, the increments by position, and the context of position 0."""
    first = ctx.SIG_COEFF_FLAG + 27 * chroma
    if log2_size == 2:
        return first, SIG_CONTEXTS[(8 * order + SMALLEST_BLOCK) & 31], first
    if chroma:
        base = first + (9 if log2_size == 3 else 12)
    else:
        base = first + 3 * (index > 0) + ((9 if order == DIAGONAL else 15) if log2_size == 3 else 21)
    increments = SIG_CONTEXTS[(8 * order + pattern) & 31]
    return base, increments, base + (increments & 15) if index else first


@native
def _long_remaining(s: Record, rice: int, chroma: int) -> int:
    """coeff_abs_level_remaining (9.3.3.11) when its code is longer than one peek."""
    header = s.coding.header
    log2_range, longest = 15, 32
    if header.extended_precision:
        log2_range = max(15, (header.bit_depth_chroma if chroma else header.bit_depth_luma) + 6)
        longest = 32 - log2_range
    prefix = read_unary_bypass(s, longest)
    if prefix + rice > 40:
        raise BitstreamError("coeff_abs_level_remaining is out of range")
    if prefix <= 3:
        value = (prefix << rice) + read_long_bypass(s, rice)
    else:
        length = log2_range if prefix == longest else prefix - 3 + rice
        value = (((1 << (prefix - 3)) + 2) << rice) + read_long_bypass(s, length)
    if value > 1 << log2_range:
        raise BitstreamError("coeff_abs_level_remaining is out of range")
    return value


@inlined
def _remaining(s: Record, engine: Engine, rice: int, chroma: int) -> tuple[int, Engine]:
    bins = peek_bypass(engine, PEEK_BITS)
    prefix = leading_zeros(~(bins << (64 - PEEK_BITS)))
    excess = max(prefix - 3, 0)
    length = prefix + 1 + excess + rice
    if length > PEEK_BITS:
        save(s, engine)
        value = _long_remaining(s, rice, chroma)
        return value, load(s)
    bins >>= PEEK_BITS - length
    value = (((1 << excess) + min(prefix, 3) - 1) << rice) + (bins & ((1 << (excess + rice)) - 1))
    return value, skip_bypass(s, engine, length, bins)


@inlined
def _escapes(
    s: Record, engine: Engine, escapes: int, bases: int, kind: int, chroma: int
) -> tuple[int, Engine]:
    """Read coeff_abs_level_remaining for the levels that `escapes` marks. Returns their sum."""
    persistent = s.coding.persistent_rice
    statistic = STAT_COEFF + (2 * (1 - chroma) + (kind >= SKIP) & 3)
    rice = s.contexts[statistic] >> 2  # stays 0 unless adaptation is persistent
    largest_rice = 31 if persistent else 4
    total = 0
    while escapes:
        shift = trailing_zeros(escapes)
        escapes &= escapes - 1
        value, engine = _remaining(s, engine, rice, chroma)
        if persistent:
            persistent = 0
            if value >= 3 << rice:
                s.contexts[statistic] += 1
            elif 2 * value < 1 << rice and s.contexts[statistic] > 0:
                s.contexts[statistic] -= 1
        s.remainders.values[shift >> 1 & 15] = value
        rice = min(rice + (value + (bases >> shift & 3) > 3 << rice), largest_rice)
        total += value
    return total, engine


@inlined
def _greater_flags(s: Record, engine: Engine, count: int, context_set: int) -> tuple[int, int, Engine]:
    """Returns how far each base level is above 1, and which levels go on. Both have two bits a level."""
    first_context = ctx.COEFF_ABS_LEVEL_GREATER1_FLAG + 4 * context_set
    escapes = ((1 << 2 * count) - 1) & (_EACH_LEVEL << 16)
    # Two loops, so that no context has to wait for the bin before it.
    index = flag = 0
    while not flag:
        if index == min(count, 8):
            return 0, escapes, engine
        index += 1
        flag, engine = decision(s, engine, first_context + min(index, 3))
    greater1 = 1 << (2 * index - 2)
    while index < min(count, 8):
        flag, engine = decision(s, engine, first_context)
        greater1 |= flag << (2 * index)
        index += 1
    flag, engine = decision(s, engine, ctx.COEFF_ABS_LEVEL_GREATER2_FLAG + context_set)
    greater2 = greater1 & -greater1 & -flag
    return greater1 + greater2, escapes | (greater1 & (greater1 - 1)) | greater2, engine


@inlined
def _write_coefficients(s: Record, count: int, places: int, bases: int, signs: int, corner: int) -> None:
    """`signs` starts at bit 31."""
    address, remainders = coefficient_address(s), address_of(s.remainders)
    if s.coefficient_bytes == 8:
        write_eight_wide(address, remainders, places, bases, signs, corner)
        write_eight_wide(address + 64, remainders + 32, places >> 32, bases >> 16, signs << 8, corner)
    else:
        write_eight(address, remainders, places, bases, signs, corner)
        if count > 8:
            write_eight(address + 32, remainders + 32, places >> 32, bases >> 16, signs << 8, corner)
    s.coefficients.count += count


@inlined
def _extent(coded: int, places: int) -> tuple[int, int]:
    """A column and a row that no coefficient lies beyond. Within a lone sub-block, it is nearly exact."""
    columns = coded | coded >> 32
    columns |= columns >> 16
    columns = (columns | columns >> 8) & 255
    places |= places >> 32
    places |= places >> 16
    places |= places >> 8
    within = choose(coded == 1, places | places >> 4, 15)
    return 4 * (63 - leading_zeros(columns)) + (within & 3), 4 * ((63 - leading_zeros(coded)) >> 3) + (
        within >> 2 & 3
    )


@native
def residual_coding(s: Record, x: int, y: int, log2_size: int, plane: int, intra_mode: int) -> None:
    coding = s.coding
    chroma = min(plane, 1)
    block = new_transform_block(s, x, y, log2_size, plane)
    kind, flags = _transform_kind(s, log2_size, chroma, intra_mode)
    block.kind, block.flags = kind, flags
    may_hide_sign = coding.sign_data_hiding & (kind != BYPASS) & (flags & (RDPCM_ACROSS | RDPCM_DOWN) == 0)
    single_context = coding.skip_context & (kind >= SKIP)
    order = _scan_order(s, log2_size, chroma, intra_mode)

    engine = load(s)
    prefix_x, engine = _last_prefix(s, engine, ctx.LAST_SIG_COEFF_X_PREFIX, log2_size, chroma)
    prefix_y, engine = _last_prefix(s, engine, ctx.LAST_SIG_COEFF_Y_PREFIX, log2_size, chroma)
    last_x, engine = _last_position(s, engine, prefix_x)
    last_y, engine = _last_position(s, engine, prefix_y)
    if order == VERTICAL:
        last_x, last_y = last_y, last_x
    grid = 256 * order + 64 * (log2_size - 2)
    last_index = SCAN_INDEX[(grid + 8 * (last_y >> 2) + (last_x >> 2)) & 1023]
    position = SCAN_INDEX[(256 * order + 128 + 8 * (last_y & 3) + (last_x & 3)) & 1023] + 0

    coded = 0  # coded_sub_block_flag, at bit 8 * y + x
    had_greater1 = places = 0
    index = last_index + 1
    while index > 0:
        index -= 1
        place = SCAN[(grid + index) & 1023] & 63
        pattern = ((coded >> place >> 1) & ((place & 7) != 7)) | ((coded >> place >> 7) & 2 * (place < 56))
        significant, infer_dc = 1, 0
        if index != last_index:
            significant, position = 0, 16
            if index > 0:
                infer_dc, engine = decision(s, engine, ctx.CODED_SUB_BLOCK_FLAG + 2 * chroma + (pattern > 0))
                if infer_dc == 0:
                    continue
        coded |= 1 << place

        if position:
            base, increments, dc_context = _sig_contexts(log2_size, chroma, order, index, pattern)
            if single_context:
                base = dc_context = ctx.SIG_COEFF_FLAG + 42 + chroma
                increments = 0
            increments <<= 64 - 4 * position
            while position > 1:
                position -= 1
                flag, engine = decision(s, engine, base + shift_right(increments, 60))
                significant, increments = 2 * significant + flag, increments << 4
            flag = 1
            if not infer_dc & (significant == 0):
                flag, engine = decision(s, engine, dc_context)
            significant = 2 * significant + flag
            if significant == 0:
                continue

        count = count_ones(significant)
        context_set = had_greater1 + (4 if chroma else 2 * (index > 0))
        excess, escapes, engine = _greater_flags(s, engine, count, context_set)
        had_greater1 = int(excess != 0)
        if coding.bypass_alignment and escapes:
            engine = aligned(engine)
        hidden = may_hide_sign & (63 - leading_zeros(significant) - trailing_zeros(significant) > 3)
        signs, engine = bypass(s, engine, count - hidden)
        bases = excess + _EACH_LEVEL
        parity = count + count_ones(excess & _EACH_LEVEL)
        if escapes:
            remainder_sum, engine = _escapes(s, engine, escapes, bases, kind, chroma)
            parity += remainder_sum
        signs = ((signs << hidden) | (hidden & parity)) << (32 - count)

        late, early = significant & 255, significant >> 8
        places = (PLACES[(512 * order + late) & 2047] + 0) << (4 * count_ones(early))
        places |= PLACES[(512 * order + 256 + early) & 2047] + 0
        _write_coefficients(s, count, places, bases, signs, ((place >> 3) << 7) | ((place & 7) << 2))
        clear_bytes(address_of(s.remainders), 64)

    save(s, engine)
    block.coefficient_count = s.coefficients.count - block.first_coefficient
    block.last_x, block.last_y = _extent(coded, places)
