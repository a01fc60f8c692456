"""Which pictures are damaged, and which picture stands in for what is lost."""

from collections.abc import Sequence

from hevcl.errors import BitstreamError
from hevcl.plan.records import CONCEALMENT_SLOT
from hevcl.sequence.picture import Picture


def assess(picture: Picture) -> dict[int, Picture | None]:
    """Set `fault` and `corrupt` once the picture is parsed, and let go of its links and coded data.

    Returns the pictures that prediction reads, by slot. None stands for a grey picture.
    """
    used = 0
    for job in picture.jobs:
        header = job.plan.header
        used |= header.used_slots
        if (job.faults or header.concealed_ctbs) and not picture.fault:
            picture.fault = _slice_fault(picture, job.faults, header.concealed_ctbs)

    sources: dict[int, Picture | None] = {}
    inherited = picture.collocated.damage if picture.collocated else None
    for slot, other in enumerate(picture.slots):
        if used >> slot & 1:
            if other is None:
                poc = picture.references.slot_pocs[slot]
                cause = f"the reference picture with POC {poc} is missing"
                picture.fault = picture.fault or BitstreamError(cause, picture.offset)
                other = _nearest(picture, poc)
            elif other.corrupt:
                inherited = other.damage or inherited
            sources[slot] = other
    if used >> CONCEALMENT_SLOT:
        sources[CONCEALMENT_SLOT] = _nearest(picture, picture.poc)
    picture.inherited_fault, picture.corrupt = inherited, bool(inherited or picture.fault)
    picture.slots, picture.collocated, picture.previous, picture.segments = (), None, None, []
    return sources


def _slice_fault(picture: Picture, faults: Sequence[BitstreamError], concealed_ctbs: int) -> BitstreamError:
    if faults:
        return faults[0]
    return BitstreamError(f"slice data for {concealed_ctbs} coding tree blocks is missing", picture.offset)


def _nearest(picture: Picture, poc: int) -> Picture | None:
    """A good picture if there is one, as close to `poc` as can be."""
    candidates = [
        other
        for other in (*picture.slots, picture.previous)
        if other and other.layout.key == picture.layout.key
    ]
    return min(candidates, key=lambda other: (bool(other.damage), abs(other.poc - poc)), default=None)
