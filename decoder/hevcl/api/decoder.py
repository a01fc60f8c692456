"""Decoding of data that the caller pushes in as it arrives."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from hevcl.api.alpha import live_alpha
from hevcl.api.feed import Feed
from hevcl.api.frame import Frame
from hevcl.api.luma_hashes import LumaHashes
from hevcl.api.options import Options, takes
from hevcl.api.passes import SequentialPass
from hevcl.container.annexb import CHUNK_BYTES, AnnexBSplitter
from hevcl.container.metadata import NO_CONTAINER, Metadata
from hevcl.container.packets import PacketSplitter
from hevcl.container.units import UnitBatch
from hevcl.engine.sizing import SLIGHT_BYTES
from hevcl.errors import Error, UnsupportedError, UsageError
from hevcl.native.memory_at_hand import memory_at_hand
from hevcl.native.process import Origin
from hevcl.native.uninterrupted import load
from hevcl.sequence.sequencer import Opening
from hevcl.sequence.time_gaps import TimeGaps

if TYPE_CHECKING:
    import av

_PEEKED_BYTES = 64
MOST_BYTES_A_CALL = 1 << 30  # of frames: a few bytes can declare any number of them
_LEAST_FRAME_BYTES = 1024


def _choose(options: Options, opening: Opening) -> None:
    options.choose_for_good(opening.sps)


class Decoder:
    """Decodes a live source: Annex B bytes in chunks of any size, or PyAV packets.

    The options are those of `hevcl.open`. A decoder is for one thread at a time.

        with hevcl.Decoder() as decoder:
            for chunk in chunks:
                show(decoder.decode(chunk))
            show(decoder.flush())

    Frames that follow a loss are marked `corrupt`, as far as headers, timestamps or picture hashes show it.

    An error ends the decoding. If there are good frames before it, the call returns those, and the
    next call raises the error, even if that is `close`.
    """

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        """Make a decoder. It starts no thread, and with the defaults no device, until it has a picture.

        Args:
        """
        self._options, self._origin = Options(**options), Origin()
        self._options.check_machine()
        self._bytes, self._packets = AnnexBSplitter(), PacketSplitter()
        self._feed = Feed(self._options)
        # Absent during a call, so that any exception in it ends the decoding: data may be half read.
        self._decoding: SequentialPass | None = SequentialPass(
            iter(()), self._options, self._feed, live_alpha
        )
        self._decoding.sequencer.state.is_live = 1
        self._decoding.sequencer.on_opening = partial(_choose, self._options)
        if self._options.pixels and self._options.output == "host" and not self._options.verify:
            self._decoding.luma_hashes = LumaHashes()
        self._next_dts: int | None = None  # by the last packet's duration
        self._backlog: deque[Iterator[UnitBatch]] = deque()  # what calls have brought, and is not yet read
        self._unreturned: list[Frame] = []  # of a flush that was refused
        self._is_closed = False
        self._has_data = False  # since the last flush
        self._failure: Error | None = None
        self._failure_is_news = False

    @property
    def device(self) -> str:
        """The name of the OpenCL device in use, or "host" if there is none."""
        return self._options.placement().device_name

    @property
    def offload(self) -> tuple[str, ...]:
        """The stages that really run on the device."""
        return self._options.placement().offload

    @property
    def transfer(self) -> str:
        """The transfer mode in use: never "auto", and "none" without a device."""
        return self._options.placement().transfer_name

    def decode(self, data: "bytes | bytearray | memoryview | av.Packet[Any]") -> list[Frame]:
        """Take more data, and return every frame that the stream now allows to be shown.

        A packet must hold whole pictures. In bytes, a picture ends only where the first bytes of the
        next one, or an access unit delimiter, are seen.

        One call stops at 1 GiB of frames, or less if memory is short. The rest come with later calls,
        which may bring empty bytes.
        """
        decoding = self._usable()
        if hasattr(data, "is_keyframe"):  # PyAV is slow to import
            return self._run(decoding, self._packet_units(data, decoding), is_last=False)
        try:
            chunk = data if isinstance(data, bytes) else memoryview(data).tobytes()
        except TypeError:
            raise UsageError(f"decode takes bytes or a PyAV packet, not {type(data).__name__}") from None
        if chunk and not self._has_data:
            self._begin_stream(decoding, NO_CONTAINER)
        return self._run(decoding, self._chunk_units(chunk, decoding), is_last=False)

    def flush(self) -> list[Frame]:
        """End the stream, and return its last frames.

        Another stream may follow, from a random-access point. Parameter sets stay, and indices go on.
        If the frames do not fit in memory together, it raises `UnsupportedError`, and loses none.
        """
        decoding = self._usable()
        if not self._has_data:
            return []
        frames = self._run(decoding, self._last_units(), is_last=True)
        self._has_data = False
        return frames

    def close(self) -> None:
        """Free its memory. Frames that were not flushed are lost; those returned stay valid."""
        self._stop()
        failure, self._failure = self._failure, None
        if failure and self._failure_is_news:
            raise failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        self._failure_is_news &= kind is None
        self.close()

    def _usable(self) -> SequentialPass:
        if self._failure:
            self._failure_is_news = False
            raise self._failure.with_traceback(None)
        if self._decoding is None or self._is_closed:
            raise UsageError("the decoder is closed")
        if self._origin.is_inherited:
            raise UsageError("the decoder was made before a fork, which stops its threads; make a new one")
        return self._decoding

    def _begin_stream(self, decoding: SequentialPass, metadata: Metadata) -> None:
        self._has_data = True
        decoding.begin_stream(metadata)

    def _chunk_units(self, chunk: bytes, decoding: SequentialPass) -> Iterator[UnitBatch]:
        for start in range(0, len(chunk), CHUNK_BYTES):
            yield self._bytes.feed(chunk[start : start + CHUNK_BYTES])
        decoding.sequencer.foresee(self._bytes.peek(_PEEKED_BYTES))

    def _last_units(self) -> Iterator[UnitBatch]:
        yield self._bytes.flush()

    def _packet_units(self, packet: Any, decoding: SequentialPass) -> Iterator[UnitBatch]:
        units = self._packets.split(packet)  # refuses another codec
        if packet.size and not self._has_data:
            self._begin_stream(
                decoding, load("hevcl.container.demux.stream_facts").metadata_of_packet(packet)
            )
        if packet.size:
            self._watch_times(packet, decoding)
        yield UnitBatch.of(units, self._packets.take_faults())
        decoding.sequencer.end_picture()

    def _watch_times(self, packet: Any, decoding: SequentialPass) -> None:
        metadata = decoding.framing.metadata
        gaps = decoding.sequencer.time_gaps or TimeGaps(metadata.opening_rate or metadata.frame_rate)
        decoding.sequencer.watch_times(gaps)
        # Only in MP4 does a packet last until the next one, whatever the rate.
        is_exact = metadata.container == "mp4" and packet.dts is not None
        gaps.is_vouched_for = is_exact and packet.dts == self._next_dts
        self._next_dts = packet.dts + (packet.duration or 0) if is_exact else None

    def _run(self, decoding: SequentialPass, batches: Iterator[UnitBatch], is_last: bool) -> list[Frame]:
        headers, frames, self._unreturned, self._decoding = decoding.headers, self._unreturned, [], None
        self._backlog.append(batches)
        headers.batches, headers.expects_more, headers.has_ended = _drained(self._backlog), not is_last, False
        try:
            is_full = bool(frames and not is_last) or self._pile_up(decoding, frames, is_last)
        except BaseException as error:
            was_closed = self._is_closed
            self._stop()
            if was_closed and isinstance(error, Exception):
                raise UsageError("the decoder is closed") from None
            if not isinstance(error, Error):
                raise
            self._failure, self._failure_is_news = error, bool(frames)
            if not frames:
                raise
            return frames
        self._decoding = decoding
        if is_full and is_last:
            self._unreturned = frames
            raise UnsupportedError(
                f"more than {len(frames)} frames are left, which do not fit in memory together; "
                'call decode(b"") until it returns none, and then flush'
            )
        return frames

    def _pile_up(self, decoding: SequentialPass, frames: list[Frame], is_last: bool) -> bool:
        """Returns whether it stopped for the memory's sake."""
        nbytes, next_look = 0, SLIGHT_BYTES
        holds_samples = self._options.pixels or self._options.side_data
        for frame in decoding.frames():
            frames.append(frame)
            stream = self._feed.stream
            nbytes += stream.layout.nbytes if stream and holds_samples else _LEAST_FRAME_BYTES
            if nbytes >= next_look:
                next_look = nbytes + SLIGHT_BYTES
                if nbytes > memory_at_hand() or (nbytes >= MOST_BYTES_A_CALL and not is_last):
                    return True
        return False

    def _stop(self) -> None:
        self._is_closed, self._decoding, self._unreturned = True, None, []
        self._backlog.clear()
        self._feed.close()


def _drained(backlog: deque[Iterator[UnitBatch]]) -> Iterator[UnitBatch]:
    """It may be dropped midway, so it does not close what it reads, as `yield from` would."""
    while backlog:
        if (batch := next(backlog[0], None)) is None:
            backlog.popleft()
        else:
            yield batch
