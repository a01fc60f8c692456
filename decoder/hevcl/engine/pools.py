"""Who holds which picture and memory, and where they go back to. All of this needs the engine's mutex."""

from hevcl.engine.records import PARSE, PICTURE, PLAN_BLOCK, STREAM
from hevcl.engine.signals import submitter_to_wake
from hevcl.native.intrinsics import address_of, allocate_zeros, free, leading_zeros, record_at, size_of
from hevcl.native.locks import wake
from hevcl.native.marks import inlined, native
from hevcl.opencl.memory import MEMORY
from hevcl.opencl.storage import STORAGE
from hevcl.plan.records import REFERENCE_SLOTS

_SMALLEST_BLOCK = 16384  # from here on, every size class is whole pages
_CLASSES_A_DOUBLING = 4


@inlined
def parse_of(picture: PICTURE, plane: int) -> PARSE:
    return record_at(picture.parses + plane * size_of(PARSE), PARSE)


@native
def take_memory(stream: STREAM, pool: int) -> int:
    """Returns 0, and notes the need, if the pool is empty."""
    address = stream.pools[pool]
    if address:
        memory = record_at(address, MEMORY)
        stream.pools[pool], memory.holds = memory.next, 1
    else:
        stream.needs |= 1 << pool
    return address


@native
def release_memory(stream: STREAM, address: int) -> int:
    if address:
        memory = record_at(address, MEMORY)
        memory.holds -= 1
        if not memory.holds:
            memory.next, stream.pools[memory.pool] = stream.pools[memory.pool], address
            if stream.needs >> memory.pool & 1:  # no caller will supply it now, and so wake the submitter
                stream.needs &= ~(1 << memory.pool)
                wake(submitter_to_wake(stream.submitter))
    return 0


@native
def release_storage(stream: STREAM, storage: STORAGE) -> None:
    if storage.host != storage.device:
        release_memory(stream, storage.host)
    storage.host = storage.device = release_memory(stream, storage.device)


@native
def take_plan_block(stream: STREAM, nbytes: int) -> int:
    """Returns its address, or minus the bytes that a new slab must have, or 0 if memory has run out."""
    last = max(nbytes, _SMALLEST_BLOCK) - 1
    shift = 61 - leading_zeros(last)
    fitting, size = _CLASSES_A_DOUBLING * shift + (last >> shift), ((last >> shift) + 1) << shift
    for size_class in range(fitting, fitting + _CLASSES_A_DOUBLING):  # or idle blocks would pile up in each
        address = stream.free_plan_blocks[size_class]
        if address:
            stream.free_plan_blocks[size_class] = record_at(address, PLAN_BLOCK).next_free
            return address
    if stream.slab_next + size > stream.slab_end:
        return -size
    address = allocate_zeros(size_of(PLAN_BLOCK))
    if address:
        block = record_at(address, PLAN_BLOCK)
        block.address, block.nbytes, block.size_class = stream.slab_next, size, fitting
        block.next_cut, stream.plan_blocks = stream.plan_blocks, address
        stream.slab_next += size
    return address


@native
def release_picture(stream: STREAM, address: int) -> int:
    """The last hold frees it. It has let go of its own sources by then."""
    if address:
        picture = record_at(address, PICTURE)
        picture.holds -= 1
        if not picture.holds:
            release_storage(stream, picture.frame)
            release_storage(stream, picture.rgb)
            for plane in range(stream.planes):
                parse = parse_of(picture, plane)
                free(parse.job.data)
                free(parse.job.split)
                if parse.block:
                    block = record_at(parse.block, PLAN_BLOCK)
                    block.next_free = stream.free_plan_blocks[block.size_class]
                    stream.free_plan_blocks[block.size_class] = parse.block
            free(address_of(picture))
    return 0


@native
def release_sources(stream: STREAM, picture: PICTURE) -> None:
    for slot in range(REFERENCE_SLOTS):
        picture.sources[slot] = release_picture(stream, picture.sources[slot])


@native
def release_held(stream: STREAM) -> None:
    for place in range(stream.held_count):
        release_picture(stream, stream.held[place])
    stream.held_count = 0


@native
def release_shown(stream: STREAM) -> None:
    """Those of the last delivery, whose plans the caller has had time to read."""
    while stream.shown:
        address = stream.shown
        stream.shown = record_at(address, PICTURE).next
        release_picture(stream, address)
