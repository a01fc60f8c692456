// The stages for a bundle: small pictures, of any streams, that share each launch. For a GPU only.
//
// The work-groups of a launch are those of the first picture, then those of the second, and so on; `ends` says
// where each picture's groups end. A group finds its picture, and then does what it would in that stage's own
// kernel. Each picture has a part of `scratch`, and is built there until SAO writes its frame.

typedef struct {
    int index, group, groups;  // the picture's place in the bundle, and this group's among those that it has
    plan_t plan;
    global uchar *scratch;
} member_t;

#define SCRATCH(member, type, name) ((global type *)(member.scratch + SCRATCH_##name))

INLINE member_t member_of(global const bundle_t *bundle, global uchar *scratch, int16 all_ends) {
    int ends[MOST_MEMBERS], index = 0, first = 0, end = INT_MAX;
    vstore16(all_ends, 0, ends);
#pragma unroll
    for (int i = 0; i < MOST_MEMBERS; i++) {
        if (ends[i] <= GROUP) index++, first = ends[i];
        else end = min(end, ends[i]);
    }
    const member_t member = {index, GROUP - first, end - first, (plan_t)bundle + bundle->plans[index],
                             scratch + index * SCRATCH_BYTES};
    return member;
}

#define BUNDLE global const bundle_t *bundle, global uchar *scratch, int16 ends
#define SIXTEEN(type, r) \
    type r##0, type r##1, type r##2, type r##3, type r##4, type r##5, type r##6, type r##7, \
    type r##8, type r##9, type r##10, type r##11, type r##12, type r##13, type r##14, type r##15

#undef LANES
#define LANES MAPS_LANES
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void draw_maps_of_bundle(BUNDLE) {
    const member_t m = member_of(bundle, scratch, ends);
    draw_batch(m.plan, SCRATCH(m, short, EDGES), SCRATCH(m, int, MOTION), m.group);
}

// The bundle says which of these 64 pictures each member has in each of its slots.
typedef global const SAMPLE *reference_t;
#define PICK_OF_64(n) PICK_OF_4((n) >> 4, PICK(n, a), PICK(n, b), PICK(n, c), PICK(n, d))

#undef LANES
#define LANES INTER_LANES
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void inter_of_bundle(BUNDLE, SIXTEEN(reference_t, a), SIXTEEN(reference_t, b), SIXTEEN(reference_t, c),
                     SIXTEEN(reference_t, d)) {
    local RESIDUAL window[WINDOW_SIZE], rows[ROWS_SIZE];
    const member_t m = member_of(bundle, scratch, ends);
    const int first = m.group / PLANES * INTER_BATCH, end = min(first + INTER_BATCH, HEADER(m.plan)->prediction_blocks_count);
    for (int index = first; index < end; index++) {
        const prediction_block_t block = SECTION(m.plan, prediction_block_t, prediction_blocks)[index];
        const int one = bundle->references[m.index][SLOT_OF(block, 0)], other = bundle->references[m.index][SLOT_OF(block, 1)];
        predict_plane(m.plan, block, m.group % PLANES, PICK_OF_64(one), PICK_OF_64(other), SCRATCH(m, SAMPLE, PICTURE),
                      window, rows);
    }
}

#undef LANES
#define LANES TRANSFORM_LANES
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void transform_of_bundle(BUNDLE, global const int *matrices) {
    local int tiles[TRANSFORM_TILES];
    const member_t m = member_of(bundle, scratch, ends);
    transform_batch(m.plan, matrices, SCRATCH(m, RESIDUAL, RESIDUALS), SCRATCH(m, SAMPLE, PICTURE), true, m.group, tiles);
}

// `launch` is the wave's number, or the stamp.
#undef LANES
#define LANES INTRA_LANES
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void intra_of_bundle(BUNDLE, global uint *alarm, int launch) {
    local intra_memory_t own;
    const member_t m = member_of(bundle, scratch, ends);
    const scene_t scene = {m.plan, SCRATCH(m, RESIDUAL, RESIDUALS), SCRATCH(m, short, EDGES), SCRATCH(m, SAMPLE, PICTURE),
                           SCRATCH(m, uint, MAILBOX), launch, LANE, LANES};
    if (INTRA_SCHEDULE == BY_WAVE && launch) launch = SECTION(m.plan, int, waves)[launch - 1];
    predict_intra(scene, alarm, launch, m.group, m.groups, &own);
}

#undef LANES
#define LANES DEBLOCK_LANES
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void deblock_of_bundle(BUNDLE) {
    DECLARE_TILE(tile);
    const member_t m = member_of(bundle, scratch, ends);
    const int across = HEADER(m.plan)->width / 8 / DEBLOCK_BATCH + 1;
    filter_batch(m.plan, SCRATCH(m, short, EDGES), SCRATCH(m, int, MOTION), SCRATCH(m, SAMPLE, PICTURE),
                 0, HEADER(m.plan)->height, m.group / across, m.group % across, tile);
}

// For a picture without SAO, this is the copy into its frame.
#undef LANES
#define LANES SAO_LANES
kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void sao_of_bundle(BUNDLE, SIXTEEN(global SAMPLE *, frame)) {
    const member_t m = member_of(bundle, scratch, ends);
    offset_batch(m.plan, SCRATCH(m, short, EDGES), SCRATCH(m, SAMPLE, PICTURE), PICK(m.index, frame), m.group);
}
