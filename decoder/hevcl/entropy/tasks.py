"""The things that a thread can do for a JOB, behind one entry point."""

from hevcl.entropy.intra_order import assign_generations
from hevcl.entropy.motion import derive_motion
from hevcl.entropy.packing import lay_out, pack
from hevcl.entropy.pieces import join_pieces, keep_piece
from hevcl.entropy.slice_data import begin_picture, end_rows, parse_part, parse_segments
from hevcl.entropy.splitting import drop_split, parts_of, split_picture
from hevcl.entropy.state import JOB, PARSER, SPLIT
from hevcl.native.intrinsics import record_at
from hevcl.native.jit import entry_point, native
from hevcl.native.records import Record

DIVIDE, PARSE_PART, PARSE, PACK, DERIVE = range(5)


@native
def _parse(s: Record, job: Record) -> int:
    if job.split and record_at(job.split, SPLIT).has_failed:
        drop_split(job)
    if not s.started:
        begin_picture(s, job)
        s.started = 1
    if job.split:
        join_pieces(s, record_at(job.split, SPLIT))
    else:
        parse_segments(s, job)
    end_rows(s)
    s.generations.count = s.started = 0
    job.interleaves &= s.concealed_ctbs == 0
    if job.sorts_intra and s.intra_blocks.count and not job.interleaves:
        assign_generations(s)
    return lay_out(s, job)


@entry_point(is_slowest=True)
def run(task: int, parser: int, address: int) -> int:
    """DIVIDE may split it, and returns the number of parts. PARSE_PART returns whether `s.part` was sound.

    PARSE, which joins any parts, returns the bytes that the plan needs; after an exception, call it again
    to go on. PACK writes the plan at `job.plan`, and returns whether it has motion to derive.
    """
    s, job = record_at(parser, PARSER), record_at(address, JOB)
    if task == DIVIDE:
        return split_picture(s, job)
    if task == PARSE_PART:
        begin_picture(s, job)
        s.split, parts = job.split, parts_of(record_at(job.split, SPLIT))
        return int(parse_part(s, job, parts[s.part], parts[s.part + 1]) and keep_piece(s, parts[s.part]))
    if task == PARSE:
        return _parse(s, job)
    if task == PACK:
        pack(s, job)
        drop_split(job)
        return s.prediction_blocks.count
    derive_motion(s, job)
    return 0
