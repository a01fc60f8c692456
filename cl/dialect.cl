// How to say a few things so that every driver's compiler makes good code of them. The host defines ON_CPU.

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

// For AMD's GPUs, clang would leave the larger functions as calls, with their structs in scratch memory.
// Not for every clang: Oclgrind 21.10 cannot run what it makes of this.
#if defined(__AMDGPU__) || (ON_CPU && defined(__clang__))
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

// PoCL's library versions of these fall apart into scalars. Nor may a wide vector go to any other library
// function: on Zen 4, PoCL 3 compiles for AVX2 but links its AVX-512 library, which passes them differently.
#if ON_CPU && defined(__clang__)
#define LOAD_N(n, pointer) \
    ({ __typeof__(JOIN(vload, n)(0, pointer)) loaded; __builtin_memcpy(&loaded, pointer, sizeof loaded); loaded; })
#define STORE_N(n, vector, pointer) \
    do { __typeof__(+(vector)) stored = vector; __builtin_memcpy(pointer, &stored, sizeof stored); } while (0)
#define CONVERT_N(n, type, vector) __builtin_convertvector(vector, JOIN(type, n))
#else
#define LOAD_N(n, pointer) JOIN(vload, n)(0, pointer)
#define STORE_N(n, vector, pointer) JOIN(vstore, n)(vector, 0, pointer)
#define CONVERT_N(n, type, vector) JOIN(convert_, JOIN(type, n))(vector)
#endif

// SPIR-V has no such instruction, and Mesa's translator ends the process on meeting it.
#if ON_CPU && defined(__clang__) && !defined(__SPIR__) && !defined(__SPIRV__)
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer))
#else
#define PREFETCH(pointer)
#endif

// The work-group's number. PoCL 7.1 puts barriers of its own into loops that all work-items run alike, and can
// then run the step of an outer loop twice, past its bound. It leaves alone what depends on the global id, and
// with one lane that is the same number. This can go when tests/stages/test_implicit_barriers.py passes without.
#define GROUP ((int)(LANES == 1 ? get_global_id(0) : get_group_id(0)))
