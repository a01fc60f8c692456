// Inter prediction samples (8.5.3.3).
//
// A work-group takes one plane of a batch of prediction blocks, a tile at a time. For each list its
// work-items copy the reference window, clamped at the picture's edges, into local memory, and filter
// its rows into a second tile there. Then a work-item filters one vector of each list down the
// columns, weights the two, and stores the samples. Every reference sample crosses once.

#undef LANES
#undef WIDTH
#define LANES INTER_LANES
#define WIDTH INTER_WIDTH

#define WINDOW_PITCH (INTER_TILE + MAX(WIDTH, 8))
#define TILE_ROWS (INTER_TILE + 7)
#define WINDOW_SIZE (TILE_ROWS * WINDOW_PITCH)
#define ROWS_SIZE (2 * TILE_ROWS * INTER_TILE)

// A block and one of its lists. `x` and `y` are where the first tap of its first sample lies.
typedef struct {
    global const SAMPLE *samples;
    int x, y, fraction_x, fraction_y;
} source_t;

// Chroma's four taps are followed by zeros.
INLINE short8 filter_of(int taps, int fraction) {
    if (taps == 8) return CONVERT_N(8, short, LOAD_N(8, LUMA_FILTER + 8 * fraction));
    return (short8)(CONVERT_N(4, short, LOAD_N(4, CHROMA_FILTER + 4 * fraction)), (short4)0);
}

// The sum of `at(k)` times tap k, in lanes of this type.
#define TAPS(type, at, f, taps) \
    ((type)f.s0 * CONVERT(type, at(0)) + (type)f.s1 * CONVERT(type, at(1)) \
     + (type)f.s2 * CONVERT(type, at(2)) + (type)f.s3 * CONVERT(type, at(3)) \
     + (taps == 4 ? (VECTOR(type))0 : (type)f.s4 * CONVERT(type, at(4)) + (type)f.s5 * CONVERT(type, at(5)) \
                        + (type)f.s6 * CONVERT(type, at(6)) + (type)f.s7 * CONVERT(type, at(7))))

#if ON_CPU && defined(__AVX2__) && WIDTH == 16 && BIT_DEPTH_LUMA <= 12 && BIT_DEPTH_CHROMA <= 12
// AVX2 multiplies pairs of 16-bit numbers and adds them in one step.
// Its shuffles keep to the halves of a register, so sums are in the order 0-3, 8-11, 4-7, 12-15.
INLINE int16 two_taps(short16 a, short16 b, short2 pair) {
    const short16 both = as_short16((int8)as_int(pair));
    const short16 low = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 8, 24, 9, 25, 10, 26, 11, 27);
    const short16 high = __builtin_shufflevector(a, b, 4, 20, 5, 21, 6, 22, 7, 23, 12, 28, 13, 29, 14, 30, 15, 31);
    return (int16)(__builtin_ia32_pmaddwd256(low, both), __builtin_ia32_pmaddwd256(high, both));
}
#define TWO_TAPS(at, k, pair) two_taps(CONVERT(short, at(k)), CONVERT(short, at(k + 1)), pair)
#define WIDE_TAPS(at, f, taps) \
    (TWO_TAPS(at, 0, f.s01) + TWO_TAPS(at, 2, f.s23) \
     + (taps == 4 ? 0 : TWO_TAPS(at, 4, f.s45) + TWO_TAPS(at, 6, f.s67))).s012389ab4567cdef
#else
#define WIDE_TAPS(at, f, taps) TAPS(int, at, f, taps)
#endif

INLINE source_t locate(global const SAMPLE *reference, plane_t plane, int taps, int mv, int x, int y) {
    const int mv_x = (short)mv, mv_y = mv >> 16;
    source_t source;
    source.samples = reference + plane.origin;
    source.fraction_x = taps == 8 ? mv_x & 3 : (2 * mv_x >> plane.shift_x) & 7;
    source.fraction_y = taps == 8 ? mv_y & 3 : (2 * mv_y >> plane.shift_y) & 7;
    source.x = x + (mv_x >> (2 + plane.shift_x)) - (source.fraction_x ? taps / 2 - 1 : 0);
    source.y = y + (mv_y >> (2 + plane.shift_y)) - (source.fraction_y ? taps / 2 - 1 : 0);
    return source;
}

INLINE VECTOR(SAMPLE) fetch(source_t source, plane_t plane, int x, int y) {
    x += source.x;
    global const SAMPLE *row = source.samples + MIN(MAX(source.y + y, 0), plane.height - 1) * plane.pitch;
    PREFETCH_RIGHT(row + x);
    if (x >= 0 && x + WIDTH <= plane.width) return LOAD(row + x);
    SAMPLE clamped[WIDTH];
    for (int i = 0; i < WIDTH; i++) clamped[i] = row[MIN(MAX(x + i, 0), plane.width - 1)];
    return LOAD(clamped);
}

// 8.5.3.3.3 along the rows. Whole-sample positions are scaled to the same precision.
INLINE void filter_rows(source_t source, plane_t plane, int taps, int width, int height,
                        local RESIDUAL *window, local RESIDUAL *rows) {
    const int shift = min(4, plane.depth - 8);
    height += source.fraction_y ? taps - 1 : 0;
    if (!source.fraction_x) {
        FOR_VECTORS(x, y, width, height, INTER_TILE)
            STORE(CONVERT(RESIDUAL, fetch(source, plane, x, y)) << (RESIDUAL)(6 - shift), rows + y * INTER_TILE + x);
        return;
    }
    const short8 filter = filter_of(taps, source.fraction_x);
#if INTER_USES_LOCAL
    FOR_VECTORS(x, y, width + taps - 1, height, INTER_TILE)
        STORE(CONVERT(RESIDUAL, fetch(source, plane, x, y)), window + y * WINDOW_PITCH + x);
    SYNC();
#define ACROSS(k) LOAD(window + y * WINDOW_PITCH + x + (k))
#else
#define ACROSS(k) fetch(source, plane, x + (k), y)
#endif
    FOR_VECTORS(x, y, width, height, INTER_TILE) {
#if BIT_DEPTH_LUMA == 8 && BIT_DEPTH_CHROMA == 8  // only then does the sum fit 16 bits
        STORE(TAPS(short, ACROSS, filter, taps), rows + y * INTER_TILE + x);
#else
        STORE(CONVERT(RESIDUAL, WIDE_TAPS(ACROSS, filter, taps) >> shift), rows + y * INTER_TILE + x);
#endif
    }
}

INLINE VECTOR(int) filter_column(local const RESIDUAL *rows, int taps, int fraction, short8 filter) {
#define DOWN(k) LOAD(rows + (k) * INTER_TILE)
    return fraction ? WIDE_TAPS(DOWN, filter, taps) >> 6 : CONVERT(int, DOWN(0));
}

// 8.5.3.3.4 as ((a * w0 + b * w1 + rounding) >> shift) + offset. The default has weight 1.
typedef struct {
    int w0, w1, rounding, shift, offset;
} weighting_t;

INLINE weighting_t weighting_of(plan_t plan, prediction_block_t block, int table, int plane, int depth) {
    weighting_t weighting = {1, 1, 0, max(2, 14 - depth), 0};
    if (table) {
        global const weights_t *weights = SECTION(plan, weights_t, weights) + table - 1;
        weighting.shift += weights->log2_denominator[plane > 0];
        if (block.slot[0] >= 0) {
            weighting.w0 = weights->weight_and_offset[0][block.ref_idx[0]][plane][0];
            weighting.offset += weights->weight_and_offset[0][block.ref_idx[0]][plane][1];
        }
        if (block.slot[1] >= 0) {
            weighting.w1 = weights->weight_and_offset[1][block.ref_idx[1]][plane][0];
            weighting.offset += weights->weight_and_offset[1][block.ref_idx[1]][plane][1];
        }
    }
    if (block.slot[0] >= 0 && block.slot[1] >= 0) {
        weighting.rounding = (weighting.offset + 1) * (1 << weighting.shift);
        weighting.shift += 1;
        weighting.offset = 0;
    } else {
        weighting.rounding = 1 << (weighting.shift - 1);
    }
    return weighting;
}

INLINE void predict_block(plan_t plan, prediction_block_t block, int plane_index, int taps,
                          global const SAMPLE *reference0, global const SAMPLE *reference1,
                          global SAMPLE *picture, local RESIDUAL *window, local RESIDUAL *rows) {
    const plane_t plane = plane_of(plan, plane_index);
    const int table = HEADER(plan)->weights_count ? SECTION(plan, slice_t, slices)[block.slice].weights : 0;
    // The mean of two equal predictions is either of them.
    if (!table && block.slot[0] == block.slot[1] && block.mv[0] == block.mv[1]) block.slot[1] = -1;
    const bool uses0 = block.slot[0] >= 0, uses1 = block.slot[1] >= 0;
    const weighting_t weighting = weighting_of(plan, block, table, plane_index, plane.depth);
    const int left = block.x >> plane.shift_x, right = left + (block.width >> plane.shift_x);
    const int top = block.y >> plane.shift_y, bottom = top + (block.height >> plane.shift_y);
    local RESIDUAL *rows1 = rows + TILE_ROWS * INTER_TILE;

    for (int tile_y = top; tile_y < bottom; tile_y += INTER_TILE) {
        for (int tile_x = left; tile_x < right; tile_x += INTER_TILE) {
            const int width = min(right - tile_x, INTER_TILE), height = min(bottom - tile_y, INTER_TILE);
            const source_t source0 = locate(reference0, plane, taps, block.mv[0], tile_x, tile_y);
            const source_t source1 = locate(reference1, plane, taps, block.mv[1], tile_x, tile_y);
            global SAMPLE *target = picture + plane.origin + tile_y * plane.pitch + tile_x;
            const source_t only = uses0 ? source0 : source1;
            if (!table && uses0 != uses1 && !(only.fraction_x | only.fraction_y)) {
                FOR_VECTORS(x, y, width, height, INTER_TILE) {
                    const VECTOR(SAMPLE) copy = fetch(only, plane, x, y);
                    PREFETCH_RIGHT(target + y * plane.pitch + x);
                    STORE_FIRST(copy, target + y * plane.pitch + x, width - x);
                }
                continue;
            }
            if (uses0) filter_rows(source0, plane, taps, width, height, window, rows);
            SYNC();
            if (uses1) filter_rows(source1, plane, taps, width, height, window, rows1);
            SYNC();
            const short8 down0 = filter_of(taps, source0.fraction_y), down1 = filter_of(taps, source1.fraction_y);
            FOR_VECTORS(x, y, width, height, INTER_TILE) {
                VECTOR(int) a = 0, b = 0;
                if (uses0) a = filter_column(rows + y * INTER_TILE + x, taps, source0.fraction_y, down0);
                if (uses1) b = filter_column(rows1 + y * INTER_TILE + x, taps, source1.fraction_y, down1);
                a = table ? a * weighting.w0 + b * weighting.w1 : a + b;
                a = ((a + weighting.rounding) >> weighting.shift) + weighting.offset;
                a = MIN(a, (VECTOR(int))plane.largest);
                const VECTOR(SAMPLE) result = CONVERT(SAMPLE, MAX(a, (VECTOR(int))0));
                PREFETCH_RIGHT(target + y * plane.pitch + x);
                STORE_FIRST(result, target + y * plane.pitch + x, width - x);
            }
            SYNC();
        }
    }
}

// Twice, so that each copy is compiled for its taps.
INLINE void predict_plane(plan_t plan, prediction_block_t block, int plane, global const SAMPLE *reference0,
                          global const SAMPLE *reference1, global SAMPLE *picture, local RESIDUAL *window,
                          local RESIDUAL *rows) {
    if (plane) predict_block(plan, block, plane, 4, reference0, reference1, picture, window, rows);
    else predict_block(plan, block, 0, 8, reference0, reference1, picture, window, rows);
}

// A list that is not used gets the other's picture.
#define SLOT_OF(block, list) (block.slot[list] < 0 ? block.slot[!list] : block.slot[list])

// Each picture is a buffer of its own, so that it can wrap the host's memory.
#define REFERENCE(n) global const SAMPLE *r##n
#define PICK_OF_4(slot, a, b, c, d) ((slot) & 2 ? ((slot) & 1 ? d : c) : ((slot) & 1 ? b : a))
#define PICK(slot, r) \
    PICK_OF_4((slot) >> 2, PICK_OF_4(slot, r##0, r##1, r##2, r##3), PICK_OF_4(slot, r##4, r##5, r##6, r##7), \
              PICK_OF_4(slot, r##8, r##9, r##10, r##11), PICK_OF_4(slot, r##12, r##13, r##14, r##15))

kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void inter(plan_t plan, global SAMPLE *picture,
           REFERENCE(0), REFERENCE(1), REFERENCE(2), REFERENCE(3), REFERENCE(4), REFERENCE(5),
           REFERENCE(6), REFERENCE(7), REFERENCE(8), REFERENCE(9), REFERENCE(10), REFERENCE(11),
           REFERENCE(12), REFERENCE(13), REFERENCE(14), REFERENCE(15)) {
    local RESIDUAL window[WINDOW_SIZE], rows[ROWS_SIZE];
    const int count = HEADER(plan)->prediction_blocks_count, batch = BATCH(INTER_BATCH, count, PLANES);
    const int first = GROUP / PLANES * batch, end = min(first + batch, count);
    const int plane = GROUP % PLANES;
    for (int index = first; index < end; index++) {
        const prediction_block_t block = SECTION(plan, prediction_block_t, prediction_blocks)[index];
        if (SCREEN_CONTENT && block.flags & COPIED) continue;
        const int slot0 = SLOT_OF(block, 0), slot1 = SLOT_OF(block, 1);
        predict_plane(plan, block, plane, PICK(slot0, r), PICK(slot1, r), picture, window, rows);
    }
}
