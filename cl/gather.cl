// Packs a strided view of bytes into consecutive ones.
//
// Work-groups take the rows in turn, so a launch of any size will do. Neighbouring work-items copy
// neighbouring elements of a row, of ELEMENT's size.

// `place` is the offset, then the strides of the three axes from the innermost, in bytes, then their lengths.
kernel void gather(global const uchar *source, long8 place, global ELEMENT *packed) {
    const long width = place.s4, height = place.s5, depth = place.s6;
    for (long row = get_group_id(0); row < height * depth; row += get_num_groups(0)) {
        global const uchar *from = source + place.s0 + row % height * place.s2 + row / height * place.s3;
        for (long x = get_local_id(0); x < width; x += get_local_size(0))
            packed[row * width + x] = *(global const ELEMENT *)(from + x * place.s1);
    }
}
