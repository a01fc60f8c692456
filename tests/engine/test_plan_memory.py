"""Plans are cut from slabs, which on a GPU are page-locked and take its memory too."""

import itertools

from hevcl.engine.records import PLAN_BLOCK
from hevcl.engine.stream import Stream
from hevcl.native.memory import PAGE
from hevcl.native.records import at
from tests.support.decodes import answer, frames, sample


def block_sizes(stream):
    sizes, link = {}, stream._state.plan_blocks
    while link:
        block = at(link, PLAN_BLOCK)
        sizes[block.address], link = block.nbytes, block.next_cut
    return sizes


def test_plans_lie_apart_on_whole_pages_and_waste_little(monkeypatch):
    plans, sizes, collect = [], {}, Stream.collect

    def collecting(stream, *arguments):
        pictures = collect(stream, *arguments)
        plans.extend((p.data.ctypes.data, p.data.nbytes) for each in pictures for p in each.detail.plans)
        sizes.update(block_sizes(stream))
        return pictures

    monkeypatch.setattr(Stream, "collect", collecting)
    count = sum(1 for _ in frames(sample("demo.hevc"), offload="none", side_data=True, threads=1))
    assert count == len(plans) == answer("demo.hevc")[1]
    used = set()
    for start, nbytes in plans:
        needed = nbytes + 4 * (1280 // 16) * (720 // 16)  # with the motion grid
        assert start % PAGE == 0
        # A block is cut to fit its first plan, and later also serves plans of half its size.
        most = 2 * needed if start in used else needed * 5 // 4
        assert needed <= sizes[start] <= max(most, 4 * PAGE)
        used.add(start)
    assert len(used) < len(plans)
    assert all(start + sizes[start] <= after for start, after in itertools.pairwise(sorted(sizes)))
