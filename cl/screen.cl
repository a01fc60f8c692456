// What screen content adds to the transform and to inter prediction. intra.cl has the copying itself.
//
// screen_residuals  A work-group takes a batch of transform blocks, after `transform`. A work-item looks up one
//                   sample of a palette (8.4.4.2.7), or turns one sample's three residuals from YCgCo (8.6.8).
// keep_halves       A work-group takes a batch of prediction blocks in one plane, and a work-item a sample. Few
//                   blocks have a half, so it does without local memory.

#if SCREEN_CONTENT

#undef LANES
#define LANES TRANSFORM_LANES

INLINE void expand_palette(plan_t plan, transform_block_t block, transform_block_t luma, global RESIDUAL *samples) {
    global const COEFFICIENT *words = SECTION(plan, COEFFICIENT, coefficients);
    global const COEFFICIENT *entries = words + block.first_coefficient;
    global const COEFFICIENT *indices = words + luma.first_coefficient - (1 << (2 * luma.log2_size - 2));
    const plane_t plane = plane_of(plan, block.plane);
    FOR_LANES(i, 1 << 2 * block.log2_size) {
        const int x = i & ((1 << block.log2_size) - 1), y = block.y + (i >> block.log2_size);
        const int place = (((y << plane.shift_y) - luma.y) << luma.log2_size) + (x << plane.shift_x);
        const int index = indices[place >> 2] >> 8 * (place & 3) & 255;
        if (index < block.last_x) samples[i] = entries[index];
    }
    const long scale = block.kind == PALETTE ? (long)LEVEL_SCALE[block.qp % 6] << block.qp / 6 : 64;
    FOR_LANES(i, block.coefficient_count) {
        const COEFFICIENT escape = entries[block.last_x + i];
        const long value = ((escape >> POSITION_BITS) * scale + 32) >> 6;
        samples[((escape >> 5 & 31) << block.log2_size) + (escape & 31)] = MIN(value, plane.largest);
    }
}

INLINE RESIDUAL scaled_back(int value, int shift) {
    const int limit = sizeof(RESIDUAL) == 2 ? SHRT_MAX : 1 << 20, rounded = (value + (1 << shift >> 1)) >> shift;
    return MAX(MIN(rounded, limit), -limit);
}

INLINE void transform_colours(global RESIDUAL *samples, int count, int is_lossy) {
    const int up_y = is_lossy * MAX(BIT_DEPTH_CHROMA - BIT_DEPTH_LUMA, 0);
    const int up_c = is_lossy * MAX(BIT_DEPTH_LUMA - BIT_DEPTH_CHROMA, 0);
    FOR_LANES(i, count) {
        const int cg = samples[i + count] * (1 << (up_c + is_lossy));
        const int co = samples[i + 2 * count] * (1 << (up_c + is_lossy));
        const int between = samples[i] * (1 << up_y) - (cg >> 1), blue = between - (co >> 1);
        samples[i] = scaled_back(between + cg, up_y);
        samples[i + count] = scaled_back(blue, up_c);
        samples[i + 2 * count] = scaled_back(blue + co, up_c);
    }
}

kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void screen_residuals(plan_t plan, global RESIDUAL *residuals) {
    global const transform_block_t *blocks = SECTION(plan, transform_block_t, transform_blocks);
    const int count = HEADER(plan)->transform_blocks_count, batch = BATCH(TRANSFORM_BATCH, count, 1);
    const int first = GROUP * batch, end = min(first + batch, count);
    for (int index = first; index < end; index++) {
        const transform_block_t block = blocks[index];
        if (block.kind >= PALETTE) {
            expand_palette(plan, block, blocks[index - block.luma_distance], residuals + block.residual);
        } else if (block.flags & ENDS_COLOUR_TRANSFORM) {
            const int is_lossy = block.kind != BYPASS || blocks[index - 1].kind != BYPASS || blocks[index - 2].kind != BYPASS;
            transform_colours(residuals + blocks[index - 2].residual, 1 << 2 * block.log2_size, is_lossy);
        }
    }
}

// 8.5.3.3.3 along one axis, a sample at a time. A whole position has the one tap 64.
typedef struct {
    int first, taps, filter;
} axis_t;

INLINE axis_t axis_of(int position, int vector, int shift, bool is_chroma) {
    const int fraction = is_chroma ? (2 * vector >> shift) & 7 : vector & 3, taps = !fraction ? 1 : is_chroma ? 4 : 8;
    const axis_t axis = {position + (vector >> (2 + shift)) - (taps - 1) / 2, taps, taps * fraction};
    return axis;
}

INLINE int tap_of(axis_t axis, int k) {
    return axis.taps == 1 ? 64 : axis.taps == 4 ? CHROMA_FILTER[axis.filter + k] : LUMA_FILTER[axis.filter + k];
}

// Sets `result` for the sample at x and y of the plane, from those that `at(x, y)` gives.
#define INTERPOLATE(result, at, plane, is_chroma, mv, x, y) \
    do { \
        const axis_t across = axis_of(x, (short)(mv), plane.shift_x, is_chroma); \
        const axis_t down = axis_of(y, (mv) >> 16, plane.shift_y, is_chroma); \
        int sum = 0; \
        for (int row = 0; row < down.taps; row++) { \
            int line = 0; \
            for (int k = 0; k < across.taps; k++) line += tap_of(across, k) * at(across.first + k, down.first + row); \
            sum += tap_of(down, row) * (line >> MIN(4, plane.depth - 8)); \
        } \
        result = sum >> 6; \
    } while (0)

INLINE int half_index(plan_t plan, plane_t plane, int x, int y) {
    return HEADER(plan)->residual_samples + plane.origin + y * plane.pitch + x;
}

#undef LANES
#define LANES INTER_LANES

kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void keep_halves(plan_t plan, global RESIDUAL *residuals,
                 REFERENCE(0), REFERENCE(1), REFERENCE(2), REFERENCE(3), REFERENCE(4), REFERENCE(5),
                 REFERENCE(6), REFERENCE(7), REFERENCE(8), REFERENCE(9), REFERENCE(10), REFERENCE(11),
                 REFERENCE(12), REFERENCE(13), REFERENCE(14), REFERENCE(15)) {
    const int count = HEADER(plan)->prediction_blocks_count, batch = BATCH(INTER_BATCH, count, PLANES);
    const int first = GROUP / PLANES * batch, end = min(first + batch, count);
    const plane_t plane = plane_of(plan, GROUP % PLANES);
    for (int index = first; index < end; index++) {
        global const prediction_block_t *block = SECTION(plan, prediction_block_t, prediction_blocks) + index;
        if (!(block->flags & HAS_HALF)) continue;
        const int which = block->slot[0] == SECTION(plan, slice_t, slices)[block->slice].own_slot;
        const int slot = block->slot[which], mv = block->mv[which], width = block->width >> plane.shift_x;
        global const SAMPLE *reference = PICK(slot, r) + plane.origin;
#define PADDED(x, y) reference[MAX(MIN(y, plane.height - 1), 0) * plane.pitch + MAX(MIN(x, plane.width - 1), 0)]
        FOR_LANES(i, width * (block->height >> plane.shift_y)) {
            const int x = (block->x >> plane.shift_x) + i % width, y = (block->y >> plane.shift_y) + i / width;
            int value;
            INTERPOLATE(value, PADDED, plane, GROUP % PLANES > 0, mv, x, y);
            residuals[half_index(plan, plane, x, y)] = value - HALF_OFFSET;
        }
    }
}

#endif
