"""The items of a HEIF file (ISO/IEC 23008-12), and where their data lies (ISO/IEC 14496-12, 8.11)."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from hevcl.container.byte_input import ByteInput
from hevcl.container.mp4.boxes import EMPTY, boxes_in, by_type
from hevcl.errors import InputError, UnsupportedError
from hevcl.limits import MAX_ITEMS

Property = tuple[bytes, memoryview]

_IN_THE_FILE, _IN_THE_HEADER = range(2)  # construction_method


@dataclass
class Item:
    id: int
    kind: bytes
    is_protected: bool
    links: list[int] = field(default_factory=list)  # to its properties, from 1
    essential: list[int] = field(default_factory=list)  # those of the links that a reader must know
    references: dict[bytes, list[int]] = field(default_factory=dict)
    method: int = _IN_THE_FILE
    extents: list[tuple[int, int]] = field(
        default_factory=list
    )  # offset and length, or 0 for all that follows


class _Numbers:
    """Reads a full box."""

    def __init__(self, box: memoryview) -> None:
        self._box, self._at = box, 0
        self.version, self.flags = self.take(1), self.take(3)

    def take(self, size: int) -> int:
        self._at += size
        if self._at > len(self._box):
            raise struct.error("a box is cut short")
        return int.from_bytes(self._box[self._at - size : self._at])

    def rest(self) -> memoryview:
        return self._box[self._at :]


class Items:
    def __init__(self, data: ByteInput, meta: memoryview) -> None:
        self.name, self._data, self._entries = data.name, data, 0
        self.by_id: dict[int, Item] = {}
        boxes = by_type(meta)
        self._idat = boxes.get(b"idat", EMPTY)
        try:
            pitm = _Numbers(boxes[b"pitm"])
            self.primary = pitm.take(4 if pitm.version else 2)
            self._read_kinds(_Numbers(boxes[b"iinf"]))
            self._read_places(_Numbers(boxes[b"iloc"]))
            self._properties = list(self._boxes(by_type(boxes[b"iprp"])[b"ipco"]))
            for kind, body in self._boxes(boxes[b"iprp"]):
                if kind == b"ipma":
                    self._read_links(_Numbers(body))
            if b"iref" in boxes:
                self._read_references(_Numbers(boxes[b"iref"]))
        except (struct.error, KeyError) as error:
            cause = f"it has no {error.args[0].decode()} box" if isinstance(error, KeyError) else error
            raise InputError(f"{data.name}: the HEIF header is damaged: {cause}") from None

    def properties(self, item: Item) -> list[Property]:
        return self._linked(item.links)

    def essential_properties(self, item: Item) -> list[Property]:
        return self._linked(item.essential)

    def size(self, item: Item) -> int:
        """The size of as much of its data as is there."""
        return sum(length for _, length in self._pieces(item))

    def read(self, item: Item, most: int) -> bytes:
        found = bytearray()
        for offset, length in self._pieces(item):
            length = min(length, most - len(found))
            is_here = item.method == _IN_THE_HEADER
            found += (
                self._idat[offset : offset + length] if is_here else self._data.read_fully(offset, length)
            )
        return bytes(found)

    def _linked(self, links: list[int]) -> list[Property]:
        return [self._properties[link - 1] for link in links if 0 < link <= len(self._properties)]

    def _pieces(self, item: Item) -> list[tuple[int, int]]:
        end = {_IN_THE_FILE: self._data.size or 0, _IN_THE_HEADER: len(self._idat)}.get(item.method, 0)
        return [(offset, min(length or end, end - offset)) for offset, length in item.extents if offset < end]

    def _count(self, entries: int) -> range:
        self._entries += entries
        if self._entries > 8 * MAX_ITEMS or len(self.by_id) > MAX_ITEMS:
            raise UnsupportedError(f"{self._data.name}: its header is past the limit of {MAX_ITEMS} items")
        return range(entries)

    def _boxes(self, data: memoryview) -> Iterator[Property]:
        return (box for box in boxes_in(data) if self._count(1))

    def _item(self, item_id: int) -> Item:
        """What is said of an unknown one is read, and dropped."""
        return self.by_id.get(item_id) or Item(item_id, b"", False)

    def _read_kinds(self, iinf: _Numbers) -> None:
        iinf.take(4 if iinf.version else 2)
        for _, body in self._boxes(iinf.rest()):
            infe = _Numbers(body)
            if infe.version >= 2:
                item_id, is_protected = infe.take(4 if infe.version > 2 else 2), bool(infe.take(2))
                self.by_id[item_id] = Item(item_id, infe.take(4).to_bytes(4), is_protected)

    def _read_places(self, iloc: _Numbers) -> None:
        (offset_size, length_size), (base_size, index_size) = (
            divmod(iloc.take(1), 16),
            divmod(iloc.take(1), 16),
        )
        id_size = 4 if iloc.version > 1 else 2
        for _ in self._count(iloc.take(id_size)):
            item = self._item(iloc.take(id_size))
            item.method = iloc.take(2) & 15 if iloc.version else _IN_THE_FILE
            is_in_another_file, base, item.extents = iloc.take(2), iloc.take(base_size), []
            for _ in self._count(iloc.take(2)):
                iloc.take(index_size if iloc.version else 0)
                extent = base + iloc.take(offset_size), iloc.take(length_size)
                item.extents += [] if is_in_another_file else [extent]

    def _read_links(self, ipma: _Numbers) -> None:
        size = 1 + (ipma.flags & 1)
        for _ in self._count(ipma.take(4)):
            item = self._item(ipma.take(4 if ipma.version else 2))
            links = [divmod(ipma.take(size), 1 << 8 * size - 1) for _ in self._count(ipma.take(1))]
            item.links += [link for _, link in links]
            item.essential += [link for is_essential, link in links if is_essential]

    def _read_references(self, iref: _Numbers) -> None:
        size = 4 if iref.version else 2
        for kind, body in self._boxes(iref.rest()):
            entry = _Numbers(memoryview(bytes(4) + body))
            known = self._item(entry.take(size)).references.setdefault(kind, [])
            known += [entry.take(size) for _ in self._count(entry.take(2))]
