"""Makes the engine's own copy of a coded picture, and links it to the pictures that it names."""

from hevcl.engine import budget
from hevcl.engine.parsing import push
from hevcl.engine.pools import parse_of, release_picture
from hevcl.engine.records import ENGINE, PARSE, PICTURE, STREAM
from hevcl.entropy.state import JOB
from hevcl.native.intrinsics import (
    address_of,
    allocate_zeros,
    array_at,
    copy_bytes,
    copy_record,
    field_address,
    free,
    reallocate,
    record_at,
    size_of,
    store64,
    store_release,
)
from hevcl.native.marks import native
from hevcl.native.records import INT64, Record
from hevcl.plan.records import CONCEALMENT_SLOT, REFERENCE_SLOTS, SLICE, SLICE_I, WEIGHTS
from hevcl.sequence.faults import MISSING_COLLOCATED
from hevcl.sequence.state import CODED_PICTURE, MISSING, SEGMENT, note_damage
from hevcl.stages.order import CONVERSION


class OFFER(Record):
    """Consecutive CODED_PICTURE records, with the address of each one's CODING, and the stores that they
    index.
    """

    pictures: int
    codings: int
    count: int
    segments: int
    weights: int
    data: int
    conversion: CONVERSION


_INTRA_RUN = 2  # pictures, after which parsing is the limit and latency does not matter


@native
def _copy_data(offer: OFFER, coded: CODED_PICTURE, job: JOB, plane: int) -> bool:
    """See JOB.data."""
    segments = array_at(offer.segments + coded.first_segment * size_of(SEGMENT), coded.segment_count, SEGMENT)
    for index in range(len(segments)):
        job.slice_count += segments[index].colour_plane == plane
    weights = job.slice_count * size_of(SLICE)
    offsets = weights + coded.weights_count * size_of(WEIGHTS)
    job.nbytes, job.weights_count = offsets + job.slice_count * size_of(INT64), coded.weights_count
    job.data = reallocate(0, job.nbytes + coded.nbytes)
    if not job.data:
        return False
    copy_bytes(job.data + weights, offer.weights + coded.first_weights * size_of(WEIGHTS), offsets - weights)
    slices, count = array_at(job.data, job.slice_count, SLICE), 0
    for index in range(len(segments)):
        segment = segments[index]
        if segment.colour_plane == plane:
            own, size = slices[count], segment.slice.data_end - segment.slice.data_start
            copy_record(own, segment.slice, SLICE)
            copy_bytes(job.data + job.nbytes, offer.data + coded.first_byte + own.data_start, size)
            store64(job.data + offsets + count * size_of(INT64), segment.offset)
            own.data_start, own.data_end = job.nbytes, job.nbytes + size
            job.nbytes, count = job.nbytes + size, count + 1
    return True


@native
def new_picture(stream: STREAM, offer: OFFER, index: int) -> int:
    """Without the mutex. Returns 0 if there is no memory."""
    address = allocate_zeros(size_of(PICTURE) + stream.planes * size_of(PARSE))
    if not address:
        return 0
    picture = record_at(address, PICTURE)
    coded = picture.coded
    copy_record(coded, array_at(offer.pictures, offer.count, CODED_PICTURE)[index], CODED_PICTURE)
    copy_record(picture.conversion, offer.conversion, CONVERSION)
    picture.parses, picture.unparsed, picture.holds = address + size_of(PICTURE), stream.planes, 1
    picture.weight, picture.is_fetched = (
        max(coded.nbytes, stream.least_weight),
        coded.is_shown | stream.fetches_all,
    )
    stream.intra_run = stream.intra_run + 1 if coded.slice_type == SLICE_I else 0
    has_data = True
    for plane in range(stream.planes):
        parse = parse_of(picture, plane)
        job, parse.picture = parse.job, address
        job.coding, job.luma_origin = (
            array_at(offer.codings, offer.count, INT64)[index],
            stream.luma_origins[plane],
        )
        job.may_be_cut, job.poc, job.long_term_slots = coded.may_be_cut, coded.poc, coded.long_term_slots
        job.may_interleave, job.order_in_waves = stream.has_tickets, stream.order_in_waves
        job.notes_reaches = stream.notes_reaches
        job.sorts_intra, job.interleaves = (
            stream.sorts_intra,
            stream.has_tickets & (stream.intra_run > _INTRA_RUN),
        )
        copy_bytes(
            field_address(job, "slot_poc"), field_address(coded, "slot_poc"), REFERENCE_SLOTS * size_of(INT64)
        )
        has_data &= _copy_data(offer, coded, job, plane)
    if has_data:
        return address
    for plane in range(stream.planes):
        free(parse_of(picture, plane).job.data)
    return free(address)


@native
def _hold(stream: STREAM, number: int) -> int:
    for place in range(stream.held_count):
        other = record_at(stream.held[place], PICTURE)
        if other.coded.number == number:
            other.holds += 1
            return address_of(other)
    return 0


@native
def _keep_references(stream: STREAM, picture: PICTURE) -> None:
    coded, count = picture.coded, 0
    for place in range(stream.held_count):
        other, is_kept = stream.held[place], False
        for index in range(coded.kept_count):
            is_kept |= coded.kept[index] == record_at(other, PICTURE).coded.number
        if is_kept:
            stream.held[count] = other
            count += 1
        else:
            release_picture(stream, other)
    stream.held[count], stream.held_count = address_of(picture), count + 1
    picture.holds += 1


@native
def admit(stream: STREAM, picture: PICTURE) -> bool:
    """With the mutex. A picture that was never submitted is missing. Returns whether another fits."""
    coded, address = picture.coded, address_of(picture)
    for slot in range(coded.slot_count):
        picture.sources[slot] = _hold(stream, coded.slot_numbers[slot])
    if coded.follows_another:
        picture.sources[CONCEALMENT_SLOT] = _hold(stream, coded.number - 1)
    _keep_references(stream, picture)
    collocated = 0
    if coded.collocated_slot != MISSING:
        collocated = picture.sources[coded.collocated_slot]
        if not collocated:
            poc = coded.slot_poc[coded.collocated_slot]
            note_damage(coded, MISSING_COLLOCATED, poc, coded.offset, coded.number + 1)
    for plane in range(stream.planes):
        if collocated:
            parse_of(picture, plane).job.collocated = address_of(
                parse_of(record_at(collocated, PICTURE), plane)
            )
        push(stream.unparsed, parse_of(picture, plane))

    if stream.oldest:
        record_at(stream.newest, PICTURE).next = address
    else:
        stream.oldest = address
        record_at(stream.engine, ENGINE).busy_streams += 1
    picture.ordinal, picture.opens_pass, stream.opens_pass = stream.submitted, stream.opens_pass, 0
    stream.newest, stream.submitted = address, stream.submitted + 1
    stream.queued_weight += picture.weight
    store_release(field_address(stream, "unstarted"), stream.unstarted or address)
    return budget.has_room(stream, 8)
