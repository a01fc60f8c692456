// Block lists to maps of 4x4 luma blocks, and boundary strengths from them (8.7.2.3, 8.7.2.4).
//
// A work-group draws a batch of records: leaves first, then prediction blocks. Four neighbouring
// work-items share a record, so that a large block is no long chore for one of them.

#undef LANES
#define LANES MAPS_LANES
#define SHARERS MIN(LANES, 4)

INLINE void draw_batch(plan_t plan, global short *edges, global int *motion, int group) {
    global const header_t *header = HEADER(plan);
    const int pitch = header->map_pitch, leaves = header->leaves_count;
    const int count = leaves + header->prediction_blocks_count, batch = BATCH(MAPS_BATCH, count, 1);
    const int first = group * batch, end = min(first + batch, count);
    for (int index = first + LANE / SHARERS; index < end; index += LANES / SHARERS) {
        if (index < leaves) {
            const leaf_t leaf = SECTION(plan, leaf_t, leaves)[index];
            const int units = 1 << (leaf.log2_size - 2);
            for (int y = LANE % SHARERS; y < units; y += SHARERS) {
                global short *row = edges + ((leaf.y >> 2) + y) * pitch + (leaf.x >> 2);
                const short info = leaf.info & ~(y ? TOP_EDGE : TOP_INNER);
                const short opening = info & ~LEFT_INNER, rest = info & ~LEFT_EDGE;
                if (units == 1) *row = opening;
                else if (units == 2) *(global short2 *)row = (short2)(opening, rest);
                else for (int x = 0; x < units; x += 4)
                    *(global short4 *)(row + x) = (short4)(x ? rest : opening, rest, rest, rest);
            }
        } else {
            const int number = index - leaves;
            global const prediction_block_t *block = SECTION(plan, prediction_block_t, prediction_blocks) + number;
            const int width = block->width >> 2, height = block->height >> 2;
            global int *corner = motion + (block->y >> 2) * pitch + (block->x >> 2);
            for (int y = LANE % SHARERS; y < height; y += SHARERS) {
                int x = 0;
                for (; x + 4 <= width; x += 4) STORE_N(4, (int4)number, corner + y * pitch + x);
                for (; x < width; x++) corner[y * pitch + x] = number;
            }
        }
    }
}

kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void draw_maps(plan_t plan, global short *edges, global int *motion) {
    draw_batch(plan, edges, motion, GROUP);
}

// The same picture, and vectors less than a sample apart. Unused lists match each other.
INLINE bool lists_match(global const prediction_block_t *p, int p_list, global const prediction_block_t *q, int q_list) {
    const int a = p->mv[p_list], b = q->mv[q_list];
    const uint across = (short)a - (short)b + 3, down = (a >> 16) - (b >> 16) + 3;
    return (p->slot[p_list] == q->slot[q_list]) & (across < 7) & (down < 7);
}

// bS between the map entries `p` and `q`. `edge` is LEFT_EDGE or TOP_EDGE.
INLINE int boundary_strength(plan_t plan, global const short *edges, global const int *motion, int p, int q, int edge) {
    const int inner = edge == LEFT_EDGE ? LEFT_INNER : TOP_INNER;
    if (!(edges[q] & (edge | inner))) return 0;
    const int both = edges[p] | edges[q];
    if (both & IS_INTRA) return 2;
    if (edges[q] & edge && both & IS_CODED) return 1;
    if (motion[p] == motion[q]) return 0;
    global const prediction_block_t *blocks = SECTION(plan, prediction_block_t, prediction_blocks);
    global const prediction_block_t *a = blocks + motion[p], *b = blocks + motion[q];
    return !((lists_match(a, 0, b, 0) & lists_match(a, 1, b, 1)) || (lists_match(a, 0, b, 1) & lists_match(a, 1, b, 0)));
}
