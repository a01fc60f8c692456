// Intra sample prediction (8.4.4.2), with the residual added.
//
// A team of work-items makes one block at a time. They gather the neighbouring samples into a line
// in local memory, from the bottom left up to the corner at index 2N and on to the top right, then
// smooth it and lay it out for the mode. Then a work-item predicts and stores four samples.
//
// Blocks depend on each other, and INTRA_SCHEDULE says how that is honoured:
//   IN_ORDER      a work-group takes all blocks of one plane, in decoding order. For CPUs.
//   BY_WAVE       a launch for each wave of CTBs that need none of each other, and a work-group for each
//                 plane of those. Its blocks come in generations, and the group divides into teams that
//                 make one each. A barrier shows them to the next generation. Any device can do this.
//   BY_TICKET     one launch. Work-groups draw blocks in the plan's order from a counter, so whatever
//                 a block waits for is already running. A block posts its last row and column to a
//                 mailbox, each sample in one word with this launch's stamp, and readers poll those
//                 words: no fence is needed. OpenCL 1.2 does not promise that this works.
//
// With SCREEN_CONTENT, a block may be a COPY of any part of the picture that comes before it, so each posts
// all its samples. A work-item then predicts four, each by the prediction block that it lies in.

#undef LANES
#undef WIDTH
#define LANES INTRA_LANES
#define WIDTH 4

#ifndef MOST_POLLS
#define MOST_POLLS (1 << 22)
#endif

typedef struct {
    plan_t plan;
    global const RESIDUAL *residuals;
    global const short *edges;
    global SAMPLE *picture;
    global volatile uint *mailbox;  // words 0 and 1 are the ticket counter and the fault flag
    uint stamp;
    int lane, lanes;  // in the team, which but for waves is the whole group
    local SAMPLE *ctb;  // with HAS_CTB
    int ctb_x, ctb_y;
} scene_t;

#define FOR_TEAM(i, count) for (int i = scene.lane; i < (count); i += scene.lanes)
#define TEAMS (INTRA_SCHEDULE == BY_WAVE ? MIN(INTRA_TEAMS, LANES) : 1)
#define IDLE_LANE 256  // past any block's work

// A copy of the CTB in local memory. Each row has room for the sample before it, and the row above comes last.
#define HAS_CTB (INTRA_SCHEDULE == BY_WAVE && INTRA_USES_LOCAL)
#define CTB_PITCH (4 + 64)
#define CTB_SIZE (64 * CTB_PITCH + 4 + 64 + 32)
INLINE local SAMPLE *in_ctb(scene_t scene, int x, int y) {
    return scene.ctb + (y < scene.ctb_y ? 64 : y - scene.ctb_y) * CTB_PITCH + 4 + x - scene.ctb_x;
}

#if SCREEN_CONTENT
INLINE int row_post(plane_t plane, int x, int y) { return 2 + plane.origin + y * plane.pitch + x; }
#define column_post row_post
#else
// A word for each sample of every fourth row, interleaved with one for each of every fourth column.
INLINE int row_post(plane_t plane, int x, int y) { return 2 + 2 * (plane.origin / 4 + (y >> 2) * plane.pitch + x); }
INLINE int column_post(plane_t plane, int x, int y) { return row_post(plane, (x & ~3) | (y & 3), y) + 1; }
#endif

// If this launch makes the sample, it comes in one of these two words.
INLINE int sample_at(scene_t scene, plane_t plane, int x, int y, int one, int other) {
#if INTRA_SCHEDULE == BY_TICKET
    if (scene.edges[map_index(scene.plan, plane, x, y)] & (IS_INTRA | IS_SCREEN_CODED)) {
        for (int polls = 0; polls < MOST_POLLS; polls++) {
            const uint a = scene.mailbox[one], b = scene.mailbox[other];
            if (a >> 16 == scene.stamp) return a & 0xFFFF;
            if (b >> 16 == scene.stamp) return b & 0xFFFF;
            if ((polls & 1023) == 1023 && scene.mailbox[1]) break;
        }
        scene.mailbox[1] = 1;
        return 0;
    }
#endif
    return scene.picture[plane.origin + y * plane.pitch + x];
}

INLINE int neighbour(scene_t scene, plane_t plane, intra_block_t block, int index) {
    const int twice = 2 << block.log2_size;
    const int x = block.x - 1 + MAX(index - twice, 0), y = block.y - 1 + MAX(twice - index, 0);
    if (HAS_CTB) return *in_ctb(scene, x, y);
    // The corner may be on its block's last row, or on its last column.
    const int one = index < twice ? column_post(plane, x, y) : row_post(plane, x, y);
    return sample_at(scene, plane, x, y, one, index == twice ? column_post(plane, x, y) : one);
}

// A bit for each run of the line: four samples each, but for the corner.
INLINE ulong available_runs(scene_t scene, plane_t plane, intra_block_t block) {
    const int units = 1 << (block.log2_size - 2), corner = 2 * units;
    ulong runs = ((1UL << (block.left >> 2)) - 1) << (corner - (block.left >> 2));
    runs |= (ulong)((block.flags & HAS_CORNER) != 0) << corner;
    runs |= (block.flags & HAS_TOP ? (1UL << units) - 1 : 0) << (corner + 1);
    runs |= ((1UL << (block.top_right >> 2)) - 1) << (corner + 1 + units);
    if (HEADER(scene.plan)->constrained_intra_pred) {
        for (int run = 0; run <= 2 * corner; run++) {
            const int x = block.x - 1 + 4 * MAX(run - corner, 0), y = block.y - 1 + 4 * MAX(corner - run, 0);
            if (runs >> run & 1 && !(scene.edges[map_index(scene.plan, plane, x, y)] & IS_INTRA)) runs ^= 1UL << run;
        }
    }
    return runs;
}

INLINE int first_of_run(int run, int corner) { return 4 * run - (run > corner ? 3 : 0); }
INLINE int last_of_run(int run, int corner) { return 4 * run + (run < corner ? 3 : 0); }

// 8.4.4.2.2: an unavailable sample is the nearest available one before it, or else the first.
INLINE void gather(scene_t scene, plane_t plane, intra_block_t block, local int *line) {
    const int size = 1 << block.log2_size, corner = size >> 1;
    const ulong runs = available_runs(scene, plane, block), lowest = runs & -runs;
    if (!runs) {
        FOR_TEAM(i, 4 * size + 1) line[i] = block.mode == PCM ? 0 : 1 << (plane.depth - 1);
        return;
    }
    const int first = first_of_run(63 - clz(lowest), corner), last = last_of_run(63 - clz(runs), corner);
    const bool has_gaps = (runs + lowest) & runs;
    if (LANES == 1 && INTRA_SCHEDULE == IN_ORDER && !has_gaps) {  // a lone work-item copies run by run
        global const SAMPLE *origin = scene.picture + plane.origin + (block.y - 1) * plane.pitch + block.x - 1;
        for (int i = first; i <= min(last, 2 * size); i++) line[i] = origin[(2 * size - i) * plane.pitch];
        for (int i = max(first, 2 * size + 1); i < last; i += 4)
            STORE(CONVERT(int, LOAD(origin + i - 2 * size)), line + i);
        for (int i = 0; i < first; i++) line[i] = line[first];
        for (int i = last + 1; i <= 4 * size; i++) line[i] = line[last];
        return;
    }
    FOR_TEAM(i, 4 * size + 1) {
        int index = MIN(MAX(i, first), last);
        if (has_gaps) {
            const int run = (index + (index > 2 * size ? 3 : 0)) >> 2;
            index = min(index, last_of_run(63 - clz(runs & ((2UL << run) - 1)), corner));
        }
        line[i] = neighbour(scene, plane, block, index);
    }
}

// 8.4.4.2.3
INLINE int smoothed(local const int *line, int i, int size, bool smooths, bool strongly) {
    if (!smooths || i == 0 || i == 4 * size) return line[i];
    if (!strongly) return (line[i - 1] + 2 * line[i] + line[i + 1] + 2) >> 2;
    const int step = abs(i - 64);
    return ((64 - step) * line[64] + step * line[i < 64 ? 0 : 128] + 32) >> 6;
}

// Index 0 of `ref` is the corner. Planar and DC get the line; angular modes get ref[] of 8.4.4.2.6.
INLINE void lay_out(scene_t scene, intra_block_t block, local const int *line, local int *ref) {
    const int size = 1 << block.log2_size, angle = INTRA_ANGLE[block.mode % PCM];
    const bool smooths = block.flags & SMOOTHED;
    const bool strongly = smooths && size == 32 && block.plane == 0 && HEADER(scene.plan)->strong_intra_smoothing
        && max(abs(line[64] + line[0] - 2 * line[32]), abs(line[64] + line[128] - 2 * line[96]))
            < 1 << (BIT_DEPTH_LUMA - 5);
    if (block.mode <= DC || block.mode == PCM) {
        FOR_TEAM(i, 2 * size + 3) ref[i - size - 1] = smoothed(line, size - 1 + i, size, smooths, strongly);
        return;
    }
    const int direction = block.mode >= 18 ? 1 : -1, inverse = INVERSE_ANGLE[block.mode];
    const int first = angle < 0 ? (size * angle >> 5) + 1 : 0, last = angle > 0 ? 2 * size : size;
    FOR_TEAM(i, last - first + 2) {
        const int x = first + i, along = x >= 0 ? min(x, last) : -((x * inverse + 128) >> 8);
        ref[x] = smoothed(line, 2 * size + direction * along, size, smooths, strongly);
    }
}

INLINE int4 predict(intra_block_t block, local const int *line, local const int *ref, int dc, int x, int y) {
    const int size = 1 << block.log2_size;
    const int4 xs = x + (int4)(0, 1, 2, 3);
    const bool filters_edge = block.flags & EDGE_FILTERED;
    if (block.mode == PLANAR) {
        const int4 across = (size - 1 - xs) * ref[-1 - y] + (xs + 1) * ref[size + 1];
        const int4 down = (size - 1 - y) * LOAD_N(4, ref + 1 + x) + (y + 1) * ref[-size - 1];
        return (across + down + size) >> (block.log2_size + 1);
    }
    if (block.mode == DC || block.mode == PCM) {
        int4 value = dc;
        if (filters_edge && y == 0) value = (LOAD_N(4, ref + 1 + x) + 3 * dc + 2) >> 2;
        if (filters_edge && x == 0) value.x = (ref[-1 - y] + (y ? dc : ref[1]) + 2 * dc + 2) >> 2;
        return value;
    }
    const int angle = INTRA_ANGLE[block.mode];
    const int4 distance = (block.mode >= 18 ? (int4)(y + 1) : xs + 1) * angle, fraction = distance & 31;
    int4 near, far;
    if (block.mode >= 18) {
        near = LOAD_N(4, ref + x + (distance.x >> 5) + 1);
        far = LOAD_N(4, ref + x + (distance.x >> 5) + 2);
    } else {
        const int4 at = y + (distance >> 5) + 1;
        near = (int4)(ref[at.x], ref[at.y], ref[at.z], ref[at.w]);
        far = (int4)(ref[at.x + 1], ref[at.y + 1], ref[at.z + 1], ref[at.w + 1]);
    }
    int4 value = near + ((fraction * (far - near) + 16) >> 5);
    if (filters_edge && angle == 0) {
        const int largest = (1 << BIT_DEPTH_LUMA) - 1;
        if (block.mode == 26 && x == 0) value.x = clamp(ref[1] + ((line[2 * size - 1 - y] - ref[0]) >> 1), 0, largest);
        if (block.mode == 10 && y == 0)  // Oclgrind clamps a vector wrongly between scalars
            value = clamp(ref[1] + ((LOAD_N(4, line + 2 * size + 1 + x) - ref[0]) >> 1), (int4)0, (int4)largest);
    }
    return value;
}

INLINE int4 residual_of(scene_t scene, intra_block_t block, int vector) {
    const bool exists = block.residual >= 0 && vector < 1 << (2 * block.log2_size - 2);
    return exists ? CONVERT(int, ((global const VECTOR(RESIDUAL) *)(scene.residuals + block.residual))[vector]) : 0;
}

// 8.6.7, for four samples at x and y within the block.
INLINE void construct(scene_t scene, plane_t plane, intra_block_t block, int x, int y, int4 value) {
    value = MIN(value, (int4)plane.largest);
    value = MAX(value, (int4)0);
#if INTRA_SCHEDULE == BY_TICKET
    const int size = 1 << block.log2_size, step = SCREEN_CONTENT ? 1 : 2;
    const uint4 post = as_uint4(value) | scene.stamp << 16;
    if (!SCREEN_CONTENT && x == size - 4) scene.mailbox[column_post(plane, block.x + x, block.y + y)] = post.w;
    if (SCREEN_CONTENT || y == size - 1) {
        global volatile uint *row = scene.mailbox + row_post(plane, block.x + x, block.y + y);
        row[0] = post.x, row[step] = post.y, row[2 * step] = post.z, row[3 * step] = post.w;
    }
#endif
    global SAMPLE *target = scene.picture + plane.origin + (block.y + y) * plane.pitch + block.x + x;
    if (x == 0) PREFETCH_RIGHT(target);
    *(global VECTOR(SAMPLE) *)target = CONVERT(SAMPLE, value);
    if (HAS_CTB) *(local VECTOR(SAMPLE) *)in_ctb(scene, block.x + x, block.y + y) = CONVERT(SAMPLE, value);
}

#if SCREEN_CONTENT
// 8.5.3.3 for the sample at x and y of the plane. `unit` is the first prediction block of its coding unit.
INLINE int copied(scene_t scene, plane_t plane, int plane_index, global const prediction_block_t *unit, int x, int y) {
    const int luma_x = x << plane.shift_x, luma_y = y << plane.shift_y;
    while (luma_x >= unit->x + unit->width || luma_y >= unit->y + unit->height) unit++;
    if (!(unit->flags & COPIED)) return scene.picture[plane.origin + y * plane.pitch + x];
    if (unit->flags & STRAY) return 1 << (plane.depth - 1);
    global const slice_t *slice = SECTION(scene.plan, slice_t, slices) + unit->slice;
    const weighting_t weighting = weighting_of(scene.plan, *unit, slice->weights, plane_index, plane.depth);
    int total = weighting.rounding;
    for (int which = 0; which < 2; which++) {
        int value = 0;
#define MADE(x, y) sample_at(scene, plane, x, y, row_post(plane, x, y), row_post(plane, x, y))
        if (unit->slot[which] == slice->own_slot) INTERPOLATE(value, MADE, plane, plane_index > 0, unit->mv[which], x, y);
        else if (unit->slot[which] >= 0) value = scene.residuals[half_index(scene.plan, plane, x, y)] + HALF_OFFSET;
        total += value * (which ? weighting.w1 : weighting.w0);
    }
    const int value = (total >> weighting.shift) + weighting.offset;
    return MAX(MIN(value, plane.largest), 0);
}

INLINE void copy(scene_t scene, plane_t plane, intra_block_t block) {
    global const prediction_block_t *unit
        = SECTION(scene.plan, prediction_block_t, prediction_blocks) + (block.top_right << 15 | block.left);
    FOR_TEAM(vector, 1 << (2 * block.log2_size - 2)) {
        const int x = 4 * vector & ((1 << block.log2_size) - 1), y = 4 * vector >> block.log2_size;
        int4 value = 0;
        for (int i = 0; i < 4; i++)
            value = (int4)(value.yzw, copied(scene, plane, block.plane, unit, block.x + x + i, block.y + y));
        construct(scene, plane, block, x, y, value + residual_of(scene, block, vector));
    }
}
#endif

// All work-items pass its barriers, whatever the block. `residual` is this one's first, which may still be on its way.
INLINE void reconstruct(scene_t scene, plane_t plane, intra_block_t block, int4 residual, local int *line, local int *ref) {
    const int size = 1 << block.log2_size;
    const bool is_copy = SCREEN_CONTENT && block.mode == COPY;
    if (!is_copy) gather(scene, plane, block, line);
    SYNC();
    if (!is_copy) lay_out(scene, block, line, ref);
    SYNC();
#if SCREEN_CONTENT
    if (is_copy) copy(scene, plane, block);
#endif
    int dc = 0;
    if (block.mode == DC) {
        int4 sum = 0;
        for (int i = 0; i < size; i += 4) sum += LOAD_N(4, ref - size + i) + LOAD_N(4, ref + 1 + i);
        dc = (sum.x + sum.y + sum.z + sum.w + size) >> (block.log2_size + 1);
    }
    FOR_TEAM(vector, is_copy ? 0 : size * size / 4) {
        const int x = 4 * vector & (size - 1), y = 4 * vector >> block.log2_size;
        const int4 value = predict(block, line, ref, dc, x, y) + residual;
        residual = residual_of(scene, block, vector + scene.lanes);
        construct(scene, plane, block, x, y, value);
    }
}

// A work-group's local memory.
typedef struct {
    int lines[TEAMS][4 * 32 + 1], refs[TEAMS][33 + 2 * 32 + 2];
#if INTRA_SCHEDULE == BY_WAVE
    intra_block_t blocks[MOST_BLOCKS_A_RUN];  // or each generation would begin with two waits for memory
    VECTOR(SAMPLE) ctb[HAS_CTB ? CTB_SIZE / 4 : 1];
#endif
    int ticket;
} intra_memory_t;

#if INTRA_SCHEDULE == BY_WAVE
// Of other CTBs, only what the run reads: the rest may be in the making.
INLINE void load_ctb(scene_t scene, plane_t plane, intra_run_t run) {
    global const SAMPLE *origin = scene.picture + plane.origin + run.y * plane.pitch + run.x;
    FOR_LANES(i, 64 + 1 + 64 + 32) {
        const int x = i < 64 ? -1 : i - 65, y = i < 64 ? i : -1;
        const int is_read = i < 64 ? run.reads_left >> (y >> 2) : run.reads_above >> ((x + 4) >> 2);
        if (is_read & 1) *in_ctb(scene, run.x + x, run.y + y) = origin[y * plane.pitch + x];
    }
    if (!HEADER(scene.plan)->prediction_blocks_count) return;
    const int side = 1 << HEADER(scene.plan)->ctb_log2;
    const int width = min(side >> plane.shift_x, plane.width - run.x), height = min(side >> plane.shift_y, plane.height - run.y);
#pragma unroll 8
    for (int turn = 0; turn < 64 * 16 / LANES; turn++) {
        const int x = (turn * LANES + LANE) % 16 * 4, y = (turn * LANES + LANE) / 16;
        if (x < width && y < height)
            *(local VECTOR(SAMPLE) *)in_ctb(scene, run.x + x, run.y + y) = *(global const VECTOR(SAMPLE) *)(origin + y * plane.pitch + x);
    }
}

// What a work-item does between two barriers, where the group takes `taken` blocks from `first` on.
typedef struct {
    int taken, team, lane, lanes;
    intra_block_t block;
    int4 residual;
} step_t;

INLINE step_t step_at(scene_t scene, local const intra_block_t *first) {
    step_t step;
    step.taken = min((first->flags >> PEERS_SHIFT) + 1, TEAMS);
    step.lanes = LANES >> (32 - clz(step.taken - 1));
    const int wanted = LANE >> (31 - clz(step.lanes));
    step.team = min(wanted, step.taken - 1);
    step.lane = wanted == step.team ? LANE & (step.lanes - 1) : IDLE_LANE;
    step.block = first[step.team];
    step.residual = residual_of(scene, step.block, step.lane);
    return step;
}
#endif

// The work of one of a picture's `groups` in this launch.
INLINE void predict_intra(scene_t scene, global uint *alarm, int launch, int group, int groups, local intra_memory_t *own) {
    const plan_t plan = scene.plan;
    global const intra_block_t *blocks = SECTION(plan, intra_block_t, intra_blocks);
    const int count = HEADER(plan)->intra_blocks_count;
#if INTRA_SCHEDULE == IN_ORDER
    for (int index = 0; index < count; index++)
        if (blocks[index].plane == group)
            reconstruct(scene, plane_of(plan, group), blocks[index], residual_of(scene, blocks[index], LANE), own->lines[0], own->refs[0] + 33);
#elif INTRA_SCHEDULE == BY_WAVE
    const intra_run_t run = SECTION(plan, intra_run_t, intra_runs)[launch + group];
    const plane_t plane = plane_of(plan, run.plane);
    const int length = run.end - run.begin;
    scene.ctb = (local SAMPLE *)own->ctb, scene.ctb_x = run.x, scene.ctb_y = run.y;
    FOR_LANES(index, length) own->blocks[index] = blocks[run.begin + index];
    if (HAS_CTB) load_ctb(scene, plane, run);
    if (LANES > 1) barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    step_t next = step_at(scene, own->blocks);
    for (int first = 0; first < length;) {
        const step_t step = next;
        first += step.taken;
        next = step_at(scene, own->blocks + min(first, length - 1));  // so that its residual is there in time
        scene.lane = step.lane, scene.lanes = step.lanes;
        reconstruct(scene, plane, step.block, step.residual, own->lines[step.team], own->refs[step.team] + 33);
        if (LANES > 1) barrier(HAS_CTB && !SCREEN_CONTENT ? CLK_LOCAL_MEM_FENCE : CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
#else
    for (;;) {
        if (LANE == 0) own->ticket = atomic_inc(scene.mailbox);
        SYNC();
        const int index = own->ticket;
        if (index >= count) break;
        const intra_block_t block = blocks[index];
        reconstruct(scene, plane_of(plan, block.plane), block, residual_of(scene, block, LANE), own->lines[0], own->refs[0] + 33);
    }
    if (scene.mailbox[1]) *alarm = 1;
    // The group that draws the very last ticket readies the counter for the next launch.
    if (LANE == 0 && own->ticket == count + groups - 1) atomic_xchg(scene.mailbox, 0);
#endif
}

// `launch` is the first run of a wave, or the stamp. `edges` is read for tickets and for
// constrained intra prediction. A wait that gave up sets `alarm`, which the host watches.
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void intra(plan_t plan, global const RESIDUAL *residuals, global const short *edges, global SAMPLE *picture,
           global uint *mailbox, global uint *alarm, int launch) {
    local intra_memory_t own;
    const scene_t scene = {plan, residuals, edges, picture, mailbox, launch, LANE, LANES};
    predict_intra(scene, alarm, launch, GROUP, get_num_groups(0), &own);
}
