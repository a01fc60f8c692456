// Planes to a cropped, resized, tone-mapped and turned array, by a recipe of conversion.py. The host puts
// the records, the sample format, the tuning and dialect.cl in front of this file.
//
// A work-item makes one pixel, from all the samples under its filters, so nothing lies between the frame
// and the result. Neighbours along a row of the frame share most of them through the cache. A CPU's groups
// have one lane, and share out the pixels.

#pragma OPENCL FP_CONTRACT OFF

INLINE long limited(long value, long most) {
    return value < 0 ? 0 : value > most ? most : value;
}

// Each column is blended and rounded first, as on the host.
INLINE int resized(global const SAMPLE *plane, int pitch, global const recipe_t *r, int is_chroma, int x, int y) {
    global const short *words = (global const short *)r;
    const int at = 2 * is_chroma, columns = r->taps[at], rows = r->taps[at + 1];
    global const short *across = words + r->filter_starts[at] + x * r->filter_pitches[at];
    global const short *down = words + r->filter_starts[at + 1] + y * r->filter_pitches[at + 1];
    global const SAMPLE *corner = plane + down[0] * pitch + across[0];
    const int shift = r->depths[is_chroma] + FILTER_BITS - BLENDED_BITS;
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

// `target` holds several results, and this is number `slot` of them.
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void render(global const SAMPLE *frame, global uchar *target, global const recipe_t *r,
            global const curves_t *curves, int slot) {
    const int count = r->width * r->height, share = LANES == 1 ? (count - 1) / (int)get_num_groups(0) + 1 : 1;
    const int start = (int)get_global_id(0) * share, end = min(start + share, count);
    for (int pixel = start; pixel < end; pixel++) {
        const int y = pixel / r->width, x = pixel - y * r->width;
        int samples[3] = {0, 0, 0}, values[3];
#pragma unroll
        for (int plane = 0; plane < (HAS_CHROMA ? 3 : 1); plane++) {
            global const SAMPLE *origin = frame + r->origins[plane];
            const int line = (r->top + y) >> (plane ? SHIFT_Y : 0), column = (r->left + x) >> (plane ? SHIFT_X : 0);
            samples[plane] = r->is_resized ? resized(origin, r->pitches[plane], r, plane > 0, x, y)
                                           : origin[line * r->pitches[plane] + column];
        }
#pragma unroll
        for (int channel = 0; channel < 3; channel++) {
            global const long *w = r->weights + 4 * channel;
            const long sum = w[0] * samples[0] + w[1] * samples[1] + w[2] * samples[2] + w[3];
            values[channel] = (int)limited(sum >> r->shift, r->white);
        }
        if (r->has_curves) apply_curves(curves, values);
#pragma unroll
        for (int channel = 0; channel < 3; channel++) {
            const int within = r->first + x * r->step_x + y * r->step_y + channel * r->step_channel;
            const size_t at = (size_t)slot * 3 * count + within;
            const float fraction = values[channel] * 0x1.0001p-16f;  // 1 / 65535
            if (r->value_type == UINT8) target[at] = values[channel];
            else if (r->value_type == UINT16) ((global ushort *)target)[at] = values[channel];
            else if (r->value_type == FLOAT16) vstore_half_rte(fraction, at, (global half *)target);
            else ((global float *)target)[at] = fraction;
        }
    }
}
