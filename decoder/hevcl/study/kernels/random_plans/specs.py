"""The kinds of plan that are made for each sample format."""

from typing import NamedTuple


class Spec(NamedTuple):
    width: int
    height: int
    ctb_log2: int
    intra_share: float = 0.5
    split_share: float = 0.55
    constrained: bool = False
    calm: bool = False  # small residuals, so that predictions stay flat and do not clip
    unfiltered: bool = True


def specs_for(screen_content: bool) -> list[Spec]:
    return [
        Spec(200, 136, 6),
        Spec(136, 120, 5, constrained=True, split_share=0.4),
        Spec(256, 192, 6, intra_share=0.1, split_share=0.35, unfiltered=False),  # rows have no padding
        Spec(296, 232, 5, intra_share=1, split_share=0.15, calm=True),
        Spec(192, 192, 6, intra_share=0, split_share=0),  # each partition of the largest size
        Spec(168, 136, 4, intra_share=0.9, split_share=0.5),
        Spec(2072, 24, 4, intra_share=0.3),  # wider than any work-group's run
        Spec(8, 8, 4, intra_share=0),
        Spec(8, 72, 6, intra_share=1),
        Spec(288, 224, 5, intra_share=0.3, split_share=0, calm=True),
        *[Spec(384, 256, 6, intra_share=0, split_share=0)] * screen_content,  # large copies
        Spec(64, 72, 4, intra_share=0.8),  # one work-group's run has both ends of a row, with no padding
        Spec(320, 128, 6, intra_share=1, split_share=0, calm=True),  # reads farthest into the next CTB
    ]
