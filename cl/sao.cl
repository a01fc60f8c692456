// Sample adaptive offset (8.7.3), from the deblocked picture into the frame.
//
// A work-group takes one plane of a batch of CTBs, so that all its work-items go the same way. A
// work-item offsets one vector of a row. Each sample is read three times at most, by neighbours
// that share a cache line, so a tile in local memory would only add a barrier.

#undef LANES
#undef WIDTH
#define LANES SAO_LANES
#define WIDTH SAO_WIDTH

constant RESIDUAL SAO_COLUMNS[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
typedef VECTOR(RESIDUAL) values_t;
#define V(number) (values_t)(RESIDUAL)(number)

// Samples outside the picture are never used, but their loads must stay within the buffer.
INLINE values_t neighbours_at(global const SAMPLE *source, plane_t plane, int x, int y) {
    const int index = plane.origin + MIN(MAX(y, 0), plane.height - 1) * plane.pitch + x;
    if (index >= 0) return CONVERT(RESIDUAL, LOAD(source + index));
    SAMPLE shifted[WIDTH];
    for (int i = 0; i < WIDTH; i++) shifted[i] = source[MAX(i - 1, 0)];
    return CONVERT(RESIDUAL, LOAD(shifted));
}

// All ones in the lanes whose sample at (x + lane, y), relative to the CTB, may be read.
INLINE values_t readable(int neighbours, int x, int y, int width, int height) {
    const int row = neighbours >> 3 * (1 + (y >= height) - (y < 0));
    const values_t columns = LOAD(SAO_COLUMNS) + V(x);
    return columns < V(0) ? V(-(row & 1)) : columns >= V(width) ? V(-(row >> 2 & 1)) : V(-(row >> 1 & 1));
}

INLINE void offset_ctb(plan_t plan, global const short *edges, global const SAMPLE *source, global SAMPLE *frame,
                       int address, int plane_index) {
    global const header_t *header = HEADER(plan);
    global const ctb_t *ctb = SECTION(plan, ctb_t, ctbs) + address;
    const plane_t plane = plane_of(plan, plane_index);
    const int span = 1 << (header->ctb_log2 - plane.shift_x), rows = 1 << (header->ctb_log2 - plane.shift_y);
    const int left = address % header->width_in_ctbs * span, top = address / header->width_in_ctbs * rows;
    const int width = min(span, plane.width - left), height = min(rows, plane.height - top);
    const int corner = plane.origin + top * plane.pitch + left;
    const int type = ctb->sao_type[plane_index], sao_class = ctb->sao_class[plane_index];
    if (type == SAO_OFF) {
        FOR_VECTORS(x, y, width, height, span) {
            const VECTOR(SAMPLE) copy = LOAD(source + corner + y * plane.pitch + x);
            PREFETCH_RIGHT(source + corner + y * plane.pitch + x);
            PREFETCH_RIGHT(frame + corner + y * plane.pitch + x);
            STORE_FIRST(copy, frame + corner + y * plane.pitch + x, width - x);
        }
        return;
    }
    const short4 offsets = vload4(0, ctb->sao_offsets[plane_index]);
    const int dx = sao_class == 1 ? 0 : sao_class == 3 ? 1 : -1, dy = sao_class ? -1 : 0;  // Table 8-13
    const int neighbours = ctb->sao_neighbours, has_unfiltered = header->has_unfiltered;
    FOR_VECTORS(x, y, width, height, span) {
        const int index = corner + y * plane.pitch + x;
        const values_t value = CONVERT(RESIDUAL, LOAD(source + index));
        PREFETCH_RIGHT(source + index);
        PREFETCH_RIGHT(frame + index);
        values_t which;
        if (type == SAO_BAND) {
            which = ((value >> V(plane.depth - 5)) - V(sao_class)) & V(31);
        } else {
            const values_t a = neighbours_at(source, plane, left + x + dx, top + y + dy);
            const values_t b = neighbours_at(source, plane, left + x - dx, top + y - dy);
            const values_t signs = (value < a) - (value > a) + (value < b) - (value > b);
            which = (signs + V(2) + (signs > V(0))) | (signs == V(0));
            if (neighbours != 511)
                which |= ~(readable(neighbours, x + dx, y + dy, width, height)
                           & readable(neighbours, x - dx, y - dy, width, height));
        }
        if (has_unfiltered) {
            RESIDUAL kept[WIDTH];
            for (int i = 0; i < WIDTH; i++)
                kept[i] = edges[map_index(plan, plane, left + min(x + i, width - 1), top + y)] & UNFILTERED ? -1 : 0;
            which |= LOAD(kept);
        }
        values_t sum = value + (((which == V(0)) & V(offsets.x)) | ((which == V(1)) & V(offsets.y))
                                | ((which == V(2)) & V(offsets.z)) | ((which == V(3)) & V(offsets.w)));
        sum = MIN(sum, V(plane.largest));
        const VECTOR(SAMPLE) result = CONVERT(SAMPLE, MAX(sum, V(0)));
        STORE_FIRST(result, frame + index, width - x);
    }
}

INLINE void offset_batch(plan_t plan, global const short *edges, global const SAMPLE *source, global SAMPLE *frame,
                         int group) {
    const int count = HEADER(plan)->ctbs_count, batch = BATCH(SAO_BATCH, count, PLANES);
    const int first = group / PLANES * batch, end = min(first + batch, count);
    for (int address = first; address < end; address++)
        offset_ctb(plan, edges, source, frame, address, group % PLANES);
}

// `edges` is read only if the picture has lossless or unfiltered PCM blocks.
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void sao(plan_t plan, global const short *edges, global const SAMPLE *source, global SAMPLE *frame) {
    offset_batch(plan, edges, source, frame, GROUP);
}
