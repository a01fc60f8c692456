"""Damage as a record, which compiled code passes from picture to picture."""

from typing import Annotated

from hevcl.errors import BitstreamError
from hevcl.native.records import U8, Array, Record, new

NO_FAULT, STATED, MISSING_REFERENCE, MISSING_COLLOCATED, MISSING_DATA, SPOILED, AFTER_LOSS, STRAY_COPY = (
    range(8)
)
_CAUSES = {
    MISSING_REFERENCE: "the reference picture with POC {} is missing",
    MISSING_COLLOCATED: "the collocated picture, POC {}, is missing",
    MISSING_DATA: "slice data for {} coding tree blocks is missing",
    SPOILED: "the container lost some of its data",
    AFTER_LOSS: "it is predicted across a place where the container lost data",
    STRAY_COPY: "{} blocks are copied from where the picture is not yet decoded",
}
_LONGEST_CAUSE = 160


class FAULT(Record):
    """The cause and the place of some damage.

    `cause` is the text of a STATED fault. The others have a `value` for theirs.
    """

    kind: int
    value: int
    offset: int
    cause: Annotated[Array[U8], _LONGEST_CAUSE]


def stated(cause: str, offset: int) -> FAULT:
    return new(FAULT, kind=STATED, offset=offset, cause=tuple(cause.encode()[:_LONGEST_CAUSE]))


def error_of(fault: FAULT) -> BitstreamError | None:
    if fault.kind == STATED:
        return BitstreamError(bytes(fault.cause).rstrip(b"\0").decode(), fault.offset)
    return BitstreamError(_CAUSES[fault.kind].format(fault.value), fault.offset) if fault.kind else None
