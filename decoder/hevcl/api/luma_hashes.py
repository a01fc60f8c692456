"""Checks a live stream's frames against the hashes that it brings: they may be the only sign of a loss.

Luma shows any loss. Chroma would cost half as much again, and x265 gets some of those hashes wrong.
"""

from hevcl.engine.stream import DecodedPicture
from hevcl.errors import BitstreamError
from hevcl.native.records import Records
from hevcl.output.verification import plane_hash
from hevcl.syntax.active_sets import layout_of
from hevcl.syntax.sei import picture_hash


class LumaHashes:
    """Checks luma against the stream's picture hashes, for pictures whose planes are on the host."""

    def __init__(self) -> None:
        self._expected: dict[int, tuple[bytes, int]] = {}  # by number: the message, and the picture's offset
        self._mismatch: BitstreamError | None = None  # holds for the pictures without a hash that follow it

    def expect(self, pictures: Records) -> None:
        if pictures["hash_size"].any():
            for coded in pictures[(pictures["hash_size"] > 0) & (pictures["is_shown"] != 0)]:
                message = coded["hash"][: coded["hash_size"]].tobytes()
                self._expected[int(coded["number"])] = message, int(coded["offset"])

    def checked(self, picture: DecodedPicture) -> DecodedPicture:
        """Call in decoding order."""
        if picture.about.is_key:
            self._mismatch = None
        message, offset = self._expected.pop(picture.about.number, (b"", 0))
        if picture.damage:
            return picture
        layout = layout_of(picture.sps)
        if message and (expected := picture_hash(message, len(layout.planes))):
            found = plane_hash(expected.kind, layout.views(picture.samples)[0], picture.sps.bit_depth_luma)
            if found == expected.values[0]:
                self._mismatch = None
            elif not self._mismatch:
                cause = f"plane Y does not match its {expected.kind} picture hash"
                self._mismatch = BitstreamError(cause, offset)
        return picture._replace(damage=self._mismatch) if self._mismatch else picture
