"""A video that is open for decoding."""

from collections.abc import Iterable, Iterator
from typing import Self

from hevcl.bitstream.source import Input, open_source
from hevcl.memory import Allocator
from hevcl.pipeline.decoding import Decoding
from hevcl.pipeline.frame import Frame
from hevcl.pipeline.options import checked_options
from hevcl.pipeline.placement import place


class Video:
    def __init__(self, source: Input, track: int | None, **options: object) -> None:
        self._options = checked_options(**options)  # type: ignore[arg-type]
        self._source = open_source(source, track=track)
        self._placement = place(self._options)

    def __iter__(self) -> Iterator[Frame]:
        decoding = Decoding(self._source.units(), self._source.faults, self._options, self._placement)
        for index, picture in enumerate(decoding.pictures()):
            yield Frame(picture, index)

    def close(self) -> None:
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open(
    source: Input,
    *,
    device: str | int = "auto",
    offload: str | Iterable[str] = "all",
    transfer: str = "auto",
    threads: int | None = None,
    track: int | None = None,
    output: str = "host",
    on_error: str = "conceal",
    verify: bool = False,
    allocator: Allocator | None = None,
) -> Video:
    return Video(
        source,
        track,
        device=device,
        offload=offload,
        transfer=transfer,
        threads=threads,
        output=output,
        on_error=on_error,
        verify=verify,
        allocator=allocator,
    )
