// What all stages share. The host puts the plan's structs and constants, the standard's tables,
// the sample format, the tuning parameters and dialect.cl in front of this file.
//
// Each stage is written for a work-group of LANES work-items that each hold a vector of WIDTH
// samples. A GPU gets many lanes and short vectors. A CPU gets one lane and long vectors, which
// turns the same source into plain SIMD loops with no barrier.

#define VECTOR(type) JOIN(type, WIDTH)
#define LOAD(pointer) LOAD_N(WIDTH, pointer)
#define STORE(vector, pointer) STORE_N(WIDTH, vector, pointer)

// Blocks are short rows far apart, which a CPU does not see coming. The block to the right is next.
#define PREFETCH_RIGHT(pointer) PREFETCH((size_t)(pointer) + 128)
#define CONVERT(type, vector) CONVERT_N(WIDTH, type, vector)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define LANE (LANES == 1 ? 0 : (int)get_local_id(0))
#define SYNC() do { if (LANES > 1) barrier(CLK_LOCAL_MEM_FENCE); } while (0)
#define FOR_LANES(i, count) for (int i = LANE; i < (count); i += LANES)

// How many of `count` records a work-group takes, where `parts` groups work on each record. A CPU has
// the same number of groups for any picture (see CPU_GROUPS in program.py), and they share the records evenly.
#define BATCH(on_gpu, count, parts) (ON_CPU ? ((count) - 1) / (int)(get_num_groups(0) / (parts)) + 1 : (on_gpu))

// Cover a rectangle of any size with vectors. `span` is the usual width, in samples; neighbouring
// lanes take neighbouring vectors of a row.
#define LANES_ACROSS(span) (LANES == 1 ? 1 : MIN(LANES, MAX((span) / WIDTH, 1)))
#define FOR_VECTORS(x, y, width, height, span) \
    for (int y = LANE / LANES_ACROSS(span); y < (height); y += LANES / LANES_ACROSS(span)) \
        for (int x = LANE % LANES_ACROSS(span) * WIDTH; x < (width); x += LANES_ACROSS(span) * WIDTH)

// Store the first `count` samples of a vector. `count` is even.
#define STORE_FIRST_4(v, p, count) \
    do { if ((count) >= 4) STORE_N(4, v, p); else STORE_N(2, (v).lo, p); } while (0)
#define STORE_FIRST_8(v, p, count) \
    do { \
        if ((count) >= 8) STORE_N(8, v, p); \
        else { \
            STORE_FIRST_4((v).lo, p, count); \
            if ((count) > 4) STORE_N(2, (v).hi.lo, (p) + 4); \
        } \
    } while (0)
#define STORE_FIRST_16(v, p, count) \
    do { \
        if ((count) >= 16) STORE_N(16, v, p); \
        else { \
            STORE_FIRST_8((v).lo, p, count); \
            if ((count) > 8) STORE_FIRST_8((v).hi, (p) + 8, (count) - 8); \
        } \
    } while (0)
#define STORE_FIRST(v, p, count) JOIN(STORE_FIRST_, WIDTH)(v, p, count)

typedef global const uchar *plan_t;
#define HEADER(plan) ((global const header_t *)(plan))
#define SECTION(plan, type, name) ((global const type *)((plan) + HEADER(plan)->name##_offset))

#define PLANES (CHROMA_FORMAT ? 3 : 1)

typedef struct {
    int origin, pitch, width, height, shift_x, shift_y, depth, largest;
} plane_t;

INLINE plane_t plane_of(plan_t plan, int index) {
    global const header_t *header = HEADER(plan);
    plane_t plane;
    plane.origin = index == 0 ? header->luma_origin : index == 1 ? header->cb_origin : header->cr_origin;
    plane.pitch = index ? header->chroma_pitch : header->luma_pitch;
    plane.shift_x = index && CHROMA_FORMAT < 3;
    plane.shift_y = index && CHROMA_FORMAT == 1;
    plane.width = header->width >> plane.shift_x;
    plane.height = header->height >> plane.shift_y;
    plane.depth = index ? BIT_DEPTH_CHROMA : BIT_DEPTH_LUMA;
    plane.largest = (1 << plane.depth) - 1;
    return plane;
}

// Where a sample of this plane lies in the maps of 4x4 luma blocks.
INLINE int map_index(plan_t plan, plane_t plane, int x, int y) {
    return (y << plane.shift_y >> 2) * HEADER(plan)->map_pitch + (x << plane.shift_x >> 2);
}
