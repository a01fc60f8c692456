// Planes to packed, cropped RGB, with the weights of colour.py. The host puts the sample format,
// the tuning and dialect.cl in front of this file.
//
// A work-group takes a row, LANES × 8 pixels at a time. A work-item converts 8 pixels, which make
// three vectors of the output. They pass through local memory, so that neighbouring work-items store
// neighbouring vectors. A CPU's groups have one lane, and with it no barrier, and share out the rows.

typedef JOIN(SUM, 8) sums_t;
typedef JOIN(RGB, 8) values_t;

#define CONVERT(type, vector) CONVERT_N(8, type, vector)

#if LANES == 1
#define STAGED
#define SYNC()
#else
#define STAGED local
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#endif

INLINE sums_t chroma_at(global const SAMPLE *row, int x) {
#if SHIFT_X
    const JOIN(SAMPLE, 4) samples = LOAD_N(4, row + x / 2);
    return CONVERT(SUM, samples.s00112233);
#else
    return CONVERT(SUM, LOAD_N(8, row + x));
#endif
}

INLINE values_t channel(long4 weights, sums_t y, sums_t cb, sums_t cr) {
    sums_t sum = ((SUM)weights.s0 * y + (SUM)weights.s1 * cb + (SUM)weights.s2 * cr + (SUM)weights.s3) >> SHIFT;
    sum = sum < (SUM)0 ? (sums_t)0 : sum;
    return CONVERT(RGB, sum > (SUM)WHITE ? (sums_t)WHITE : sum);
}

// `place` is where the window starts in each plane, the luma and chroma pitches, and its size.
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void to_rgb(global const SAMPLE *frame, global RGB *rgb, int8 place, long16 weights) {
    STAGED values_t staged[3 * LANES];
    const int lane = LANES == 1 ? 0 : get_local_id(0), width = place.s5, height = place.s6;
    const int rows = LANES == 1 ? (height - 1) / (int)get_num_groups(0) + 1 : 1;
    const int top = GROUP * rows, bottom = min(top + rows, height);
    for (int row = top; row < bottom; row++) {
        global const SAMPLE *chroma = frame + (row >> SHIFT_Y) * place.s4;
        for (int first = 0; first < width; first += 8 * LANES) {
            const int x = first + 8 * lane;
            if (x < width) {
                const sums_t y = CONVERT(SUM, LOAD_N(8, frame + place.s0 + row * place.s3 + x));
                const sums_t cb = HAS_CHROMA ? chroma_at(chroma + place.s1, x) : (sums_t)0;
                const sums_t cr = HAS_CHROMA ? chroma_at(chroma + place.s2, x) : (sums_t)0;
                const values_t r = channel(weights.s0123, y, cb, cr), g = channel(weights.s4567, y, cb, cr),
                               b = channel(weights.s89ab, y, cb, cr);
                staged[3 * lane] = (values_t)(r.s0, g.s0, b.s0, r.s1, g.s1, b.s1, r.s2, g.s2);
                staged[3 * lane + 1] = (values_t)(b.s2, r.s3, g.s3, b.s3, r.s4, g.s4, b.s4, r.s5);
                staged[3 * lane + 2] = (values_t)(g.s5, b.s5, r.s6, g.s6, b.s6, r.s7, g.s7, b.s7);
            }
            SYNC();
            global RGB *target = rgb + 3 * ((size_t)row * width + first);
            // vstore8 promises no alignment, so a GPU would store its values one by one.
            const bool aligned = LANES > 1 && (size_t)target % sizeof(values_t) == 0;
#pragma unroll
            for (int part = 0; part < 3; part++) {
                const int index = part * LANES + lane, count = 3 * (width - first) - 8 * index;
                if (count < 8) {
                    for (int i = 0; i < count; i++) target[8 * index + i] = ((STAGED RGB *)staged)[8 * index + i];
                } else if (aligned) {
                    ((global values_t *)target)[index] = staged[index];
                } else {
                    STORE_N(8, staged[index], target + 8 * index);
                }
            }
            SYNC();
        }
    }
}
