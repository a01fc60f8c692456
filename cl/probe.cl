// One work-item answers on one page: it reads the first word and writes that plus one to the second.
// A work-group is one work-item. Touching every page makes a driver that migrates pages move them all.
kernel void answer(global uint *words)
{
    global uint *page = words + get_global_id(0) * (4096 / sizeof(uint));
    page[1] = page[0] + 1;
}
