// One work-item answers on one page: it reads the first word and writes that plus one to the second.
// A work-group is one work-item. Touching every page makes a driver that migrates pages move them all.
kernel void answer(global uint *words)
{
    global uint *page = words + get_global_id(0) * (4096 / sizeof(uint));
    page[1] = page[0] + 1;
}

// A work-item reads 16 vectors, and at each step its neighbours read the next ones. It hardly ever
// writes, but the compiler cannot know that.
kernel void read_all(global uint4 *vectors)
{
    uint4 sum = 0;
    for (size_t step = 0; step < 16; step++)
        sum += vectors[step * get_global_size(0) + get_global_id(0)];
    if (sum.x + sum.y + sum.z + sum.w == 0x48455643) vectors[get_global_id(0)] = sum;
}
