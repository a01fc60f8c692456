// Kernels that only move memory. The prelude defines T, a vector of N words, and GROUP, STEPS and LOCAL_STEPS.
//
// A reading work-item adds up what it read, and stores the sum if it is at least `least`: a test asks
// for all sums and a timing for next to none, and the compiler cannot drop the loads.

#define SUM1(v) (v)
#define SUM2(v) ((v).x + (v).y)
#define SUM4(v) SUM2((v).lo + (v).hi)
#define SUM8(v) SUM4((v).lo + (v).hi)
#define SUM16(v) SUM8((v).lo + (v).hi)
#define SUM_OF(n, v) SUM##n(v)
#define SUM(n, v) SUM_OF(n, v)

#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
#define FIRST ((uint)(get_group_id(0) * GROUP * STEPS + get_local_id(0)))
#define KEEP(sum) if (SUM(N, sum) >= least) sums[get_global_id(0)] = SUM(N, sum)

// A work-item reads STEPS vectors, GROUP apart, so at each step a work-group reads one run.
KERNEL void read_linear(global const T *data, global uint *sums, uint least) {
    T sum = 0;
#pragma unroll
    for (uint i = 0; i < STEPS; i++) sum += data[FIRST + i * GROUP];
    KEEP(sum);
}

// As above, but neighbours in a work-group are `stride` vectors apart. An odd stride visits each vector
// once, and with a stride of 0 all read one address.
KERNEL void read_strided(global const T *data, global uint *sums, uint least, uint stride, uint mask) {
    T sum = 0;
#pragma unroll
    for (uint i = 0; i < STEPS; i++) sum += data[((FIRST + i * GROUP) * stride) & mask];
    KEEP(sum);
}

// A work-item fills STEPS vectors with their index; at each step a work-group writes one run.
KERNEL void write_linear(global T *data) {
#pragma unroll
    for (uint i = 0; i < STEPS; i++) data[FIRST + i * GROUP] = (T)(FIRST + i * GROUP);
}

// A work-group fills a tile in local memory; a work-item then reads LOCAL_STEPS vectors of it, from its own
// on, so neighbours are always in different banks. None is read twice, which a compiler would do once.
#define TILE (GROUP > LOCAL_STEPS ? GROUP : LOCAL_STEPS)
KERNEL void read_local(global const T *data, global uint *sums, uint least) {
    local T tile[TILE];
    uint own = get_local_id(0);
    for (uint i = 0; i < TILE / GROUP; i++) tile[own + i * GROUP] = data[own + i * GROUP];
    barrier(CLK_LOCAL_MEM_FENCE);
    T sum = 0;
#pragma unroll
    for (uint i = 0; i < LOCAL_STEPS; i++) sum += tile[(own + i) % TILE];
    KEEP(sum);
}
