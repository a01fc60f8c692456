// The deblocking filter (8.7.2), both directions in one pass.
//
// A work-item takes the 8x8 samples around a crossing of the edge grid. They hold two segments of a
// vertical edge and two of a horizontal one, and all that filtering those reads or writes, so
// work-items are independent and filter in place, in registers. A work-group takes a run of
// crossings along a row, so neighbouring work-items touch neighbouring addresses.
//
// The filters work on eight vectors, p3 to q3, with a lane for each line across the edge.

#undef LANES
#undef WIDTH
#define LANES DEBLOCK_LANES
#define WIDTH DEBLOCK_WIDTH  // 8 filters both segments at once, 4 one after the other

#if BIT_DEPTH_LUMA > 10 || BIT_DEPTH_CHROMA > 10
#define LEVEL int
#else
#define LEVEL short
#endif
typedef VECTOR(LEVEL) lines_t;
typedef JOIN(LEVEL, 8) row_t;
#define N(number) (LEVEL)(number)

// What decides for a segment, spread over its lines.
#if WIDTH == 8
#define FIRST_LINE(v) (v).s00004444
#define LAST_LINE(v) (v).s33337777
#else
#define FIRST_LINE(v) (v).s0000
#define LAST_LINE(v) (v).s3333
#endif

typedef struct {
    int beta, tc, p_writable, q_writable;  // tc is 0 if the segment is left alone; writable is 0 or -1
} segment_t;

typedef struct {
    lines_t beta, tc, p_writable, q_writable;
} limits_t;

INLINE bool is_kept(int entry) { return entry & UNFILTERED || (SCREEN_CONTENT && (entry & IS_PALETTE) == IS_PALETTE); }
INLINE lines_t distance_between(lines_t a, lines_t b) { return MAX(a, b) - MIN(a, b); }
INLINE lines_t within(lines_t value, lines_t low, lines_t high) {
    value = MIN(value, high);
    return MAX(value, low);
}

// 8.7.2.5.7 for one side. `p` runs outwards from the edge in steps of `out`.
INLINE void filter_side(lines_t *p, int out, lines_t q0, lines_t q1, lines_t tc, lines_t delta,
                        lines_t strong, lines_t normal, lines_t normal_second, lines_t largest) {
    const lines_t p0 = p[0], p1 = p[out], p2 = p[2 * out], p3 = p[3 * out];
    const lines_t core = p1 + p0 + q0, reach = tc + tc, half_tc = tc >> N(1);
    const lines_t second = within((((p2 + p0 + N(1)) >> N(1)) - p1 + delta) >> N(1), -half_tc, half_tc);
    p[0] = strong ? within((p2 + core + core + q1 + N(4)) >> N(3), p0 - reach, p0 + reach)
                  : within(p0 + (delta & normal), 0, largest);
    p[out] = strong ? within((p2 + core + N(2)) >> N(2), p1 - reach, p1 + reach)
                    : within(p1 + (second & normal & normal_second), 0, largest);
    p[2 * out] = strong ? within((N(2) * p3 + N(3) * p2 + core + N(4)) >> N(3), p2 - reach, p2 + reach) : p2;
}

// 8.7.2.5.3 and 8.7.2.5.6. Comparisons give all ones, which serve as masks.
INLINE void filter_luma(lines_t *s, limits_t limits, lines_t largest) {
    const lines_t beta = limits.beta, tc = limits.tc, p0 = s[3], p1 = s[2], q0 = s[4], q1 = s[5];
    const lines_t dp = distance_between(s[1] + p0, p1 + p1), dq = distance_between(s[6] + q0, q1 + q1);
    const lines_t dp_sum = FIRST_LINE(dp) + LAST_LINE(dp), dq_sum = FIRST_LINE(dq) + LAST_LINE(dq);
    const lines_t filtered = dp_sum + dq_sum < beta;
    const lines_t flat = (N(2) * (dp + dq) < beta >> N(2))
        & (distance_between(s[0], p0) + distance_between(q0, s[7]) < beta >> N(3))
        & (distance_between(p0, q0) < (N(5) * tc + N(1)) >> N(1));
    const lines_t strong = filtered & FIRST_LINE(flat) & LAST_LINE(flat);
    const lines_t step = (N(9) * (q0 - p0) - N(3) * (q1 - p1) + N(8)) >> N(4);
    const lines_t normal = filtered & (distance_between(step, 0) < N(10) * tc), delta = within(step, -tc, tc);
    const lines_t side = (beta + (beta >> N(1))) >> N(3);
    filter_side(s + 3, -1, q0, q1, tc, delta, strong & limits.p_writable, normal & limits.p_writable,
                dp_sum < side, largest);
    filter_side(s + 4, 1, p0, p1, tc, -delta, strong & limits.q_writable, normal & limits.q_writable,
                dq_sum < side, largest);
}

// 8.7.2.5.8
INLINE void filter_chroma(lines_t *s, limits_t limits, lines_t largest) {
    const lines_t delta = within((N(4) * (s[4] - s[3]) + s[2] - s[5] + N(4)) >> N(3), -limits.tc, limits.tc);
    s[3] = within(s[3] + (delta & limits.p_writable), 0, largest);
    s[4] = within(s[4] - (delta & limits.q_writable), 0, largest);
}

INLINE void filter_lines(lines_t *s, segment_t a, segment_t b, bool chroma, int largest) {
#if WIDTH == 8
#define SPREAD(field) (lines_t)((JOIN(LEVEL, 4))N(a.field), (JOIN(LEVEL, 4))N(b.field))
#else
#define SPREAD(field) (lines_t)N(a.field)
#endif
    const limits_t limits = {SPREAD(beta), SPREAD(tc), SPREAD(p_writable), SPREAD(q_writable)};
    if (chroma) filter_chroma(s, limits, N(largest));
    else filter_luma(s, limits, N(largest));
}

// The edge between rows 3 and 4.
INLINE void filter_edge(row_t *rows, segment_t a, segment_t b, bool chroma, int largest) {
#if WIDTH == 8
    filter_lines(rows, a, b, chroma, largest);
#else
    lines_t low[8], high[8];
#pragma unroll
    for (int i = 0; i < 8; i++) low[i] = rows[i].lo, high[i] = rows[i].hi;
    if (a.tc) filter_lines(low, a, a, chroma, largest);
    if (b.tc) filter_lines(high, b, b, chroma, largest);
#pragma unroll
    for (int i = 0; i < 8; i++) rows[i] = (row_t)(low[i], high[i]);
#endif
}

// Three perfect shuffles.
INLINE void transpose(row_t *rows) {
#pragma unroll
    for (int round = 0; round < 3; round++) {
        row_t mixed[8];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const row_t a = rows[i], b = rows[i + 4];
            mixed[2 * i] = (row_t)(a.s0, b.s0, a.s1, b.s1, a.s2, b.s2, a.s3, b.s3);
            mixed[2 * i + 1] = (row_t)(a.s4, b.s4, a.s5, b.s5, a.s6, b.s6, a.s7, b.s7);
        }
#pragma unroll
        for (int i = 0; i < 8; i++) rows[i] = mixed[i];
    }
}

// The segment whose first q0 is at (x, y).
INLINE segment_t segment_at(plan_t plan, global const short *edges, global const int *motion,
                            plane_t plane, int plane_index, int x, int y, int edge, bool exists) {
    global const header_t *header = HEADER(plan);
    segment_t segment = {0, 0, 0, 0};
    if (!exists) return segment;
    const int q = map_index(plan, plane, x, y), p = q - (edge == LEFT_EDGE ? 1 : header->map_pitch);
    if (plane_index && !((edges[p] | edges[q]) & IS_INTRA)) return segment;
    const int strength = boundary_strength(plan, edges, motion, p, q, edge);
    if (!strength) return segment;

    const int ctb = (y << plane.shift_y >> header->ctb_log2) * header->width_in_ctbs
        + (x << plane.shift_x >> header->ctb_log2);
    global const slice_t *slice = SECTION(plan, slice_t, slices) + SECTION(plan, ctb_t, ctbs)[ctb].slice;
    int qp = ((edges[p] >> 8) + (edges[q] >> 8) + 1) >> 1;
    if (plane_index) {
        qp += plane_index == 1 ? header->cb_qp_offset : header->cr_qp_offset;
        qp = CHROMA_FORMAT != 1 ? min(qp, 51) : qp < 30 ? qp : qp > 43 ? qp - 6 : CHROMA_QP[qp - 30];
    }
    segment.beta = BETA[clamp(qp + slice->beta_offset, 0, 51)] << (plane.depth - 8);
    segment.tc = TC[clamp(qp + 2 * (strength - 1) + slice->tc_offset, 0, 53)] << (plane.depth - 8);
    segment.p_writable = is_kept(edges[p]) ? 0 : -1;
    segment.q_writable = is_kept(edges[q]) ? 0 : -1;
    return segment;
}

typedef JOIN(SAMPLE, 4) quad_t;
#if DEBLOCK_USES_LOCAL  // the run passes through a tile
#define RUN local
#else
#define RUN global
#endif

// `centre` is the crossing's sample; `pitch` counts quads.
INLINE void filter_crossing(plan_t plan, global const short *edges, global const int *motion, plane_t plane,
                            int plane_index, int x, int y, RUN quad_t *centre, int pitch) {
    const bool left = x > 0, right = x < plane.width, above = y > 0, below = y < plane.height;
    if (left && right && above && below) {  // most crossings lie within a block
        const int q = map_index(plan, plane, x, y), up = HEADER(plan)->map_pitch << plane.shift_y;
        const int back = 1 << plane.shift_x, around = edges[q] | edges[q - back] | edges[q - up] | edges[q - up - back];
        const int vertical = (edges[q] | edges[q - up]) & (LEFT_EDGE | LEFT_INNER);
        const int horizontal = (edges[q] | edges[q - back]) & (TOP_EDGE | TOP_INNER);
        if (!(vertical | horizontal) || (plane_index && !(around & IS_INTRA))) return;
    }
#define SEGMENT(x, y, edge, exists) segment_at(plan, edges, motion, plane, plane_index, x, y, edge, exists)
    const segment_t north = SEGMENT(x, y - 4, LEFT_EDGE, left && right && above);
    const segment_t south = SEGMENT(x, y, LEFT_EDGE, left && right && below);
    const segment_t west = SEGMENT(x - 4, y, TOP_EDGE, above && below && left);
    const segment_t east = SEGMENT(x, y, TOP_EDGE, above && below && right);
    if (!(north.tc | south.tc | west.tc | east.tc)) return;

    // At the picture's border, the missing half is loaded as a copy of the other, and not stored.
    RUN quad_t *first = centre - left, *second = centre - !right;
    const int upper = above ? -4 : 0, lower = below ? 0 : -4;
    row_t rows[8];
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int row = ((i < 4 ? upper : lower) + i % 4) * pitch;
        PREFETCH_RIGHT(first + row);
        rows[i] = CONVERT_N(8, LEVEL, (JOIN(SAMPLE, 8))(first[row], second[row]));
    }
    if (north.tc | south.tc) {
        transpose(rows);
        filter_edge(rows, north, south, plane_index, plane.largest);
        transpose(rows);
    }
    if (west.tc | east.tc) filter_edge(rows, west, east, plane_index, plane.largest);
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const JOIN(SAMPLE, 8) row = CONVERT_N(8, SAMPLE, rows[i]);
        if (i < 4 ? above : below) {
            if (left) first[(i - 4) * pitch] = row.lo;
            if (right) second[(i - 4) * pitch] = row.hi;
        }
    }
}

// The crossings of a row from `first` on. Inlined into a CPU's loops, this takes a fifth longer. But
// with a tile it must be inlined, or PoCL 3 gives wrong samples.
#if ON_CPU && defined(__clang__) && !DEBLOCK_USES_LOCAL
static __attribute__((noinline))
#else
INLINE
#endif
void filter_run(plan_t plan, global const short *edges, global const int *motion, global SAMPLE *restrict picture,
                int plane_index, int row, int first, local quad_t *tile) {
    const plane_t plane = plane_of(plan, plane_index);
    const int y = 8 * row;
    const int count = min(DEBLOCK_BATCH, plane.width / 8 + 1 - first), pitch = plane.pitch / 4;
    global quad_t *run = (global quad_t *)(picture + plane.origin + y * plane.pitch + 8 * first);
#if DEBLOCK_USES_LOCAL
#define TILE_AT(i, j) tile[(j) * 2 * DEBLOCK_BATCH + (i)]
#define FOR_TILE(i, j) \
    for (int j = y ? 0 : 4; j < min(8, plane.height - y + 4); j++) \
        FOR_LANES(i, min(2 * count, plane.width / 4 - 2 * first + 1)) if (first + i > 0)
    FOR_TILE(i, j) TILE_AT(i, j) = run[(j - 4) * pitch + i - 1];
    SYNC();
    FOR_LANES(i, count)
        filter_crossing(plan, edges, motion, plane, plane_index, 8 * (first + i), y, &TILE_AT(2 * i + 1, 4),
                        2 * DEBLOCK_BATCH);
    SYNC();
    FOR_TILE(i, j) run[(j - 4) * pitch + i - 1] = TILE_AT(i, j);
#else
    if (plane_index) {  // twice, so that each copy is compiled for its plane
        FOR_LANES(i, count)
            filter_crossing(plan, edges, motion, plane, plane_index, 8 * (first + i), y, run + 2 * i, pitch);
    } else {
        const plane_t luma = plane_of(plan, 0);
        FOR_LANES(i, count) filter_crossing(plan, edges, motion, luma, 0, 8 * (first + i), y, run + 2 * i, pitch);
    }
#endif
}

// The first row of crossings from the luma line `top` on, and how many there are above `bottom`.
INLINE int2 rows_between(plan_t plan, int plane_index, int top, int bottom) {
    const plane_t plane = plane_of(plan, plane_index);
    const int first = (top >> plane.shift_y) / 8;
    return (int2)(first, (bottom < HEADER(plan)->height ? (bottom >> plane.shift_y) / 8 : plane.height / 8 + 1) - first);
}

// `row` counts the rows of crossings of luma, then those of Cb and of Cr.
INLINE void filter_batch(plan_t plan, global const short *edges, global const int *motion, global SAMPLE *restrict picture,
                         int top, int bottom, int row, int group, local quad_t *tile) {
    const int2 luma = rows_between(plan, 0, top, bottom), chroma = rows_between(plan, 1, top, bottom);
    const int plane_index = (row >= luma.y) + (row >= luma.y + chroma.y);
    filter_run(plan, edges, motion, picture, plane_index,
               plane_index ? chroma.x + (row - luma.y) % chroma.y : luma.x + row, group * DEBLOCK_BATCH, tile);
}

#if DEBLOCK_USES_LOCAL
#define DECLARE_TILE(tile) local quad_t tile[8 * 2 * DEBLOCK_BATCH]
#else
#define DECLARE_TILE(tile) local quad_t *tile = 0
#endif

// On a GPU, the second dimension counts the rows of crossings.
// On a CPU, a group takes some rows of each plane. `top` and `bottom` are borders of CTB rows.
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void deblock(plan_t plan, global const short *edges, global const int *motion, global SAMPLE *restrict picture,
             int top, int bottom) {
    DECLARE_TILE(tile);
#if ON_CPU
    for (int plane_index = 0; plane_index < PLANES; plane_index++) {
        const plane_t plane = plane_of(plan, plane_index);
        const int2 rows = rows_between(plan, plane_index, top, bottom);
        const int groups = get_num_groups(0);
        for (int row = rows.x + rows.y * GROUP / groups; row < rows.x + rows.y * (GROUP + 1) / groups; row++)
            for (int first = 0; first <= plane.width / 8; first += DEBLOCK_BATCH)
                filter_run(plan, edges, motion, picture, plane_index, row, first, tile);
    }
#else
    filter_batch(plan, edges, motion, picture, top, bottom, get_group_id(1), GROUP, tile);
#endif
}
