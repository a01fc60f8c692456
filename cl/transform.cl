// Scaling and transformation (8.6).
//
// A work-group takes a batch of blocks, one after the other. Its work-items scatter a block's
// non-zero coefficients into local memory, transform the columns that hold any, and write them back
// transposed, so that both passes load vectors along rows. In the second pass a work-item makes one
// vector of residuals. Both passes stop at the last coefficient.

#undef LANES
#undef WIDTH
#define LANES TRANSFORM_LANES
#define WIDTH TRANSFORM_WIDTH

#if EXTENDED_PRECISION
#define SUM long
#else
#define SUM int
#endif

#if TRANSFORM_USES_LOCAL
#define TILE local
#define TILE_SYNC() SYNC()
#else  // only for `hevcl kernels time`: tiles lie in global memory, after the matrices
#define TILE global
#define TILE_SYNC() barrier(CLK_GLOBAL_MEM_FENCE)
#endif

// A tile's rows are padded so that a column's samples fall into different banks.
#define TILE_PITCH (LANES > 1 ? 33 : 32)
#define TILE_SIZE (32 * TILE_PITCH + WIDTH)

INLINE int log2_range(int depth) { return EXTENDED_PRECISION ? max(15, depth + 6) : 15; }
INLINE int final_shift(int depth) { return max(20 - depth, EXTENDED_PRECISION ? 11 : 0); }

// `matrices` holds five of 32x32: the DST, then the DCT of each size, by frequency and position.
INLINE global const int *matrix_of(global const int *matrices, transform_block_t block) {
    return matrices + 1024 * (block.kind == DST ? 0 : block.log2_size - 1);
}

// 8.6.3
INLINE void scatter(plan_t plan, transform_block_t block, int depth, TILE int *tile) {
    global const COEFFICIENT *coefficients = SECTION(plan, COEFFICIENT, coefficients) + block.first_coefficient;
    const int samples = 1 << 2 * block.log2_size, matrix_id = block.plane + (block.flags & OF_INTRA ? 0 : 3);
    global const uchar *factors = SECTION(plan, uchar, scaling_factors) + 2 * (samples - 16) + matrix_id * samples;
    const int range = log2_range(depth), shift = depth + block.log2_size + 10 - range;
    const long scale = (long)LEVEL_SCALE[block.qp % 6] << block.qp / 6;
    FOR_LANES(i, block.coefficient_count) {
        int x = coefficients[i] & 31, y = coefficients[i] >> 5 & 31;
        long value = coefficients[i] >> POSITION_BITS;
        if (block.kind != BYPASS) {
            const int m = block.flags & SCALED ? factors[(y << block.log2_size) + x] : 16;
            value = (value * m * scale + (1 << (shift - 1))) >> shift;
            value = MAX(MIN(value, (1L << range) - 1), -(1L << range));
        }
        if (block.kind == SKIP) {
            const int last = final_shift(depth);
            const int first = (EXTENDED_PRECISION ? min(5, last - 2) : 5) + block.log2_size;
            value = (value * (1 << first) + (1 << (last - 1))) >> last;
        }
        if (block.flags & ROTATED) x = 3 - x, y = 3 - y;
        tile[y * TILE_PITCH + x] = (int)value;
    }
}

// Leave in `result` the first pass's columns as rows, or the residual itself if there is no transform.
INLINE void first_pass(plan_t plan, global const int *matrices, transform_block_t block,
                       TILE int *dense, TILE int *result) {
    const int size = 1 << block.log2_size, depth = block.plane ? BIT_DEPTH_CHROMA : BIT_DEPTH_LUMA;
    const bool transformed = block.kind < SKIP;
    TILE int *tile = transformed ? dense : result;
    FOR_VECTORS(x, y, transformed ? block.last_x + 1 : size, transformed ? block.last_y + 1 : size, size)
        STORE((VECTOR(int))0, tile + y * TILE_PITCH + x);
    TILE_SYNC();
    scatter(plan, block, depth, tile);
    TILE_SYNC();
    if (transformed) {
        global const int *matrix = matrix_of(matrices, block);
        const VECTOR(SUM) limit = (1 << log2_range(depth)) - 1;
        FOR_VECTORS(y, x, size, block.last_x + 1, size) {
            VECTOR(SUM) sum = 64;
            for (int k = 0; k <= block.last_y; k++)
                sum += (SUM)dense[k * TILE_PITCH + x] * CONVERT(SUM, LOAD(matrix + 32 * k + y));
            sum >>= 7;
            sum = MIN(sum, limit);
            STORE(CONVERT(int, MAX(sum, ~limit)), result + x * TILE_PITCH + y);
        }
    } else if (block.flags & (RDPCM_ACROSS | RDPCM_DOWN)) {  // 8.6.8
        const int step = block.flags & RDPCM_ACROSS ? 1 : TILE_PITCH;
        FOR_LANES(line, size) {
            TILE int *sample = result + line * (TILE_PITCH + 1 - step);
            for (int i = 1; i < size; i++) sample[i * step] += sample[(i - 1) * step];
        }
    }
    TILE_SYNC();
}

INLINE VECTOR(int) second_pass(global const int *matrices, transform_block_t block,
                               TILE const int *columns, int x, int y) {
    if (block.kind >= SKIP) return LOAD(columns + y * TILE_PITCH + x);
    global const int *matrix = matrix_of(matrices, block) + x;
    const int shift = final_shift(block.plane ? BIT_DEPTH_CHROMA : BIT_DEPTH_LUMA);
    VECTOR(SUM) sum = 1 << (shift - 1);
    for (int k = 0; k <= block.last_x; k++)
        sum += (SUM)columns[k * TILE_PITCH + y] * CONVERT(SUM, LOAD(matrix + 32 * k));
    return CONVERT(int, sum >> shift);
}

// Picture construction (8.6.7).
INLINE void add_to_picture(global SAMPLE *picture, plane_t plane, int x, int y, VECTOR(int) residual, int count) {
    global SAMPLE *samples = picture + plane.origin + y * plane.pitch + x;
#if WIDTH == 8  // the other half may belong to a block that another work-group is writing
    residual += CONVERT(int, (VECTOR(SAMPLE))(LOAD_N(4, samples), LOAD_N(4, samples + (count > 4 ? 4 : 0))));
#else
    residual += CONVERT(int, LOAD(samples));
#endif
    residual = MIN(residual, (VECTOR(int))plane.largest);
    const VECTOR(SAMPLE) result = CONVERT(SAMPLE, MAX(residual, (VECTOR(int))0));
    STORE_FIRST(result, samples, count);
}

#define TRANSFORM_TILES ((CHROMA_FORMAT == 3 ? 3 : 2) * TILE_SIZE)

INLINE void transform_batch(plan_t plan, global const int *matrices, global RESIDUAL *residuals, global SAMPLE *picture,
                            int adds, int group, TILE int *tiles) {
    global const transform_block_t *blocks = SECTION(plan, transform_block_t, transform_blocks);
    const int count = HEADER(plan)->transform_blocks_count, batch = BATCH(TRANSFORM_BATCH, count, 1);
    const int first = group * batch, end = min(first + batch, count);
    for (int index = first; index < end; index++) {
        transform_block_t block = blocks[index];
        // A palette has nothing to transform, but passes the barriers: PoCL 3 miscompiles a jump round them.
        const bool is_palette = SCREEN_CONTENT && block.kind >= PALETTE;
        if (is_palette) block.coefficient_count = block.log2_size = 0;
        const int size = is_palette ? 0 : 1 << block.log2_size;
        const plane_t plane = plane_of(plan, block.plane);
        if (ON_CPU && adds && !(block.flags & OF_INTRA))
            for (int y = 0; y < size; y++) PREFETCH(picture + plane.origin + (block.y + y) * plane.pitch + block.x);
        first_pass(plan, matrices, block, tiles, tiles + TILE_SIZE);
#if CHROMA_FORMAT == 3
        // Cross-component prediction (8.6.6) transforms the luma block again, rather than wait for it.
        const transform_block_t luma = blocks[index - block.luma_distance];
        if (block.res_scale) first_pass(plan, matrices, luma, tiles, tiles + 2 * TILE_SIZE);
#endif
        FOR_VECTORS(x, y, size, size, size) {
            VECTOR(int) residual = second_pass(matrices, block, tiles + TILE_SIZE, x, y);
#if CHROMA_FORMAT == 3
            if (block.res_scale) {
                VECTOR(long) part = CONVERT(long, second_pass(matrices, luma, tiles + 2 * TILE_SIZE, x, y));
                part = (part * (1L << BIT_DEPTH_CHROMA) >> BIT_DEPTH_LUMA) * (long)block.res_scale >> 3;
                part += CONVERT(long, residual);
                residual = CONVERT(int, MAX(MIN(part, (VECTOR(long))INT_MAX), (VECTOR(long))INT_MIN));
            }
#endif
            // Anything past this gives the same sample, once it is added and clipped.
            const VECTOR(int) limit = sizeof(RESIDUAL) == 2 ? SHRT_MAX : 1 << 20;
            residual = MIN(residual, limit);
            residual = MAX(residual, -limit);
            if (adds && !(block.flags & OF_INTRA)) {
                add_to_picture(picture, plane, block.x + x, block.y + y, residual, size);
            } else {
                const VECTOR(RESIDUAL) packed = CONVERT(RESIDUAL, residual);
                STORE_FIRST(packed, residuals + block.residual + y * size + x, size);
            }
        }
        if (batch > 1) TILE_SYNC();
    }
}

// With a `picture` that already holds the inter prediction, inter blocks are added to it at once,
// and only intra blocks go to `residuals`.
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void transform(plan_t plan, global int *matrices, global RESIDUAL *residuals, global SAMPLE *picture, int adds) {
#if TRANSFORM_USES_LOCAL
    local int tiles[TRANSFORM_TILES];
#else
    global int *tiles = matrices + 5 * 1024 + GROUP * 3 * TILE_SIZE;
#endif
    transform_batch(plan, matrices, residuals, picture, adds, GROUP, tiles);
}

// For residuals that the host made. The work is divided as above.
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void add_inter_residuals(plan_t plan, global const RESIDUAL *residuals, global SAMPLE *picture) {
    const int count = HEADER(plan)->transform_blocks_count, batch = BATCH(TRANSFORM_BATCH, count, 1);
    const int first = GROUP * batch, end = min(first + batch, count);
    for (int index = first; index < end; index++) {
        const transform_block_t block = SECTION(plan, transform_block_t, transform_blocks)[index];
        if (block.flags & (OF_INTRA | OF_COPY)) continue;
        const int size = 1 << block.log2_size;
        const plane_t plane = plane_of(plan, block.plane);
        FOR_VECTORS(x, y, size, size, size) {
            const VECTOR(int) residual = CONVERT(int, LOAD(residuals + block.residual + y * size + x));
            add_to_picture(picture, plane, block.x + x, block.y + y, residual, size);
        }
    }
}
