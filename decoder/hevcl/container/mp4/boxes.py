"""The boxes of MP4, MOV and HEIF files (ISO/IEC 14496-12, 4.2)."""

from collections.abc import Iterator

EMPTY = memoryview(b"")


def box_header(head: bytes | memoryview) -> tuple[bytes, int, int]:
    """The type, the header's size and the box's size."""
    size, kind = int.from_bytes(head[:4]), bytes(head[4:8])
    return (kind, 16, int.from_bytes(head[8:16])) if size == 1 else (kind, 8, size)


def boxes_in(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8:
        kind, skip, size = box_header(data)
        if size < skip:
            return
        yield kind, data[skip:size]
        data = data[size:]


def by_type(data: memoryview) -> dict[bytes, memoryview]:
    """The first of each."""
    return dict(list(boxes_in(data))[::-1])


def find_box(data: memoryview, *path: bytes) -> memoryview:
    for name in path:
        data = next((body for kind, body in boxes_in(data) if kind == name), EMPTY)
    return data
