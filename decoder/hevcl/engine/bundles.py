"""Small pictures of several streams share their launches, one upload and one event, as a bundle.

The driver's calls for a small picture take longer than all else that is done for it. The bundles of a format
go through one in-order queue, a few at a time. Pictures gather while the device is at those, so the more
work there is, the larger bundles grow, and no picture ever waits for company.
"""

from hevcl.engine import records as r
from hevcl.engine.pools import parse_of
from hevcl.engine.reconstruction import bring_to_host, convert_to_rgb, facts_of
from hevcl.engine.records import BUNDLER, BUNDLES_IN_FLIGHT, PICTURE, STREAM, SUBMITTER
from hevcl.engine.signals import THE_CALLER, mutex_of, unlock_and_wake
from hevcl.engine.starting import next_to_start, start
from hevcl.native.intrinsics import (
    address_of,
    array_at,
    copy_bytes,
    field_address,
    load_acquire,
    record_at,
    size_of,
)
from hevcl.native.locks import lock
from hevcl.native.marks import entry_point, inlined, native
from hevcl.opencl.calls import CHANNEL, UPLOAD, flush, follow_event, marker, retain_event, settle
from hevcl.opencl.storage import copy, on_device
from hevcl.plan.records import HEADER, REFERENCE_SLOTS
from hevcl.stages.device.bundle_launches import (
    BUNDLE,
    MOST_MEMBERS,
    MOST_REFERENCES,
    PLAN_BYTES,
    launch_bundle,
)
from hevcl.stages.order import STEP


@inlined
def _plan_bytes(picture: PICTURE) -> int:
    """Up to the sections that only the host reads."""
    return record_at(parse_of(picture, 0).job.plan, HEADER).row_runs_offset + 0


@native
def is_for_a_bundle(stream: STREAM, picture: PICTURE) -> bool:
    """A stream asks for its bundler when it first has company."""
    if not 0 < stream.bundles_among <= record_at(stream.submitter, SUBMITTER).busy_streams:
        return False
    if not load_acquire(field_address(stream, "bundler")):
        lock(mutex_of(stream))
        stream.needs |= (stream.bundler == 0) << r.A_BUNDLER
        unlock_and_wake(stream, THE_CALLER)
        return True
    has_failed = record_at(record_at(stream.bundler, BUNDLER).channel, CHANNEL).status != 0
    return size_of(BUNDLE) + _plan_bytes(picture) <= PLAN_BYTES and not has_failed


@native
def _may_join(bundler: BUNDLER, picture: PICTURE) -> bool:
    """All that it reads must be enqueued, and so in no open bundle."""
    references = bundler.operands.reference_count
    for slot in range(REFERENCE_SLOTS):
        address = picture.reads[slot]
        references += address != 0
        if address > 0 and record_at(address, PICTURE).phase < r.BUILDING:
            return False
    return references <= MOST_REFERENCES and bundler.plan_bytes + _plan_bytes(picture) <= PLAN_BYTES


@native
def _add(bundler: BUNDLER, stream: STREAM, picture: PICTURE) -> None:
    o, channel, plan = bundler.operands, record_at(bundler.channel, CHANNEL), parse_of(picture, 0).job.plan
    bundle, member = record_at(o.header, BUNDLE), o.count
    picture.queue, o.count = bundler.channel, member + 1
    bundler.members[member], bundler.streams[member] = address_of(picture), address_of(stream)
    bundle.plans[member], o.facts[member] = bundler.plan_bytes, facts_of(record_at(plan, HEADER))
    copy_bytes(o.header + bundler.plan_bytes, plan, _plan_bytes(picture))
    bundler.plan_bytes += _plan_bytes(picture)
    o.frames[member] = picture.frame_argument = on_device(channel, picture.frame, 1, 0)
    for slot in range(REFERENCE_SLOTS):
        address = picture.reads[slot]
        other = record_at(address, PICTURE)
        if address:
            bundle.references[member, slot] = o.reference_count
            o.references[o.reference_count] = (
                stream.grey_argument if address == r.GREY else other.frame_argument
            )
            o.reference_count += 1
        if address > 0 and other.built and other.queue != picture.queue:
            follow_event(channel, other.built)


@native
def _joins(bundler: BUNDLER, stream: STREAM) -> bool:
    """Whether the stream's next picture has joined the open bundle."""
    if stream.bundler != address_of(bundler) or load_acquire(field_address(stream, "failure")):
        return False
    address = next_to_start(stream)
    picture = record_at(address, PICTURE)
    if not (address and is_for_a_bundle(stream, picture) and _may_join(bundler, picture)):
        return False
    if not start(stream, picture, True):
        return False
    _add(bundler, stream, picture)
    return True


@native
def _gather(bundler: BUNDLER, first_stream: int) -> None:
    """A picture of each stream in turn, from where the last bundle left off."""
    address, listed, count = first_stream, first_stream, 0
    while listed:
        address = listed if listed == bundler.resumes_at else address
        listed, count = record_at(listed, STREAM).next_of_submitter, count + 1
    misses = 0
    while misses < count and bundler.operands.count < MOST_MEMBERS:
        stream = record_at(address, STREAM)
        address = stream.next_of_submitter or first_stream
        if _joins(bundler, stream):
            misses, bundler.resumes_at = 0, address
        else:
            misses += 1


@native
def _launch(bundler: BUNDLER) -> int:
    """Returns the event after which all members are built, and with the host if they go there."""
    o, channel = bundler.operands, record_at(bundler.channel, CHANNEL)
    copy(channel, UPLOAD, o.plans, o.header, 0, bundler.plan_bytes)
    any_stream = record_at(bundler.streams[0], STREAM)
    launch_bundle(channel, o, array_at(any_stream.steps, any_stream.step_count, STEP))
    for member in range(o.count):
        stream, picture = (
            record_at(bundler.streams[member], STREAM),
            record_at(bundler.members[member], PICTURE),
        )
        if stream.output == r.TO_RGB and picture.is_fetched:
            convert_to_rgb(stream, picture, channel, bundler.to_rgb)
        bring_to_host(stream, picture, channel)
    event = marker(channel)
    flush(channel)
    for member in range(o.count):
        picture = record_at(bundler.members[member], PICTURE)
        picture.built, picture.phase = retain_event(channel, event), r.FETCHING
    return event


@native
def has_room_for_a_bundle(bundler: BUNDLER) -> bool:
    place = bundler.launched % BUNDLES_IN_FLIGHT
    bundler.events[place] = settle(record_at(bundler.channel, CHANNEL), bundler.events[place], False)
    return bundler.events[place] == 0


@entry_point(BUNDLER)
def send_bundle(bundler: BUNDLER, first_stream: int) -> bool:
    """There must be room for it. Returns whether any picture of the submitter's streams was ready."""
    o, place = bundler.operands, bundler.launched % BUNDLES_IN_FLIGHT
    o.header, o.count, o.reference_count = bundler.staging + place * PLAN_BYTES, 0, 0
    bundler.plan_bytes = size_of(BUNDLE)
    _gather(bundler, first_stream)
    if o.count:
        bundler.events[place], bundler.launched = _launch(bundler), bundler.launched + 1
    return o.count > 0


@native
def release_ended_bundles(bundler: BUNDLER) -> None:
    """Each stream does this as it leaves. All have ended when the last does."""
    for place in range(BUNDLES_IN_FLIGHT):
        bundler.events[place] = settle(record_at(bundler.channel, CHANNEL), bundler.events[place], False)
