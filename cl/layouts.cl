// The same work on a square picture, done in ways to choose between. The prelude defines TILE, ROWS and
// PADDING. A work-group has TILE by ROWS work-items, and covers a tile of TILE by TILE.

#define LEFT ((uint)get_group_id(0) * TILE)
#define TOP ((uint)get_group_id(1) * TILE)
#define SIDE ((uint)get_global_size(0))
#define X ((uint)get_local_id(0))
#define FOR_ROWS(y) _Pragma("unroll") for (uint y = get_local_id(1), turn = 0; turn < TILE / ROWS; turn++, y += ROWS)

// A work-group reads rows of words and writes columns, so its writes are a whole row apart.
kernel void transpose_direct(global const uint *source, global uint *target) {
    FOR_ROWS(y) target[(LEFT + X) * SIDE + TOP + y] = source[(TOP + y) * SIDE + LEFT + X];
}

// A work-group turns its tile in local memory, so that it both reads and writes rows. A spare column keeps
// the words of a column in different banks.
kernel void transpose_local(global const uint *source, global uint *target) {
    local uint tile[TILE][TILE + PADDING];
    FOR_ROWS(y) tile[y][X] = source[(TOP + y) * SIDE + LEFT + X];
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_ROWS(y) target[(LEFT + y) * SIDE + TOP + X] = tile[X][y];
}

// The mean of the 5x5 bytes around each, with the picture's edges repeated.
#define REACH 2
#define AREA ((2 * REACH + 1) * (2 * REACH + 1))
#define WITHIN(i) ((i) < 0 ? 0 : (i) < (int)SIDE ? (i) : (int)SIDE - 1)
#define SAMPLE_AT(x, y) source[WITHIN((int)(y) - REACH) * SIDE + WITHIN((int)(x) - REACH)]
#define FOR_AREA(i, j) \
    _Pragma("unroll") for (uint j = 0; j <= 2 * REACH; j++) _Pragma("unroll") for (uint i = 0; i <= 2 * REACH; i++)

// Each work-item reads all its neighbours itself, and relies on the cache.
kernel void filter_direct(global const uchar *source, global uchar *target) {
    FOR_ROWS(y) {
        uint sum = 0;
        FOR_AREA(i, j) sum += SAMPLE_AT(LEFT + X + i, TOP + y + j);
        target[(TOP + y) * SIDE + LEFT + X] = sum / AREA;
    }
}

// The work-group first fetches its tile and the border around it together, each byte once.
#define WINDOW (TILE + 2 * REACH)
kernel void filter_local(global const uchar *source, global uchar *target) {
    local uchar window[WINDOW * WINDOW];
    for (uint at = get_local_id(1) * TILE + X; at < WINDOW * WINDOW; at += TILE * ROWS)
        window[at] = SAMPLE_AT(LEFT + at % WINDOW, TOP + at / WINDOW);
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_ROWS(y) {
        uint sum = 0;
        FOR_AREA(i, j) sum += window[(y + j) * WINDOW + X + i];
        target[(TOP + y) * SIDE + LEFT + X] = sum / AREA;
    }
}

// A work-item takes four pixels of three bytes, and stores the sums of their first `components`. These kernels
// are launched along a line. Planes follow each other.
#define PIXELS(name, components) \
    kernel void planar_##name(global const uchar4 *source, global uchar4 *target) { \
        const uint at = get_global_id(0), plane = get_global_size(0); \
        target[at] = components == 1 ? source[at] : source[at] + source[plane + at] + source[2 * plane + at]; \
    } \
    kernel void interleaved_##name(global const uchar4 *source, global uchar4 *target) { \
        const uint at = get_global_id(0); \
        const uchar4 a = source[3 * at], b = source[3 * at + 1], c = source[3 * at + 2]; \
        const uchar4 first = (uchar4)(a.x, a.w, b.z, c.y), second = (uchar4)(a.y, b.x, b.w, c.z); \
        target[at] = components == 1 ? first : first + second + (uchar4)(a.z, b.y, c.x, c.w); \
    }

PIXELS(one, 1)
PIXELS(all, 3)
