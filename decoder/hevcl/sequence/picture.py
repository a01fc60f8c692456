"""A coded picture on its way from headers to samples."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hevcl.container.annexb import Unit
from hevcl.entropy.inputs import References, Segment, layout_of
from hevcl.errors import BitstreamError
from hevcl.sequence.display import NO_HINTS
from hevcl.syntax.slice_header import SliceHeader

if TYPE_CHECKING:
    from hevcl.engine.workers import Job
    from hevcl.native.memory import Bytes
    from hevcl.opencl.storage import Storage


class Picture:
    """Its memory is reused when the last reference to it goes, so links to other pictures are cut early."""

    # Set by the sequencer
    poc: int
    references: References
    slots: Sequence["Picture | None"] = ()  # by reference slot; None if the picture is missing
    collocated: "Picture | None" = None
    previous: "Picture | None" = None  # in decoding order, to conceal with
    is_output = True
    is_long_term = False
    starts_sequence = False  # an IRAP picture that nothing before it matters to
    may_be_cut = False  # the stream ends with it
    latency = 0
    prefix_sei: Sequence[bytes] = ()
    suffix_sei: Sequence[bytes] = ()
    fault: BitstreamError | None = None  # the first damage in the picture itself
    coded_bytes = 0
    hints = NO_HINTS
    colour_matrix: tuple[int, bool]  # the matrix and whether the range is full; only for RGB output

    # Set by the scheduler. There are three jobs if the colour planes are coded separately.
    jobs: Sequence["Job"] = ()
    corrupt = False
    inherited_fault: BitstreamError | None = None  # of a picture that it depends on
    verified: bool | None = None  # None if no picture hash was checked
    hash_fault: BitstreamError | None = None  # a mismatch, here or in a picture that it depends on
    work: Any = None  # its reconstruction, once that is started
    storage: "Storage"
    on_host: "Bytes | None" = None
    on_device: Any = None
    rgb: Any = None  # if a device converts it

    def __init__(self, number: int, header: SliceHeader, unit: Unit) -> None:
        self.number = number  # in decoding order
        self.header = header  # of the first segment
        self.layout = layout_of(header.sps)
        self.offset, self.packet = unit.offset, unit.packet
        self.slice_type = header.slice_type  # the most general of its slices
        self.segments: list[Segment] = []

    @property
    def damage(self) -> BitstreamError | None:
        """What parsing found. Unlike `corrupt`, it does not depend on how far verification has come."""
        return self.fault or self.inherited_fault

    @property
    def type(self) -> str:
        return "BPI"[self.slice_type]
