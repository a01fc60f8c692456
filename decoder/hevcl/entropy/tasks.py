"""The three things that a thread can do for a JOB, behind one entry point."""

from hevcl.entropy.intra_order import assign_generations
from hevcl.entropy.motion import derive_motion
from hevcl.entropy.packing import lay_out, pack
from hevcl.entropy.slice_data import begin_picture, parse_segments
from hevcl.entropy.state import JOB, PARSER
from hevcl.native.intrinsics import record_at
from hevcl.native.jit import entry_point

PARSE, PACK, DERIVE = range(3)


@entry_point()
def run(task: int, parser: int, address: int) -> int:
    """PARSE returns the bytes that the plan needs; after an exception, call it again to go on.

    PACK writes the plan at `job.plan`, and returns whether it has motion to derive.
    """
    s, job = record_at(parser, PARSER), record_at(address, JOB)
    if task == DERIVE:
        derive_motion(s, job)
        return 0
    if task == PACK:
        pack(s, job)
        return s.prediction_blocks.count
    if not s.started:
        begin_picture(s, job)
        s.started = 1
    parse_segments(s, job)
    s.generations.count = s.started = 0
    job.interleaves &= s.concealed_ctbs == 0
    if job.sorts_intra and s.intra_blocks.count and not job.interleaves:
        assign_generations(s)
    return lay_out(s, job)
