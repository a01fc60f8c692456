"""The engine's state. One mutex guards all that more than one thread changes."""

from hevcl.entropy.state import JOB
from hevcl.limits import MAX_SIDE
from hevcl.native.locks import WAKEUP
from hevcl.native.records import record, words
from hevcl.opencl.calls import LOG
from hevcl.opencl.storage import STORAGE
from hevcl.plan.layout import SMALLEST_CTB
from hevcl.plan.records import REFERENCE_SLOTS
from hevcl.sequence.faults import FAULT
from hevcl.sequence.state import CODED_PICTURE, MOST_KEPT
from hevcl.stages.device.bundle_launches import BUNDLE_OPERANDS, MOST_MEMBERS
from hevcl.stages.order import CONVERSION, OPERANDS, OPERATIONS

# Of PARSE records, linked by `next`.
QUEUE = record(**words("first last"))

ENGINE = record(
    **words("mutex entropy"),  # the latter is the address of `entropy.tasks.run`
    **words("streams idle_workers"),  # linked lists
    pause_lock="i8",  # it is never free, so waiting for it is a sleep
    **words("cores busy_workers busy_streams turns is_stopping"),
)

_MOST_STEPS = 10  # of a pipeline
# WORKER.task
NO_TASK, DIVIDING, PARSING_PART, PARSING, PLACING_PART, DERIVING, STAGING = range(7)
WORKER = record(
    **words("engine index parser scratch next_idle"),
    wakeup=WAKEUP,
    **words("task stream subject row"),  # the subject is a PARSE or a PIPELINE
    **words("start_ns plan_bytes is_abandoned"),
    step_ends=("i8", _MOST_STEPS),
)

SUBMITTER = record(
    **words("engine streams"),
    wakeup=WAKEUP,
    **words("has_news stream"),  # the one that it is serving, or 0 while it makes a bundle
    **words("turn busy_streams"),  # the latter as the engine had them when this turn began
    least_pause="i8",  # microseconds between two looks at the device's events
    wakes_at="i8",  # when an emulated bus next delivers, or 0
)

# Memory for one plan after another, cut from a slab. It keeps its size for good.
PLAN_BLOCK = record(**words("address nbytes size_class wrapper next_free next_cut"))
SIZE_CLASSES = 160

# PARSE.state
UNPARSED, UNDER_DERIVATION, DERIVED = range(3)
PARSE = record(
    job=JOB,  # first, so that the two have one address
    **words("picture state block parts parts_taken parts_left"),
    **words("next waiters"),  # those that wait for this one's motion
    fault=FAULT,
)

# PICTURE.phase
QUEUED, RUNNING, BUILDING, FETCHING, DONE = range(5)
GREY = -1  # in place of a picture
PICTURE = record(
    coded=CODED_PICTURE,  # its fault comes to be any damage, its own or inherited
    conversion=CONVERSION,
    **words("ordinal next holds weight"),
    **words("parses unparsed"),  # an array with a PARSE for each colour plane that is coded separately
    **words("is_fetched opens_pass is_assessed is_doubtful"),
    sources=("i8", REFERENCE_SLOTS),  # held until it is done. The last is the picture before it
    reads=("i8", REFERENCE_SLOTS),  # those that prediction reads, by slot, with stand-ins for what is lost
    source_numbers=("i8", REFERENCE_SLOTS),  # of those, and of the collocated picture; else MISSING
    # From here on, only its submitter writes.
    **words("phase workspace plane step facts is_prepared is_counted is_timed"),
    frame=STORAGE,
    rgb=STORAGE,
    **words("queue built event"),  # other queues may read the frame after `built`; the picture awaits `event`
    **words("frame_argument frame_address rgb_address"),
    log=LOG,
    pipeline_count="i8",  # handed to workers so far
    **words("booked carried_until"),  # commands of the log; see bus.py
    **words("is_with_workers final_lines"),  # workers write these too; see rows.py
)

# PIPELINE.row_states. A row MAY_FOLLOW the one above through intra prediction, a little behind.
WAITING, READY, MAY_FOLLOW, TAKEN, FINISHED = range(5)
MOST_ROWS = MAX_SIDE // SMALLEST_CTB
# A picture's steps that follow each other on the host.
PIPELINE = record(
    **words("next ordinal awaited workers ready_rows following_rows"),  # `awaited` is a reference picture
    **words(
        "finished_rows released_rows"
    ),  # from the top: those past all steps, and those that may be predicted
    **words("picture operands reaches length row_count ctb_log2 has_wavefront"),
    **words("strip_step strip_rows arrived_rows sent_rows returned_rows"),  # see strips.py
    **words("is_final lagging_lines"),  # whether a finished row is the frame's, but for its last lines
    **dict.fromkeys(("entries", "activities", "awaits"), ("i8", _MOST_STEPS)),
    **dict.fromkeys(("row_steps", "row_states", "has_intra"), ("i1", MOST_ROWS)),
)

# A queue, and the scratch memory of the one picture that it is working on.
WORKSPACE = record(
    **words("channel index next user last_ordinal plan_buffer plan_buffer_bytes"),
    # A queue that profiles makes every event slow, so only timed pictures take one.
    **words("timed_channel last_channel"),
    residuals=STORAGE,
    unfiltered=STORAGE,
    on_host=OPERANDS,
    on_device=OPERANDS,
    pipeline=PIPELINE,
)

BUNDLES_IN_FLIGHT = 3
# The queue and the memory that small pictures of one format share; see bundles.py. Only a submitter uses it.
BUNDLER = record(
    **words("channel alarm"),
    staging="i8",  # PLAN_BYTES on the host for each bundle in flight
    events=("i8", BUNDLES_IN_FLIGHT),  # after which that memory is free again
    **words("launched last_turn"),
    resumes_at="i8",  # the stream that is asked first; it may be gone
    plan_bytes="i8",
    members=("i8", MOST_MEMBERS),
    streams=("i8", MOST_MEMBERS),
    operands=BUNDLE_OPERANDS,
    to_rgb=OPERANDS,
)

# What only Python can make. The first four are also pools, of MEMORY.
FRAME_ON_HOST, FRAME_ON_DEVICE, RGB_ON_HOST, RGB_ON_DEVICE, POOLS = range(5)
NEW_WORKSPACE, GREY_PICTURE, PLAN_HANDLE, A_BUNDLER = range(POOLS, POOLS + 4)
# STREAM.output
NO_OUTPUT, TO_HOST, TO_DEVICE, TO_RGB = range(4)
# STREAM.failure, beside OpenCL's negative codes
RAISED, OUT_OF_MEMORY, INTRA_GAVE_UP, CLOSED = range(1, 5)

SPAN = record(
    **words("activity thread picture start_ns end_ns nbytes"),
    enqueued_ns="i8",  # of a device's command, whose own times are 0, or an emulated bus's
    event="i8",  # of such a command if it was timed, for the taker to release
    # Work on CTB rows is a step of a pipeline, counted from 1. Other commands follow it, with NO_STEP.
    **words("pipeline step row"),
    need="i8",  # what a row awaited, or a transfer's cargo
)

ALWAYS = 0  # as least_split_bytes or least_strip_bytes, for checks: even when no worker is idle
# The pictures of one layout, from one pass over a video.
STREAM = record(
    # Fixed
    **words("engine submitter threads depth width frame_bytes least_weight least_split_bytes"),
    **words("planes sample_size residual_size has_strips least_strip_bytes"),
    luma_origins=("i8", 3),
    **words("steps step_count program alarm"),
    bundles_among="i8",  # its pictures go in bundles while so many streams are busy; 0 is never
    plan_end="i8",  # where in a HEADER is the offset of the first section that no kernel reads
    entries=("i8", OPERATIONS),  # of the operations on the host
    **words("output has_device has_device_steps has_host_steps predicts_on_device wraps_plans"),
    **words("sorts_intra has_tickets has_unfiltered_picture notes_reaches"),
    order_in_waves="i8",  # see JOB
    **words("is_timed is_detailed fetches_all"),
    **words("untimed_pictures untimed_count"),  # see `Settings.untimed_pictures`
    bus_gbps="f8",  # of an emulated bus, or 0
    clock_offset="i8",  # for that: from the device's clock to the host's
    **words("downloads timed_downloads"),  # each a CHANNEL, if frames are copied only once they are built
    **words("returns deliveries details"),  # arrays that are shared with the caller
    # Its place among the others
    **words("next next_of_submitter running last_turn"),
    wakeup=WAKEUP,
    **words("awaited caller_count failure is_closing is_detached"),
    # Pictures go from `newest` to `oldest`. These count those that have come so far.
    **words("submitted started finished delivered"),
    **words("newest unstarted unfinished oldest shown"),
    **words("queued_weight has_room intra_run opens_pass has_doubts fetching"),
    **words("stalled_since is_overdue"),  # while it awaits the device, and nothing moves; see submitter.py
    held_count="i8",
    held=("i8", MOST_KEPT + 1),  # what a later picture may refer to
    # Tasks
    unparsed=QUEUE,
    divided=QUEUE,  # with parts that no worker has taken
    derivable=QUEUE,
    **words("pipelines ready_rows following_rows"),
    # Memory
    **words("slab_next slab_end plan_blocks spare_splits"),
    free_plan_blocks=("i8", SIZE_CLASSES),
    pools=("i8", POOLS),
    **words("workspaces workspace_count last_had_references bundler grey_address grey_argument"),
    **words("needs needy needed_address needed_bytes"),  # a bit for each need; the rest is of PLAN_HANDLE
    spans=LOG,
    timed_channel="i8",  # any that their events came from
    bus_is_free_at=("i8", 2),  # by direction
)

# A picture that is done. `memory` is lent to the caller, who finds the samples at `start` if on the host.
DELIVERY = record(
    **words("number base_offset poc slice_type is_key is_shown memory start is_damaged is_doubtful")
)
# Filled in if the picture is damaged, or the stream is detailed. Plans are valid until the next delivery.
DETAIL = record(
    coded=CODED_PICTURE,
    plans=("i8", 3),
    parts="i8",  # that the last plan was joined from, or 0
    sources=("i8", REFERENCE_SLOTS),  # see PICTURE.source_numbers
)
MOST_DELIVERIES = 16
MOST_RETURNS = 64
