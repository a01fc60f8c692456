"""How far each stream may run ahead. The limits are those of one stream alone, shared among the busy ones.

Parsing runs far ahead, since a plan is small and one large picture can take as long as fifty others.
Reconstruction runs only a few pictures ahead, since frames are large.
"""

from hevcl.engine.records import ENGINE, MOST_DELIVERIES, STREAM
from hevcl.native.intrinsics import record_at
from hevcl.native.marks import inlined, native

SAMPLES_A_BYTE = 128  # even a few bytes of a huge picture give a large plan
_FIRST_PICTURES_A_THREAD, PICTURES_A_THREAD = 8, 36  # a reader who soon stops should waste little
CODED_BYTES_A_THREAD = 1 << 20  # a plan is some twenty times its coded size
FRAME_BYTES = 1536 << 20  # of pictures that are built and not yet delivered
IDLE_BYTES = FRAME_BYTES // 16  # of the streams that wait for a video's next request
_LEAST_DEPTH = 4
# With waves, pictures that have references share the workspaces after the first, up to this many in all. An
# intra picture takes as long as dozens of them, and can then run beside them. More queues were slower.
WIDTH_WITH_WAVES = 4
BURSTS_A_DEPTH = 4  # what stays queued must keep the device busy while a burst is handed out


@inlined
def _sharers(stream: STREAM) -> int:
    return max(record_at(stream.engine, ENGINE).busy_streams, 1)


@native
def has_room(stream: STREAM, eighths: int) -> bool:
    """Whether fewer pictures wait for their start than this part of the limit."""
    cores = record_at(stream.engine, ENGINE).cores
    threads = min(stream.threads, max(cores // _sharers(stream), 1))
    count = stream.submitted - stream.started
    most = min(_FIRST_PICTURES_A_THREAD * threads + stream.started, PICTURES_A_THREAD * threads)
    most += burst(stream)  # the caller comes back only after so many
    fits = 8 * count < eighths * most and 8 * stream.queued_weight < eighths * threads * CODED_BYTES_A_THREAD
    return fits or count <= threads + 1


@native
def depth(stream: STREAM) -> int:
    """How many pictures may be started and not yet delivered."""
    return min(stream.depth, max(FRAME_BYTES // _sharers(stream) // stream.frame_bytes, _LEAST_DEPTH))


@native
def burst(stream: STREAM) -> int:
    """How many pictures are delivered at once. Python's work is much the same for one as for many."""
    return min(max(depth(stream) // BURSTS_A_DEPTH, 1), MOST_DELIVERIES)


@native
def width(stream: STREAM) -> int:
    """How many workspaces are worth using. Other streams' pictures fill the gaps as well as its own."""
    return (stream.width - 1) // _sharers(stream) + 1
