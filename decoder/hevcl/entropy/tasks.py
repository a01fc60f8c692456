"""The things that a thread can do for a JOB, behind one entry point."""

from hevcl.entropy.intra_order import assign_generations
from hevcl.entropy.motion_pass import derive_motion, sum_up_parts
from hevcl.entropy.packing import fill_motion_grid, lay_out, pack
from hevcl.entropy.pieces import join_pieces, keep_piece, place_intra, place_piece
from hevcl.entropy.slice_data import begin_picture, end_rows, parse_part, parse_segments
from hevcl.entropy.splitting import parts_of, split_bytes, split_picture
from hevcl.entropy.state import CODING, JOB, PARSER, PREDICTION_BLOCKS, SPLIT
from hevcl.native.intrinsics import call_entry, copy_record, record_at
from hevcl.native.marks import entry_point, inlined
from hevcl.plan.records import HEADER

(
    SIZE_SPLIT,  # returns the bytes that `job.split` needs, or 0
    DIVIDE,  # returns the number of parts, or 0
    PARSE_PART,  # returns whether `s.part` was sound
    PARSE,  # or join the parts. Returns the bytes that the plan needs; after an exception, call it again
    PACK,  # into `job.plan`. Returns whether it has more to do: parts, or motion to derive
    PLACE_PART,  # beside PACK
    CONCLUDE,  # after those. Returns whether it still has motion to derive
    DERIVE,
) = range(8)


@inlined
def _parse(s: PARSER, job: JOB) -> int:
    if not s.started:
        begin_picture(s, job)
        s.started = 1
    sorts_now = job.sorts_intra * (s.coding.order_copies == 0)
    if job.split:
        job.interleaves = job.may_interleave  # sorting would take one thread longer than parsing took all
        join_pieces(s, record_at(job.split, SPLIT), sorts_now > job.interleaves)
    else:
        parse_segments(s, job)
    end_rows(s)
    s.generations.count = s.started = 0
    job.interleaves &= s.concealed_ctbs == 0 and s.coding.order_copies == 0
    if sorts_now and s.intra_blocks.count and not job.interleaves:
        assign_generations(s)
    nbytes = lay_out(s, job)
    if job.split:
        copy_record(record_at(job.split, SPLIT).header, s.coding.header, HEADER)
    return nbytes


@inlined
def _place_part(s: PARSER, job: JOB, split: SPLIT) -> None:
    part = parts_of(split)[s.part]
    first = part.firsts[PREDICTION_BLOCKS]
    place_piece(part, split.header, job.plan)
    fill_motion_grid(split.header, job.plan, first, first + part.counts[PREDICTION_BLOCKS])
    if split.derives:
        derive_motion(s, job, True)
    place_intra(job, split, s.part)


@inlined
def _finish(job: JOB) -> int:
    """Once the plan has all its blocks and their motion."""
    if job.order_in_waves and record_at(job.plan, HEADER).intra_blocks_count:
        call_entry(job.order_in_waves, job.plan, 0, 0)
    return 0


@entry_point()
def run(task: int, parser: int, address: int) -> int:
    s, job = record_at(parser, PARSER), record_at(address, JOB)
    split = record_at(job.split, SPLIT)
    order_copies = record_at(job.coding, CODING).order_copies
    if task == SIZE_SPLIT:
        return split_bytes(job)
    if task == DIVIDE:
        return split_picture(s, job)
    if task == PARSE_PART:
        begin_picture(s, job)
        s.split, part = job.split, parts_of(split)[s.part]
        return int(parse_part(s, job, part, parts_of(split)[s.part + 1]) and keep_piece(s, split, part))
    if task == PARSE:
        return _parse(s, job)
    if task == PACK:
        pack(s, job)
        return s.prediction_blocks.count | order_copies | job.split or _finish(job)
    if task == PLACE_PART:
        _place_part(s, job, split)
        return 0
    if task == DERIVE:
        derive_motion(s, job, False)
    elif split.derives:
        sum_up_parts(job, split)
    else:
        return split.header.prediction_blocks_count | order_copies or _finish(job)
    if order_copies:
        call_entry(order_copies, parser, address, 0)
    return _finish(job)
