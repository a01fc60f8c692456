"""Random access: decode from a random-access point, with the index in place of the bumping process."""

from collections.abc import Generator, Iterator, Sequence

from hevcl.api.feed import Feed
from hevcl.api.frame import AlphaSource, Frame, Framing
from hevcl.api.options import Options
from hevcl.api.seek_pass import AnyLaterFrame, ListedFrames, SeekPass, WantedFrames
from hevcl.container.source import Source
from hevcl.engine.stream import DecodedPicture
from hevcl.native.process import exit_gate
from hevcl.sequence.frame_list import FrameList
from hevcl.sequence.index import Index
from hevcl.sequence.reports import Reports

_LONGEST_WALKING_STEP = 16  # frames


class Seeker:
    """Fetches frames by their index, and keeps its place between requests.

    It is for one thread at a time, and whoever made the feed closes it.
    After an exception other than a BitstreamError, it is of no more use.
    """

    def __init__(
        self,
        source: Source,
        frames: FrameList,
        options: Options,
        feed: Feed,
        reports: Reports,
        alpha: AlphaSource | None,
    ) -> None:
        self.source, self.options, self.feed = source, options, feed
        self._list, self.reports, self._alpha = frames, reports, alpha
        self._pass: SeekPass | None = None
        self.last_asked: int | None = None

    def frames(self, frames: Sequence[int], reads_on: bool = False) -> list[Frame]:
        with exit_gate():
            framing = Framing(self.options, self.source.metadata, self._alpha)
        return [
            Frame(picture, frame, self._list.seconds(frame), framing)
            for frame, picture in self.pictures(frames, reads_on)
        ]

    def frames_from(self, first: int) -> Generator[Frame, None, None]:
        """Ends as iteration does: with what is wrong after the last frame."""
        while self._list.has(first):
            yield self.frames([first], reads_on=True).pop()
            first += 1
        if self._pass:
            self._pass.finish()

    def pictures(self, frames: Sequence[int], reads_on: bool = False) -> Iterator[tuple[int, DecodedPicture]]:
        """The pictures of rising frames that the video has.

        Unless one `reads_on`, only what they need is decoded.
        """
        if not frames:
            return
        if self.last_asked is not None:  # or a walk through a long GOP would start over at each request
            step = min(frames[1] - frames[0], _LONGEST_WALKING_STEP) if len(frames) > 1 else 1
            reads_on |= 0 < frames[0] - self.last_asked <= step
        self.last_asked = frames[-1]
        with exit_gate():
            parts = list(self._list.parts(frames))
        for index, listed, own in parts:
            if not reads_on:
                self._restart(ListedFrames(index, own))
            for frame, own_frame in zip(listed, own, strict=True):
                with exit_gate(), self.options.placement().in_use():
                    picture, current = self._picture(index, own_frame)
                current.report(picture, frame)
                yield frame, picture

    def _picture(self, index: Index, frame: int) -> tuple[DecodedPicture, SeekPass]:
        current, number = self._pass, int(index.numbers(frame))
        origin = int(index.entries(number, number + 1)["origin"][0])
        if not (current and current.index is index and current.leads_to(frame, origin)):
            current = self._restart(AnyLaterFrame(index, origin, thorough=False))
        picture = current.picture(frame)
        # Concealment copies from pictures that no header names, so the index cannot foresee it. Go back
        # until a pass over the whole stream could not have concealed the damage in another way.
        step = 0
        while (picture.damage or picture.about.is_damaged) and picture.about.is_doubtful:
            if current.frames_wanted.is_whole:
                break
            current = self._restart(AnyLaterFrame(index, max(origin - step, 0), thorough=True))
            picture = current.picture(frame)
            step = 2 * step or 1
        return picture, current

    def _restart(self, frames_wanted: WantedFrames) -> SeekPass:
        self._pass = SeekPass(self.source, frames_wanted, self.options, self.feed, self.reports)
        self.feed.restart()
        self.reports.pending.clear()
        return self._pass
