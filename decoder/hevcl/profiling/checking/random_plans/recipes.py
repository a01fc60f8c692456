"""The kinds of plan that are made for each sample format."""

from typing import NamedTuple


class Recipe(NamedTuple):
    width: int
    height: int
    ctb_log2: int
    intra_share: float = 0.5
    split_share: float = 0.55
    constrained: bool = False
    calm: bool = False  # small residuals, so that predictions stay flat and do not clip
    unfiltered: bool = True


def recipes_for(screen_content: bool) -> list[Recipe]:
    return [
        Recipe(200, 136, 6),
        Recipe(136, 120, 5, constrained=True, split_share=0.4),
        Recipe(256, 192, 6, intra_share=0.1, split_share=0.35, unfiltered=False),  # rows have no padding
        Recipe(296, 232, 5, intra_share=1, split_share=0.15, calm=True),
        Recipe(192, 192, 6, intra_share=0, split_share=0),  # each partition of the largest size
        Recipe(168, 136, 4, intra_share=0.9, split_share=0.5),
        Recipe(2072, 24, 4, intra_share=0.3),  # wider than any work-group's run
        Recipe(8, 8, 4, intra_share=0),
        Recipe(8, 72, 6, intra_share=1),
        Recipe(288, 224, 5, intra_share=0.3, split_share=0, calm=True),
        *[Recipe(384, 256, 6, intra_share=0, split_share=0)] * screen_content,  # large copies
        Recipe(64, 72, 4, intra_share=0.8),  # one work-group's run has both ends of a row, with no padding
        Recipe(320, 128, 6, intra_share=1, split_share=0, calm=True),  # reads farthest into the next CTB
    ]
