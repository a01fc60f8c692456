"""Decoding of data that the caller pushes in as it arrives."""

import os
import weakref
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from hevcl.api.decoding import Decoding
from hevcl.api.frame import Frame
from hevcl.api.options import checked_options
from hevcl.container.annexb import AnnexBSplitter, Unit
from hevcl.container.metadata import NO_CONTAINER, Metadata
from hevcl.container.packets import PacketSplitter
from hevcl.engine.scheduler import Scheduler
from hevcl.errors import Error, UsageError
from hevcl.native.memory import Allocator
from hevcl.stages.placement import place

if TYPE_CHECKING:
    import av

_PEEKED_BYTES = 64


class Decoder:
    """Decodes a live source: Annex B bytes in chunks of any size, or PyAV packets.

    The options are those of `hevcl.open`. A decoder is for one thread at a time.

        with hevcl.Decoder() as decoder:
            for chunk in chunks:
                show(decoder.decode(chunk))
            show(decoder.flush())

    An error ends the decoding. If there are good frames before it, the call returns those, and the
    next call raises the error, even if that is `close`.
    """

    def __init__(
        self,
        *,
        device: str | int = "auto",
        offload: str | Iterable[str] = "all",
        transfer: str = "auto",
        threads: int | None = None,
        output: str = "host",
        on_error: str = "conceal",
        verify: bool = False,
        allocator: Allocator | None = None,
        side_data: bool = False,
        residual: bool = False,
        pixels: bool = True,
    ) -> None:
        options = checked_options(
            device=device,
            offload=offload,
            transfer=transfer,
            threads=threads,
            output=output,
            on_error=on_error,
            verify=verify,
            allocator=allocator,
            side_data=side_data,
            residual=residual,
            pixels=pixels,
        )
        self._placement = place(options)
        self._bytes, self._packets = AnnexBSplitter(), PacketSplitter()
        self._decoding: Decoding | None = Decoding(iter(()), self._packets.faults, options, self._placement)
        self._scheduler = Scheduler(options, self._placement)
        self._has_data = False  # since the last flush
        self._failure: Error | None = None
        self._failure_is_news = False
        self._process = os.getpid()
        weakref.finalize(self, self._scheduler.close).atexit = False

    @property
    def device(self) -> str:
        """The name of the OpenCL device in use, or "host" if there is none."""
        return self._placement.device_name

    @property
    def offload(self) -> tuple[str, ...]:
        """The stages that really run on the device."""
        return self._placement.offload

    @property
    def transfer(self) -> str:
        """The transfer mode in use: never "auto", and "none" without a device."""
        return self._placement.transfer_name

    def decode(self, data: "bytes | bytearray | memoryview | av.Packet[Any]") -> list[Frame]:
        """Take more data, and return every frame that the stream now allows to be shown.

        A packet must hold whole pictures. In bytes, a picture ends only where the first bytes of the
        next one, or an access unit delimiter, are seen.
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
        """
        decoding = self._usable()
        has_data, self._has_data = self._has_data, False
        return self._run(decoding, iter(self._bytes.flush()), is_last=True) if has_data else []

    def close(self) -> None:
        """Free the threads and memory. Frames that were not flushed are lost; those returned stay valid."""
        self._stop()
        failure, self._failure = self._failure, None
        if failure and self._failure_is_news:
            raise failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        self._failure_is_news &= kind is None
        self.close()

    def _usable(self) -> Decoding:
        if self._failure:
            self._failure_is_news = False
            raise self._failure.with_traceback(None)
        if self._decoding is None:
            raise UsageError("the decoder is closed")
        if os.getpid() != self._process:
            raise UsageError("the decoder was made before a fork, which stops its threads; make a new one")
        return self._decoding

    def _begin_stream(self, decoding: Decoding, metadata: Metadata) -> None:
        self._has_data = True
        decoding.framing = decoding.framing._replace(metadata=metadata)

    def _chunk_units(self, chunk: bytes, decoding: Decoding) -> Iterator[Unit]:
        yield from self._bytes.feed(chunk)
        decoding.sequencer.foresee(self._bytes.peek(_PEEKED_BYTES))

    def _packet_units(self, packet: Any, decoding: Decoding) -> Iterator[Unit]:
        units = self._packets.split(packet)  # refuses another codec
        if packet.size and not self._has_data:
            from hevcl.container.demuxing import metadata_of_packet

            self._begin_stream(decoding, metadata_of_packet(packet))
        yield from units
        decoding.sequencer.end_picture()

    def _run(self, decoding: Decoding, units: Iterator[Unit], is_last: bool) -> list[Frame]:
        intake, frames = decoding.intake, []
        intake.units, intake.expects_more, intake.ended = units, not is_last, False
        try:
            for frame in decoding.frames(self._scheduler):
                frames.append(frame)
        except Error as error:
            self._stop()
            self._failure, self._failure_is_news = error, bool(frames)
            if not frames:
                raise
        except BaseException:  # data may be half read
            self._stop()
            raise
        return frames

    def _stop(self) -> None:
        if os.getpid() == self._process:
            self._scheduler.close()
            self._decoding = None
