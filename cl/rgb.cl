// Converts a frame's planes to RGB, by the parameters of stages/conversion.py: a crop, filters, a matrix, curves
// and a turn. The host puts the records, the sample format, the tuning and dialect.cl in front of this file.
//
// In general, a work-item makes one pixel from all the samples under its filters, so nothing lies between the
// frame and the result. Neighbours along a row of the frame share most of those samples through the cache.
//
// A plain conversion needs only the matrix. There a work-group takes a row, LANES × 8 pixels at a time, and a
// work-item converts 8 pixels, which make three vectors of the output. They pass through local memory, so that
// neighbouring work-items store neighbouring vectors.
//
// A CPU's groups have one lane, and with it no barrier. They share out the pixels or the rows.

#pragma OPENCL FP_CONTRACT OFF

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

INLINE sums_t channel(long4 weights, sums_t y, sums_t cb, sums_t cr) {
    sums_t sum = ((SUM)weights.s0 * y + (SUM)weights.s1 * cb + (SUM)weights.s2 * cr + (SUM)weights.s3) >> SHIFT;
    sum = sum < (SUM)0 ? (sums_t)0 : sum;
    return sum > (SUM)WHITE ? (sums_t)WHITE : sum;
}

INLINE void convert_rows(global const SAMPLE *frame, global RGB *rgb, global const rgb_parameters_t *p,
                         STAGED values_t *staged) {
    const int lane = LANES == 1 ? 0 : get_local_id(0), width = p->width, height = p->height;
    const int luma_pitch = p->pitches[0], chroma_pitch = p->pitches[1];
    const int luma_origin = p->origins[0], cb_origin = p->origins[1], cr_origin = p->origins[2];
    const long4 red = LOAD_N(4, p->weights), green = LOAD_N(4, p->weights + 4), blue = LOAD_N(4, p->weights + 8);
    const int rows = LANES == 1 ? (height - 1) / (int)get_num_groups(0) + 1 : 1;
    const int top = GROUP * rows, bottom = min(top + rows, height);
    for (int row = top; row < bottom; row++) {
        global const SAMPLE *chroma = frame + (row >> SHIFT_Y) * chroma_pitch;
        for (int first = 0; first < width; first += 8 * LANES) {
            const int x = first + 8 * lane;
            if (x < width) {
                const sums_t y = CONVERT(SUM, LOAD_N(8, frame + luma_origin + row * luma_pitch + x));
                const sums_t cb = HAS_CHROMA ? chroma_at(chroma + cb_origin, x) : (sums_t)0;
                const sums_t cr = HAS_CHROMA ? chroma_at(chroma + cr_origin, x) : (sums_t)0;
                const sums_t r = channel(red, y, cb, cr), g = channel(green, y, cb, cr), b = channel(blue, y, cb, cr);
                // Bytes are not shuffled: for AMD CPUs, LLVM would use SSE4a, which stalls beside AVX.
                staged[3 * lane] = CONVERT(RGB, ((sums_t)(r.s0, g.s0, b.s0, r.s1, g.s1, b.s1, r.s2, g.s2)));
                staged[3 * lane + 1] = CONVERT(RGB, ((sums_t)(b.s2, r.s3, g.s3, b.s3, r.s4, g.s4, b.s4, r.s5)));
                staged[3 * lane + 2] = CONVERT(RGB, ((sums_t)(g.s5, b.s5, r.s6, g.s6, b.s6, r.s7, g.s7, b.s7)));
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

INLINE long limited(long value, long most) {
    return value < 0 ? 0 : value > most ? most : value;
}

// Each column is blended and rounded first, as on the host.
INLINE int resized(global const SAMPLE *plane, int pitch, global const rgb_parameters_t *p, int is_chroma, int x, int y) {
    global const short *words = (global const short *)p;
    const int at = 2 * is_chroma, columns = p->taps[at], rows = p->taps[at + 1];
    global const short *across = words + p->filter_starts[at] + x * p->filter_pitches[at];
    global const short *down = words + p->filter_starts[at + 1] + y * p->filter_pitches[at + 1];
    global const SAMPLE *corner = plane + down[0] * pitch + across[0];
    const int shift = p->depths[is_chroma] + FILTER_BITS - BLENDED_BITS;
    int total = 0;
    for (int column = 0; column < columns; column += 4) {
        // Past the last column the weights are 0, and the samples are still within the frame's memory.
        int4 blended = 0;
        for (int row = 0; row < rows; row++)
            blended += (int)down[1 + row] * CONVERT_N(4, int, LOAD_N(4, corner + row * pitch + column));
        const int4 terms = (blended >> shift) * CONVERT_N(4, int, LOAD_N(4, across + 1 + column));
        total += terms.s0 + terms.s1 + terms.s2 + terms.s3;
    }
    const int last_shift = BLENDED_BITS + FILTER_BITS - RESIZED_BITS;
    return (total + (1 << (last_shift - 1))) >> last_shift;
}

INLINE int place_of(long light) {
    const int within = (int)limited(light, MOST_LIGHT);
    const int shift = 32 - MANTISSA_BITS - clz(within | 1 << (MANTISSA_BITS - 1));
    return (shift << (MANTISSA_BITS - 1)) + (within >> shift);
}

INLINE long weighted(global const int *weights, long x, long y, long z) {
    return (weights[0] * x + weights[1] * y + weights[2] * z) >> WEIGHT_BITS;
}

INLINE int plus_difference(global const int *weights, int luma, int value) {
    const int difference = value - 32768;
    return (int)limited(luma + (difference * weights[difference > 0] >> WEIGHT_BITS), 65535);
}

INLINE void apply_curves(global const curves_t *c, int *values) {
    if (c->is_constant_luminance) {
        values[0] = plus_difference(c->difference_weights, values[1], values[0]);
        values[2] = plus_difference(c->difference_weights + 2, values[1], values[2]);
    }
    const long x = c->light[values[0]], y = c->light[values[1] + c->light_step],
               z = c->light[values[2] + 2 * c->light_step];
    const long r = weighted(c->matrix, x, y, z), g = weighted(c->matrix + 3, x, y, z),
               b = weighted(c->matrix + 6, x, y, z), larger = r > g ? r : g;
    long gain = c->gain_by_luminance[place_of(weighted(c->luma_weights, r, g, b))];
    gain = gain * c->gain_by_largest[place_of((larger > b ? larger : b) * gain >> GAIN_BITS)] >> GAIN_BITS;
    values[0] = c->signal[place_of(r * gain >> GAIN_BITS)];
    values[1] = c->signal[place_of(g * gain >> GAIN_BITS)];
    values[2] = c->signal[place_of(b * gain >> GAIN_BITS)];
}

INLINE void convert_pixels(global const SAMPLE *frame, global uchar *target, global const rgb_parameters_t *p,
                           global const curves_t *curves, int slot) {
    const int count = p->width * p->height, share = LANES == 1 ? (count - 1) / (int)get_num_groups(0) + 1 : 1;
    const int start = (int)get_global_id(0) * share, end = min(start + share, count);
    for (int pixel = start; pixel < end; pixel++) {
        const int y = pixel / p->width, x = pixel - y * p->width;
        int samples[3] = {0, 0, 0}, values[3];
#pragma unroll
        for (int plane = 0; plane < (HAS_CHROMA ? 3 : 1); plane++) {
            global const SAMPLE *origin = frame + p->origins[plane];
            const int line = (p->top + y) >> (plane ? SHIFT_Y : 0), column = (p->left + x) >> (plane ? SHIFT_X : 0);
            samples[plane] = p->is_resized ? resized(origin, p->pitches[plane], p, plane > 0, x, y)
                                           : origin[line * p->pitches[plane] + column];
        }
#pragma unroll
        for (int channel = 0; channel < 3; channel++) {
            global const long *w = p->weights + 4 * channel;
            const long sum = w[0] * samples[0] + w[1] * samples[1] + w[2] * samples[2] + w[3];
            values[channel] = (int)limited(sum >> p->shift, p->white);
        }
        if (p->has_curves) apply_curves(curves, values);
#pragma unroll
        for (int channel = 0; channel < 3; channel++) {
            const int within = p->first + x * p->step_x + y * p->step_y + channel * p->step_channel;
            const size_t at = (size_t)slot * 3 * count + within;
            const float fraction = values[channel] * 0x1.0001p-16f;  // 1 / 65535
            if (p->value_type == UINT8) target[at] = values[channel];
            else if (p->value_type == UINT16) ((global ushort *)target)[at] = values[channel];
            else if (p->value_type == FLOAT16) vstore_half_rte(fraction, at, (global half *)target);
            else ((global float *)target)[at] = fraction;
        }
    }
}

// `target` holds several results, and this is number `slot` of them.
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void to_rgb(global const SAMPLE *frame, global uchar *target, global const rgb_parameters_t *p,
            global const curves_t *curves, int slot) {
    STAGED values_t staged[3 * LANES];
    if (p->is_plain) convert_rows(frame, (global RGB *)target + (size_t)slot * 3 * p->width * p->height, p, staged);
    else convert_pixels(frame, target, p, curves, slot);
}
