// Packs a strided view of bytes into consecutive ones.
//
// A work-item copies one element of ELEMENT's size. Neighbouring work-items take neighbouring
// elements of a row; the driver chooses the work-groups, which share nothing.

// `place` is the offset, then the strides of the three axes from the innermost, in bytes.
kernel void gather(global const uchar *source, long4 place, global ELEMENT *packed) {
    const long x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    packed[(z * get_global_size(1) + y) * get_global_size(0) + x] =
        *(global const ELEMENT *)(source + place.s0 + x * place.s1 + y * place.s2 + z * place.s3);
}
