"""residual_coding (7.3.8.11): one transform block's coefficients. Most bins are spent here."""

from hevcl.entropy import contexts as ctx
from hevcl.entropy.cabac import (
    LONG_PEEK_BITS,
    PEEK_BITS,
    Engine,
    aligned,
    bypass,
    decide,
    decision,
    load,
    peek_bypass,
    read_bin,
    read_long_bypass,
    read_unary_bypass,
    save,
    skip_bypass,
    topped_up,
)
from hevcl.entropy.coefficients import write_eight, write_eight_wide
from hevcl.entropy.scans import (
    DIAGONAL,
    ENDS_ROW,
    HORIZONTAL,
    LARGE,
    ONE_CONTEXT,
    PLACES,
    SCAN,
    SCAN_INDEX,
    VERTICAL,
)
from hevcl.entropy.state import PARSER, STAT_COEFF, ListsTooShort, append
from hevcl.errors import BitstreamError
from hevcl.native.intrinsics import (
    address_of,
    choose,
    clear_bytes,
    count_ones,
    keep_out_of_line,
    leading_zeros,
    load8,
    rarely,
    trailing_zeros,
)
from hevcl.native.marks import entry_point, inlined, native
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
def new_transform_block(s: PARSER, x: int, y: int, log2_size: int, plane: int) -> TRANSFORM_BLOCK:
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
def coefficient_address(s: PARSER) -> int:
    return s.coefficients.address + s.coefficients.count * s.coefficient_bytes


@inlined
def _transform_kind(s: PARSER, log2_size: int, chroma: int, intra_mode: int) -> tuple[int, int]:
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
def _scan_order(s: PARSER, log2_size: int, chroma: int, intra_mode: int) -> int:
    """scanIdx (7.4.9.11)."""
    largest = 3 if (chroma == 0) | (s.coding.header.chroma_format == 3) else 2
    by_mode = VERTICAL * ((0x7FC0 >> intra_mode) & 1) + HORIZONTAL * ((0x7FC00000 >> intra_mode) & 1)
    return choose(s.intra & (log2_size <= largest), by_mode, DIAGONAL)


@inlined
def _last_prefix(s: PARSER, engine: Engine, first: int, log2_size: int, chroma: int) -> tuple[int, Engine]:
    """9.3.4.2.3."""
    first += 15 if chroma else 3 * (log2_size - 2) + ((log2_size - 1) >> 2)
    shift = log2_size - 2 if chroma else (log2_size + 1) >> 2
    state = s.contexts[first & 255]
    for prefix in range(2 * log2_size - 1):
        context, following = first + (prefix >> shift) & 255, first + (prefix + 1 >> shift) & 255
        waiting = s.contexts[following]
        state, engine = decide(s, engine, context, state)
        if not state & 1:
            return prefix, engine
        state = choose(following == context, state, waiting)
    return 2 * log2_size - 1, engine


@inlined
def _last_position(s: PARSER, engine: Engine, prefix: int) -> tuple[int, Engine]:
    if prefix < 4:
        return prefix, engine
    length = (prefix >> 1) - 1
    suffix, engine = bypass(s, engine, length)
    return ((2 + (prefix & 1)) << length) + suffix, engine


@inlined
def _sig_coeff_flags(
    s: PARSER, engine: Engine, row: int, position: int, significant: int, infers_dc: int
) -> tuple[int, Engine]:
    """Those below `position`, shifted into `significant`. `row` is that of their contexts."""
    place = address_of(s.sig_contexts) + (row & 0xFF0) + ((position - 1) & 15)
    increment = load8(place)
    state = s.contexts[ctx.SIG_COEFF_FLAG + increment]
    while increment < ENDS_ROW:
        # Through memory, a state would come too late for a next bin with the same context.
        place -= 1
        following = load8(place)
        waiting = s.contexts[ctx.SIG_COEFF_FLAG + following]
        state, engine = decide(s, engine, ctx.SIG_COEFF_FLAG + increment, state)
        significant = 2 * significant + (state & 1)
        increment, state = following, choose(following == increment, state, waiting)
    if rarely(infers_dc & (significant == 0)):
        return 1, engine
    flag, engine = decision(s, engine, ctx.SIG_COEFF_FLAG + increment - ENDS_ROW)
    return 2 * significant + flag, engine


@native
def _long_remaining(s: PARSER, rice: int, chroma: int) -> int:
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
def _signs_and_escapes(
    s: PARSER, engine: Engine, sign_count: int, escapes: int, bases: int
) -> tuple[int, int, Engine]:
    """The signs, and coeff_abs_level_remaining of the levels that `escapes` marks. Returns also their sum.

    All are bypass bins, so one division gives dozens, and a code then costs only shifts.
    """
    persistent, statistic = s.coding.persistent_rice, STAT_COEFF + (s.current_block.statistic & 3)
    rice = s.contexts[statistic] >> 2  # stays 0 unless adaptation is persistent
    largest_rice = 31 if persistent else 4
    engine = topped_up(s, engine)
    window, unread = peek_bypass(engine, LONG_PEEK_BITS), LONG_PEEK_BITS - sign_count
    signs, total = window >> unread, 0
    while escapes:
        prefix = leading_zeros(~(window << 1 << (63 - unread)))
        excess = max(prefix - 3, 0)
        length = prefix + 1 + excess + rice
        if rarely((length > unread) | (length > PEEK_BITS)):
            save(s, skip_bypass(s, engine, LONG_PEEK_BITS - unread, window >> unread))
            value = _long_remaining(s, rice, int(statistic < STAT_COEFF + 2))
            engine = topped_up(s, load(s))
            window, unread = peek_bypass(engine, LONG_PEEK_BITS), LONG_PEEK_BITS
        else:
            unread -= length
            suffix = window >> unread & (1 << (excess + rice)) - 1
            value = (((1 << excess) + min(prefix, 3) - 1) << rice) + suffix
        if rarely(persistent):
            persistent = 0
            if value >= 3 << rice:
                s.contexts[statistic] += 1
            elif 2 * value < 1 << rice and s.contexts[statistic] > 0:
                s.contexts[statistic] -= 1
        shift = trailing_zeros(escapes)
        escapes &= escapes - 1
        s.remainders.values[shift >> 1 & 15] = value
        rice = min(rice + (value + (bases >> shift & 3) > 3 << rice), largest_rice)
        total += value
    return signs, total, skip_bypass(s, engine, LONG_PEEK_BITS - unread, window >> unread)


@inlined
def _greater_flags(s: PARSER, engine: Engine, count: int, context_set: int) -> tuple[int, int, Engine]:
    """Returns how far each base level is above 1, and which levels go on. Both have two bits a level."""
    first_context = ctx.COEFF_ABS_LEVEL_GREATER1_FLAG + 4 * context_set
    escapes = ((1 << 2 * count) - 1) & (_EACH_LEVEL << 16)
    context, greater1 = first_context + 1 & 255, 0
    state = s.contexts[context]
    for index in range(min(count, 8)):
        # Both states that may come next are loaded now, so that none waits for this bin.
        ahead = choose(greater1 != 0, first_context, first_context + min(index + 2, 3)) & 255
        waiting, after_one = s.contexts[ahead], s.contexts[first_context & 255]
        state, engine = decide(s, engine, context, state)
        greater1 |= (state & 1) << 2 * index
        following = choose(state & 1, first_context & 255, ahead)
        context, state = following, choose(following == context, state, choose(state & 1, after_one, waiting))
    if not greater1:
        return 0, escapes, engine
    flag, engine = decision(s, engine, ctx.COEFF_ABS_LEVEL_GREATER2_FLAG + context_set)
    greater2 = greater1 & -greater1 & -flag
    return greater1 + greater2, escapes | (greater1 & (greater1 - 1)) | greater2, engine


@inlined
def _write_coefficients(s: PARSER, count: int, places: int, bases: int, signs: int, corner: int) -> None:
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
def _sub_block(s: PARSER, row: int, position: int, infers_dc: int) -> int:
    """Its coefficients below `position`, and the one there unless that is 16. Returns their places."""
    keep_out_of_line()
    current, engine, significant = s.current_block, topped_up(s, load(s)), int(position < 16)
    if position:
        significant, engine = _sig_coeff_flags(s, engine, row, position, significant, infers_dc)
        if significant == 0:
            save(s, engine)
            return 0
    count = count_ones(significant)
    excess, escapes, engine = _greater_flags(s, engine, count, current.context_set + current.had_greater1)
    current.had_greater1 = excess != 0
    if rarely(s.coding.bypass_alignment) and escapes:
        engine = aligned(engine)
    hidden = current.may_hide_sign & (63 - leading_zeros(significant) - trailing_zeros(significant) > 3)
    bases = excess + _EACH_LEVEL
    parity = count + count_ones(excess & _EACH_LEVEL)
    if escapes:
        signs, total, engine = _signs_and_escapes(s, engine, count - hidden, escapes, bases)
        parity += total
    else:
        signs, engine = bypass(s, engine, count - hidden)
    save(s, engine)
    signs = ((signs << hidden) | (hidden & parity)) << (32 - count)

    late, early = significant & 255, significant >> 8
    places = (PLACES[(512 * current.order + late) & 2047] + 0) << (4 * count_ones(early))
    places |= PLACES[(512 * current.order + 256 + early) & 2047] + 0
    _write_coefficients(s, count, places, bases, signs, current.corner)
    clear_bytes(address_of(s.remainders), 64)
    return places


@entry_point(PARSER)
def residual_coding(s: PARSER, x: int, y: int, log2_size: int, plane: int, intra_mode: int) -> None:
    coding, current = s.coding, s.current_block
    chroma = min(plane, 1)
    block = new_transform_block(s, x, y, log2_size, plane)
    kind, flags = _transform_kind(s, log2_size, chroma, intra_mode)
    block.kind, block.flags = kind, flags
    order = current.order = _scan_order(s, log2_size, chroma, intra_mode)
    is_summed = flags & (RDPCM_ACROSS | RDPCM_DOWN) != 0
    current.may_hide_sign = coding.sign_data_hiding & (kind != BYPASS) & (not is_summed)
    current.statistic, current.had_greater1 = 2 * (1 - chroma) + (kind >= SKIP), 0
    size_kind = choose(coding.skip_context & (kind >= SKIP), ONE_CONTEXT, min(log2_size - 2, LARGE))
    rows = 1024 * size_kind + 512 * chroma + 128 * order

    engine = topped_up(s, load(s))
    prefix_x, engine = _last_prefix(s, engine, ctx.LAST_SIG_COEFF_X_PREFIX, log2_size, chroma)
    prefix_y, engine = _last_prefix(s, engine, ctx.LAST_SIG_COEFF_Y_PREFIX, log2_size, chroma)
    last_x, engine = _last_position(s, engine, prefix_x)
    last_y, engine = _last_position(s, engine, prefix_y)
    save(s, engine)
    if order == VERTICAL:
        last_x, last_y = last_y, last_x
    position = SCAN_INDEX[(256 * order + 128 + 8 * (last_y & 3) + (last_x & 3)) & 1023] + 0
    place = 8 * (last_y >> 2) + (last_x >> 2)

    coded, pattern = 1, 0  # the former has coded_sub_block_flag at bit 8 * y + x
    if place:
        grid, is_coded = 256 * order + 64 * (log2_size - 2), 1
        index, current.context_set = SCAN_INDEX[(grid + place) & 1023] + 0, 2 + 2 * chroma
        while index > 0:
            if is_coded:
                coded, current.corner = coded | 1 << place, ((place >> 3) << 7) | ((place & 7) << 2)
                _sub_block(s, rows + 16 * pattern, position, position >> 4)
            index, position = index - 1, 16
            place = SCAN[(grid + index) & 1023] & 63
            pattern = ((coded >> place >> 1) & ((place & 7) != 7)) | (
                (coded >> place >> 7) & 2 * (place < 56)
            )
            is_coded = index and read_bin(s, ctx.CODED_SUB_BLOCK_FLAG + 2 * chroma + (pattern > 0))
    current.context_set, current.corner = 4 * chroma, 0
    places = _sub_block(s, rows + 64 + 16 * pattern, position, 0)
    block.coefficient_count = s.coefficients.count - block.first_coefficient
    block.last_x, block.last_y = _extent(coded, places)
