"""Plans are cut from slabs, which on a GPU are page-locked and take its memory too."""

import itertools
from pathlib import Path

from decodes import sample
from hevcl.native.memory import PAGE
from kernel_benchmark import parsed_pictures


def test_plans_lie_apart_on_whole_pages_and_waste_little():
    jobs = [picture.jobs[0] for picture in parsed_pictures(Path(sample("demo.hevc")), 60, True)]
    for job in jobs:
        needed = job.plan.data.nbytes + 4 * (1280 // 16) * (720 // 16)  # with the motion grid
        assert job.outcome.plan % PAGE == 0
        assert needed <= job.outcome.block_bytes <= max(needed * 5 // 4, 4 * PAGE)
    blocks = sorted((job.outcome.plan, job.outcome.plan + job.outcome.block_bytes) for job in jobs)
    assert all(end <= start for (_, end), (start, _) in itertools.pairwise(blocks))
