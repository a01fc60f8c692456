"""Feeds one pass's pictures to the engine, across changes of size and format."""

from typing import TYPE_CHECKING, Any, NamedTuple

from hevcl.api.options import Options
from hevcl.container.metadata import Metadata
from hevcl.engine.stream import DecodedPicture, Stream
from hevcl.errors import UsageError
from hevcl.native.uninterrupted import load
from hevcl.output.side_data import SideData
from hevcl.output.verification import Verifier, compare_hashes, is_recovered
from hevcl.sequence.display import DisplayHints
from hevcl.sequence.sequencer import CodedPictures
from hevcl.stages.conversion import RgbOptions, conversion_for, original_of
from hevcl.syntax.active_sets import layout_of
from hevcl.syntax.sps import Sps

if TYPE_CHECKING:
    from hevcl.opencl.runtime import Runtime


class Findings(NamedTuple):
    """What takes the place of a decoded picture's detail, which does not last."""

    side_data: SideData | None
    has_hash: bool


class Feed:
    """A pass's connection to the engine. One thread at a time uses it, though any may close it.

    With a `recorder`, its streams are timed.
    """

    def __init__(self, options: Options, recorder: Any = None) -> None:
        self.options, self._recorder = options, recorder
        self._companion: Feed | None = None
        self._settings = options.settings
        if recorder:
            self._settings = self._settings._replace(
                is_timed=True, untimed_pictures=recorder.untimed_pictures
            )
        self._verifier = Verifier()
        self._is_closed = False
        self.stream: Stream | None = None
        self._announce()

    @property
    def is_at_work(self) -> bool:
        return not self._is_closed and (self.stream is None or self.stream.is_busy)

    @property
    def is_busy(self) -> bool:
        """Whether a picture is still to be collected."""
        return self.stream is not None and self.stream.is_busy

    @property
    def has_room(self) -> bool:
        return self.stream is None or self.stream.has_room

    def submit(self, pictures: CodedPictures, metadata: Metadata) -> int:
        """Returns how many were taken. Collect before offering the rest."""
        stream, placement = self.stream, self.options.placement()
        if stream is None or stream.layout.key != layout_of(pictures.sps).key:
            if stream and stream.is_busy:
                return 0
            if stream:
                self._end(stream)
            stream = self.stream = Stream(self._settings, placement, pictures.sps)
            self._announce()  # a Decoder's placement is chosen only now
        if self._is_closed:
            raise UsageError("decoding was closed")
        conversion = None
        if self.options.output == "rgb" and placement.runtime:
            conversion = _to_packed_rgb(placement.runtime, pictures.sps, pictures.hints, metadata)
        return stream.submit(pictures, conversion)

    def collect(self) -> list[DecodedPicture]:
        """The next pictures that are shown, in decoding order, if any are done within a while."""
        assert self.stream
        pictures = self.stream.collect(self._recorder)
        pictures = [self._examine(picture) if picture.detail else picture for picture in pictures]
        return [picture for picture in pictures if picture.about.is_shown]

    def restart(self) -> None:
        """Forget all that was submitted."""
        self._verifier = Verifier()
        if self.stream:
            self.stream.restart()

    def add_companion(self, options: Options) -> "Feed":
        """A feed for other pictures of the same pass, which is closed with this one."""
        companion = self._companion = Feed(options)
        companion._is_closed = self._is_closed
        return companion

    def close(self) -> None:
        self._is_closed = True
        if self._companion:
            self._companion.close()
        if stream := self.stream:
            self._end(stream)

    def _announce(self) -> None:
        """Other videos are placed with this one in mind."""
        if self.options.chosen:
            self.options.chosen.feeds.add(self)

    def _end(self, stream: Stream) -> None:
        if self._recorder:
            self._recorder.stream_ends(stream)
        stream.close()

    def _examine(self, picture: DecodedPicture) -> DecodedPicture:
        options, detail, damage = self.options, picture.detail, picture.damage
        if damage and is_recovered(picture, detail.coded.sound_from):
            damage = None
        has_hash, mismatch = False, None
        if options.verify:
            has_hash, mismatch = self._verifier.verify(picture)
        elif damage and options.output == "host" and picture.samples is not None:
            has_hash, mismatch = compare_hashes(picture)
        damage = None if has_hash and not mismatch else damage or mismatch
        side_data = None
        if options.side_data and picture.about.is_shown:
            slot_pocs = detail.coded.slot_poc[: detail.coded.slot_count + 1]  # the last is its own
            side_data = SideData(picture.sps, detail.plans, slot_pocs, options.residual)
        return picture._replace(damage=damage, detail=Findings(side_data, has_hash and options.verify))


def _to_packed_rgb(runtime: "Runtime", sps: Sps, hints: DisplayHints, metadata: Metadata) -> object:
    conversion = conversion_for(original_of(sps, hints, metadata), RgbOptions())
    on_device = load("hevcl.stages.device.conversion").on_device  # it needs pyopencl
    return on_device(runtime, conversion, layout_of(sps), sps.crop)
