"""An emulated bus. The copies are real; their picture then waits as long as a slower bus would have taken.

Each direction carries one copy at a time. Nothing spins and no queue is blocked, so it works on any driver.
"""

from hevcl.engine.records import DONE, PICTURE, STREAM, SUBMITTER
from hevcl.native.intrinsics import array_at, perf_counter_ns, record_at
from hevcl.native.marks import native
from hevcl.opencl.calls import CHANNEL, COMMAND, DOWNLOAD, UPLOAD, flush, start_time


@native
def _is_queue_taken(stream: STREAM, picture: PICTURE) -> bool:
    """By an earlier picture, behind whose commands a real copy would wait."""
    other = record_at(stream.unfinished, PICTURE)
    while other.ordinal < picture.ordinal:
        if other.queue == picture.queue and (other.built != 0 if stream.downloads else other.phase != DONE):
            return True
        other = record_at(other.next, PICTURE)
    return False


@native
def is_on_the_bus(stream: STREAM, picture: PICTURE, channel: CHANNEL, awaited: int) -> bool:
    """Book the picture's new copies, and return whether it must wait for them.

    Ask with UPLOAD right after enqueueing one, and with DOWNLOAD once all downloads have really ended.
    """
    if not stream.bus_gbps:
        return False
    commands, now = array_at(picture.log.address, picture.log.count, COMMAND), perf_counter_ns()
    while picture.booked < len(commands):
        command, ready = commands[picture.booked], now
        if command.stage == UPLOAD:
            flush(channel)
            if _is_queue_taken(stream, picture):
                return True
        elif command.stage == DOWNLOAD:
            if awaited == UPLOAD:
                break
            ready = min(start_time(channel, command.event) + stream.clock_offset, now)
        if command.stage <= DOWNLOAD:
            command.carried_from = max(ready, stream.bus_is_free_at[command.stage], picture.carried_until)
            command.carried_until = command.carried_from + int(command.nbytes / stream.bus_gbps)
            stream.bus_is_free_at[command.stage] = picture.carried_until = command.carried_until
        picture.booked += 1
    if picture.carried_until <= now:
        return False
    submitter = record_at(stream.submitter, SUBMITTER)
    submitter.wakes_at = min(submitter.wakes_at or picture.carried_until, picture.carried_until)
    return True
