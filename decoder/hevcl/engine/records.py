"""The engine's state. One mutex guards all that more than one thread changes."""

from typing import Annotated

from hevcl.entropy.state import JOB
from hevcl.limits import MAX_SIDE
from hevcl.native.locks import WAKEUP
from hevcl.native.records import I8, Array, Record
from hevcl.opencl.calls import LOG
from hevcl.opencl.storage import STORAGE
from hevcl.plan.layout import SMALLEST_CTB
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.sequence.faults import FAULT
from hevcl.sequence.state import CODED_PICTURE, MOST_KEPT
from hevcl.stages.device.bundle_launches import BUNDLE_OPERANDS, MOST_MEMBERS
from hevcl.stages.order import CONVERSION, OPERANDS, OPERATIONS


class QUEUE(Record):
    """A queue of PARSE records, linked by `next`."""

    first: int
    last: int


class ENGINE(Record):
    mutex: int
    entropy: int  # the address of `entropy.tasks.run`
    streams: int  # a linked list
    idle_workers: int  # likewise
    pause_lock: int  # it is never free, so waiting for it is a sleep
    cores: int
    busy_workers: int
    busy_streams: int
    turns: int
    is_stopping: int


_MOST_STEPS = 10  # of a pipeline
# WORKER.task
NO_TASK, DIVIDING, PARSING_PART, PARSING, PLACING_PART, DERIVING, STAGING = range(7)


class WORKER(Record):
    engine: int
    index: int
    parser: int
    scratch: int
    next_idle: int
    wakeup: WAKEUP
    task: int
    stream: int
    subject: int  # a PARSE or a PIPELINE
    row: int
    start_ns: int
    plan_bytes: int
    is_abandoned: int
    step_ends: Annotated[Array[int], _MOST_STEPS]


class SUBMITTER(Record):
    engine: int
    streams: int
    wakeup: WAKEUP
    has_news: int
    stream: int  # the one that it is serving, or 0 while it makes a bundle
    turn: int
    busy_streams: int  # as the engine had them when this turn began
    least_pause: int  # microseconds between two looks at the device's events
    wakes_at: int  # when an emulated bus next delivers, or 0


class PLAN_BLOCK(Record):
    """Memory for one plan after another, cut from a slab. It keeps its size for good."""

    address: int
    nbytes: int
    size_class: int
    wrapper: int
    next_free: int
    next_cut: int


SIZE_CLASSES = 160

# PARSE.state
UNPARSED, UNDER_DERIVATION, DERIVED = range(3)


class PARSE(Record):
    job: JOB  # first, so that the two have one address
    picture: int
    state: int
    block: int
    parts: int
    parts_taken: int
    parts_left: int
    next: int
    waiters: int  # those that wait for this one's motion
    fault: FAULT


# PICTURE.phase
QUEUED, RUNNING, BUILDING, FETCHING, DONE = range(5)
GREY = -1  # in place of a picture


class PICTURE(Record):
    coded: CODED_PICTURE  # its fault comes to be any damage, its own or inherited
    conversion: CONVERSION
    ordinal: int
    next: int
    holds: int
    weight: int
    parses: int  # an array with a PARSE for each colour plane that is coded separately
    unparsed: int
    is_fetched: int
    opens_pass: int
    is_assessed: int
    is_doubtful: int
    sources: Annotated[
        Array[int], REFERENCE_SLOTS
    ]  # held until it is done. The last is the picture before it
    reads: Annotated[
        Array[int], REFERENCE_SLOTS
    ]  # those that prediction reads, by slot, with stand-ins for what is lost
    source_numbers: Annotated[
        Array[int], REFERENCE_SLOTS
    ]  # of those, and of the collocated picture; else MISSING
    # From here on, only its submitter writes.
    phase: int
    workspace: int
    plane: int
    step: int
    facts: int
    is_prepared: int
    is_counted: int
    is_timed: int
    frame: STORAGE
    rgb: STORAGE
    queue: int
    built: int  # an event after which other queues may read the frame
    event: int  # that the picture awaits
    frame_argument: int
    frame_address: int
    rgb_address: int
    log: LOG
    pipeline_count: int  # handed to workers so far
    booked: int  # commands of the log; see bus.py
    carried_until: int
    # Workers write these too; see rows.py
    is_with_workers: int
    final_lines: int


# PIPELINE.row_states. A row MAY_FOLLOW the one above through intra prediction, a little behind.
WAITING, READY, MAY_FOLLOW, TAKEN, FINISHED = range(5)
MOST_ROWS = MAX_SIDE // SMALLEST_CTB


class PIPELINE(Record):
    """A picture's steps that follow each other on the host."""

    next: int
    ordinal: int
    awaited: int  # a reference picture
    workers: int
    ready_rows: int
    following_rows: int
    finished_rows: int  # from the top, past all steps
    released_rows: int  # from the top, free to be predicted
    picture: int
    operands: int
    reaches: int
    length: int
    row_count: int
    ctb_log2: int
    has_wavefront: int
    # See strips.py
    strip_step: int
    strip_rows: int
    arrived_rows: int
    sent_rows: int
    returned_rows: int
    is_final: int  # whether a finished row is the frame's
    lagging_lines: int  # but for these, its last
    entries: Annotated[Array[int], _MOST_STEPS]
    activities: Annotated[Array[int], _MOST_STEPS]
    awaits: Annotated[Array[int], _MOST_STEPS]
    row_steps: Annotated[Array[I8], MOST_ROWS]
    row_states: Annotated[Array[I8], MOST_ROWS]
    has_intra: Annotated[Array[I8], MOST_ROWS]


class WORKSPACE(Record):
    """A queue, and the scratch memory of the one picture that it is working on."""

    channel: int
    index: int
    next: int
    user: int
    last_ordinal: int
    plan_buffer: int
    plan_buffer_bytes: int
    # A queue that profiles makes every event slow, so only timed pictures take one.
    timed_channel: int
    last_channel: int
    residuals: STORAGE
    unfiltered: STORAGE
    on_host: OPERANDS
    on_device: OPERANDS
    pipeline: PIPELINE


BUNDLES_IN_FLIGHT = 3


class BUNDLER(Record):
    """The queue and the memory that small pictures of one format share; see bundles.py. Only a submitter
    uses it.
    """

    channel: int
    alarm: int
    staging: int  # PLAN_BYTES on the host for each bundle in flight
    events: Annotated[Array[int], BUNDLES_IN_FLIGHT]  # after which that memory is free again
    launched: int
    last_turn: int
    resumes_at: int  # the stream that is asked first; it may be gone
    plan_bytes: int
    members: Annotated[Array[int], MOST_MEMBERS]
    streams: Annotated[Array[int], MOST_MEMBERS]
    operands: BUNDLE_OPERANDS
    to_rgb: OPERANDS


# What only Python can make. The first four are also pools, of MEMORY.
FRAME_ON_HOST, FRAME_ON_DEVICE, RGB_ON_HOST, RGB_ON_DEVICE, POOLS = range(5)
NEW_WORKSPACE, GREY_PICTURE, PLAN_HANDLE, A_BUNDLER = range(POOLS, POOLS + 4)
# STREAM.output
NO_OUTPUT, TO_HOST, TO_DEVICE, TO_RGB = range(4)
# STREAM.failure, beside OpenCL's negative codes
RAISED, OUT_OF_MEMORY, INTRA_GAVE_UP, CLOSED = range(1, 5)


class SPAN(Record):
    activity: int
    thread: int
    picture: int
    start_ns: int
    end_ns: int
    nbytes: int
    enqueued_ns: int  # of a device's command, whose own times are 0, or an emulated bus's
    event: int  # of such a command if it was timed, for the taker to release
    # Work on CTB rows is a step of a pipeline, counted from 1. Other commands follow it, with NO_STEP.
    pipeline: int
    step: int
    row: int
    need: int  # what a row awaited, or a transfer's cargo


ALWAYS = 0  # as least_split_bytes or least_strip_bytes, for checks: even when no worker is idle


class STREAM(Record):
    """The pictures of one layout, from one pass over a video."""

    # Fixed
    engine: int
    submitter: int
    threads: int
    depth: int
    width: int
    frame_bytes: int
    least_weight: int
    least_split_bytes: int
    planes: int
    sample_size: int
    residual_size: int
    has_strips: int
    least_strip_bytes: int
    luma_origins: Annotated[Array[int], 3]
    steps: int
    step_count: int
    program: int
    alarm: int
    bundles_among: int  # its pictures go in bundles while so many streams are busy; 0 is never
    plan_end: int  # where in a HEADER is the offset of the first section that no kernel reads
    entries: Annotated[Array[int], OPERATIONS]  # of the operations on the host
    output: int
    has_device: int
    has_device_steps: int
    has_host_steps: int
    predicts_on_device: int
    wraps_plans: int
    sorts_intra: int
    has_tickets: int
    has_unfiltered_picture: int
    notes_reaches: int
    order_in_waves: int  # see JOB
    is_timed: int
    is_detailed: int
    fetches_all: int
    untimed_pictures: int  # see `Settings.untimed_pictures`
    untimed_count: int
    bus_gbps: float  # of an emulated bus, or 0
    clock_offset: int  # for that: from the device's clock to the host's
    downloads: int  # a CHANNEL, if frames are copied only once they are built
    timed_downloads: int
    returns: int  # this and the next two are arrays that are shared with the caller
    deliveries: int
    details: int
    # Its place among the others
    next: int
    next_of_submitter: int
    running: int
    last_turn: int
    wakeup: WAKEUP
    awaited: int
    caller_count: int
    failure: int
    is_closing: int
    is_detached: int
    # Pictures go from `newest` to `oldest`. These count those that have come so far.
    submitted: int
    started: int
    finished: int
    delivered: int
    newest: int
    unstarted: int
    unfinished: int
    oldest: int
    shown: int
    queued_weight: int
    has_room: int
    intra_run: int
    opens_pass: int
    has_doubts: int
    fetching: int
    stalled_since: int  # while it awaits the device, and nothing moves; see submitter.py
    is_overdue: int
    held_count: int
    held: Annotated[Array[int], MOST_KEPT + 1]  # what a later picture may refer to
    # Tasks
    unparsed: QUEUE
    divided: QUEUE  # with parts that no worker has taken
    derivable: QUEUE
    pipelines: int
    ready_rows: int
    following_rows: int
    # Memory
    slab_next: int
    slab_end: int
    plan_blocks: int
    spare_splits: int
    free_plan_blocks: Annotated[Array[int], SIZE_CLASSES]
    pools: Annotated[Array[int], POOLS]
    workspaces: int
    workspace_count: int
    last_had_references: int
    bundler: int
    grey_address: int
    grey_argument: int
    needs: int  # a bit for each need
    needy: int  # this and the next two are for PLAN_HANDLE
    needed_address: int
    needed_bytes: int
    spans: LOG
    timed_channel: int  # any that their events came from
    bus_is_free_at: Annotated[Array[int], 2]  # by direction


class DELIVERY(Record):
    """A picture that is done. `memory` is lent to the caller, who finds the samples at `start` if on the
    host.
    """

    number: int
    base_offset: int
    poc: int
    slice_type: int
    is_key: int
    is_shown: int
    memory: int
    start: int
    is_damaged: int
    is_doubtful: int


class DETAIL(Record):
    """Filled in if the picture is damaged, or the stream is detailed. Plans are valid until the next
    delivery.
    """

    coded: CODED_PICTURE
    plans: Annotated[Array[int], 3]
    parts: int  # that the last plan was joined from, or 0
    sources: Annotated[Array[int], REFERENCE_SLOTS]  # see PICTURE.source_numbers


MOST_DELIVERIES = 16
MOST_RETURNS = 64
