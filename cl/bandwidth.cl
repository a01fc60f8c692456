// Kernels that only move memory. The prelude defines GROUP, STEPS, LOCAL_STEPS and TILE.
//
// A reading work-item adds up what it read, and stores the sum if it is at least `least`: a test asks
// for all sums and a timing for next to none, and the compiler cannot drop the loads.

#define SUM1(v) (v)
#define SUM2(v) ((v).x + (v).y)
#define SUM4(v) SUM2((v).lo + (v).hi)
#define SUM8(v) SUM4((v).lo + (v).hi)
#define SUM16(v) SUM8((v).lo + (v).hi)

#define FIRST ((uint)(get_group_id(0) * GROUP * STEPS + get_local_id(0)))
#define KEEP(sum) if ((sum) >= least) sums[get_global_id(0)] = (sum)

#define KERNELS(N, T)                                                                                 \
    /* A work-item reads STEPS vectors, GROUP apart, so at each step a work-group reads one run. */   \
    kernel void read_linear##N(global const T *data, global uint *sums, uint least)                   \
    {                                                                                                 \
        T sum = 0;                                                                                    \
        _Pragma("unroll") for (uint i = 0; i < STEPS; i++)                                            \
            sum += data[FIRST + i * GROUP];                                                           \
        KEEP(SUM##N(sum));                                                                            \
    }                                                                                                 \
                                                                                                      \
    /* As above, but neighbours in a work-group are `stride` vectors apart. An odd stride visits */   \
    /* each vector once, and with a stride of 0 all read one address. */                              \
    kernel void read_strided##N(global const T *data, global uint *sums, uint least, uint stride,     \
                                uint mask)                                                            \
    {                                                                                                 \
        T sum = 0;                                                                                    \
        _Pragma("unroll") for (uint i = 0; i < STEPS; i++)                                            \
            sum += data[((FIRST + i * GROUP) * stride) & mask];                                       \
        KEEP(SUM##N(sum));                                                                            \
    }                                                                                                 \
                                                                                                      \
    /* A work-item fills STEPS vectors with their index; at each step a work-group writes one run. */ \
    kernel void write_linear##N(global T *data)                                                       \
    {                                                                                                 \
        _Pragma("unroll") for (uint i = 0; i < STEPS; i++)                                            \
            data[FIRST + i * GROUP] = (T)(FIRST + i * GROUP);                                         \
    }                                                                                                 \
                                                                                                      \
    /* A work-group puts one vector a work-item in local memory; a work-item then reads */            \
    /* LOCAL_STEPS of them, from its own on, so neighbours are always in different banks. */          \
    kernel void read_local##N(global const T *data, global uint *sums, uint least)                    \
    {                                                                                                 \
        local T tile[GROUP];                                                                          \
        uint own = get_local_id(0);                                                                   \
        tile[own] = data[own];                                                                        \
        barrier(CLK_LOCAL_MEM_FENCE);                                                                 \
        T sum = 0;                                                                                    \
        _Pragma("unroll") for (uint i = 0; i < LOCAL_STEPS; i++)                                      \
            sum += tile[(own + i) % GROUP];                                                           \
        KEEP(SUM##N(sum));                                                                            \
    }

KERNELS(1, uint)
KERNELS(2, uint2)
KERNELS(4, uint4)
KERNELS(8, uint8)
KERNELS(16, uint16)

// A work-item moves one word of a square matrix. A work-group reads rows of a tile and writes
// columns, so its writes are a whole row apart.
kernel void transpose_direct(global const uint *source, global uint *target)
{
    uint x = get_global_id(0), y = get_global_id(1), side = get_global_size(0);
    target[x * side + y] = source[y * side + x];
}

// A work-item moves one word. A work-group turns its tile in local memory, so that it both reads and
// writes rows. The spare column keeps the words of a column in different banks.
kernel void transpose_local(global const uint *source, global uint *target)
{
    local uint tile[TILE][TILE + 1];
    uint x = get_local_id(0), y = get_local_id(1), side = get_global_size(0);
    uint left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    tile[y][x] = source[(top + y) * side + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    target[(left + y) * side + top + x] = tile[x][y];
}
