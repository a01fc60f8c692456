"""One pass over a stream: read ahead, and hand out frames in output order."""

from collections import deque
from collections.abc import Callable, Generator
from typing import Any

from hevcl.api.alpha import LiveAlpha
from hevcl.api.frame import AlphaSource, Frame, Framing
from hevcl.api.luma_hashes import LumaHashes
from hevcl.api.passes import Pass
from hevcl.container.metadata import NO_CONTAINER
from hevcl.engine.stream import DecodedPicture
from hevcl.native.process import exit_gate
from hevcl.sequence.clock import Due
from hevcl.sequence.layers import alpha_of

_MOST_EARLY_BATCHES = 256  # from the parameter sets to the end of the first picture


class Decoding(Pass):
    index = 0  # of the next frame
    first_wanted = 0  # frames before this one, and their damage, are of no interest
    recorder: Any = None  # is told what the caller's thread does
    luma_hashes: LumaHashes | None = None

    def __init__(
        self, *arguments: Any, find_alpha: Callable[[], AlphaSource | None] | None = None, **keywords: Any
    ) -> None:
        """`find_alpha` is called once the first picture is known. Without it, alpha is decoded alongside."""
        super().__init__(*arguments, **keywords)
        self._find_alpha, self._seeks_alpha = find_alpha, self._options.pixels
        if self._seeks_alpha and not find_alpha:
            self.headers.copies = deque(maxlen=_MOST_EARLY_BATCHES)
        self.framing = Framing(self._options, keywords.get("metadata", NO_CONTAINER))
        self.headers.faults.ends_pass = self.reports.stops
        self._due: deque[Due] = deque()
        self._decoded: dict[int, DecodedPicture] = {}

    def frames(self) -> Generator[Frame, None, None]:
        """While the headers expect more, this ends when no picture is due, and can be called again."""
        due, decoded = self._due, self._decoded
        while True:
            if not (due and (number := max(due[0][0], ~due[0][0])) in decoded):
                if self._work():
                    continue
                break
            picture, (entry, seconds) = decoded.pop(number), due.popleft()
            if entry >= 0:
                index = self.index
                self.index += 1
                if index < self.first_wanted:
                    self.reports.pass_over(number)
                else:
                    self.report(picture, index)
                    frames = [Frame(picture, index, seconds, self.framing)]
                    del picture
                    yield frames.pop()  # so that only the caller holds it
                    if self.recorder:
                        self.recorder.lap("submit", [number])
        if self.headers.has_ended:
            if isinstance(self.framing.alpha, LiveAlpha):
                self.framing.alpha.end_stream()
            self._conclude()

    def _work(self) -> bool:
        """Submit what there is room for, and wait for what is nearest. False if there is nothing to wait for.

        Input is waited for only when no frame can be finished without it.
        """
        with exit_gate():
            if not (self._due or self._offered or self._read(may_wait=True)):
                return False
            if not (self._due or self._offered):
                return True
            with self._options.placement().in_use():
                while self._offered or (self._feed.has_room and self._read(may_wait=False)):
                    if self._offered and not self._submit():
                        break
                if self._due or self._offered:
                    self._collect()
        return True

    def _read(self, may_wait: bool) -> bool:
        runs, due = self.headers.read(may_wait=may_wait)
        self._offered += runs
        self._due += due
        if self._seeks_alpha and self.sequencer.opening:
            self._seeks_alpha, self.framing = False, self.framing._replace(alpha=self._alpha())
        if self.recorder:
            self.recorder.has_read(self.sequencer.state.next_number)
        return bool(runs or due)

    def _alpha(self) -> AlphaSource | None:
        if self._find_alpha:
            return self._find_alpha()
        assert self.sequencer.opening
        if layer := alpha_of(self.sequencer.opening.layers(), self.sequencer.layer):
            return LiveAlpha(layer, self.headers, self._options, self._feed)
        self.headers.copies = None
        return None

    def _submit(self) -> bool:
        run = self._offered[0]
        taken = self._feed.submit(run, self.framing.metadata)
        if self.luma_hashes:
            self.luma_hashes.expect(run.table[:taken])
        if self.recorder:
            self.recorder.lap("submit", run.table["number"][:taken].tolist())
        return self._keep_offering(taken)

    def _collect(self) -> None:
        for picture in self._feed.collect():
            self._decoded[picture.about.number] = (
                self.luma_hashes.checked(picture) if self.luma_hashes else picture
            )
