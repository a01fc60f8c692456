"""An image of a HEIF file as a track, with a packet for each tile."""

import struct
from fractions import Fraction
from typing import NamedTuple

from hevcl.container.heif.images import alphas_by_image, check_understood, extents_of, images
from hevcl.container.heif.items import Item, Items, Property
from hevcl.container.metadata import Metadata
from hevcl.container.mp4.boxes import EMPTY
from hevcl.container.mp4.header import colour_of, display_fields
from hevcl.container.packets import PacketSplitter
from hevcl.container.shape import Size
from hevcl.container.tracks import Batches, PacketTrack
from hevcl.container.units import PacketInfo, Position, Unit, UnitBatch
from hevcl.errors import InputError, UnsupportedError, no_such
from hevcl.limits import MAX_NAL_BYTES, check_picture_size

# These show their first input: as it is, or without the gain map that is their second.
_STAND_INS = b"iden", b"tmap"
_FOREIGN = {b"av01": "an AVIF (AV1) picture", b"jpeg": "a JPEG picture", b"avc1": "an H.264 picture"}
_ICC_TYPES = b"prof", b"rICC"
_END_OF_SEQUENCE = b"\x48\x01"
_TILES_A_BATCH = 4


class Grid(NamedTuple):
    """The layout of a tiled image. Tiles count row by row, and a tile's packet has that number."""

    size: Size
    columns: int
    rows: int
    opaque: frozenset[int] = frozenset()  # of alpha that is given tile by tile: the places that have none


class ImageTrack(PacketTrack):
    """Track 0 is the primary image. The others are the file's further images. Layer 1 is the alpha."""

    holds_one_layer = True

    def __init__(self, items: Items, track: int, layer: int) -> None:
        self._items, self._name = items, items.name
        chain, alphas = self._chain(images(items)[track]), alphas_by_image(items)
        alpha = next((alphas[item.id] for item in chain if item.id in alphas), None)
        alpha = None if any(item is alpha for item in chain) else alpha
        self.is_premultiplied = any(b"prem" in item.references for item in chain)
        chain = self._chain(alpha) if alpha and layer else chain
        self.grid = self._grid(chain[-1]) if chain[-1].kind == b"grid" else None
        self._tiles = self._tiles_of(chain[-1], self.grid) if self.grid else [chain[-1]]
        has_tile_alpha = bool(self.grid and not alpha and any(t and t.id in alphas for t in self._tiles))
        self.has_alpha = alpha is not None or has_tile_alpha
        if layer > self.has_alpha:
            raise InputError(f"{self._name}: {no_such('layer', layer, 1 + self.has_alpha)}")
        if has_tile_alpha:
            self.is_premultiplied |= any(tile and b"prem" in tile.references for tile in self._tiles)
        if has_tile_alpha and layer and self.grid:
            opaque = {place for place, tile in enumerate(self._tiles) if tile and tile.id not in alphas}
            self.grid = self.grid._replace(opaque=frozenset(opaque))
            self._tiles = self._coded([tile and alphas.get(tile.id) for tile in self._tiles])
        for item in filter(None, chain + self._tiles):
            if item.kind != b"tmap":
                check_understood(items, item)
        if sum(self._items.size(tile) for tile in self._tiles if tile) > MAX_NAL_BYTES:
            raise UnsupportedError(
                f"{self._name}: the photo is larger than the limit of {MAX_NAL_BYTES >> 20} MiB"
            )
        self._metadata = self._describe(chain)

    @property
    def metadata(self) -> Metadata:
        return self._metadata

    def stated_pictures(self) -> tuple[float, bool]:
        return len(self._tiles), True

    def batches(self, start: Position | None, skims: bool, leads: bool) -> Batches:
        units: list[Unit] = []
        for place in range(start.packet.number if start and start.packet else 0, len(self._tiles)):
            splitter = PacketSplitter()
            own = self._units(place, splitter)
            if splitter.faults:
                yield UnitBatch.of(units)
            if splitter.faults or not place % _TILES_A_BATCH:
                yield UnitBatch.of(own if splitter.faults else units + own, splitter.faults)
                units = []
            else:
                units += own
        yield UnitBatch.of(units)
        return None

    def _units(self, place: int, splitter: PacketSplitter) -> list[Unit]:
        tile = self._tiles[place]
        record = bytes(dict(self._items.properties(tile)).get(b"hvcC", EMPTY)) if tile else b""
        if not (tile and record and (data := self._items.read(tile, MAX_NAL_BYTES))):
            return []
        offset = tile.extents[0][0]
        info = PacketInfo(0.0, 1, 0, False, False, True, place, offset, 0, 0, len(data), record, True)
        units = splitter.units_of(data, info, offset)
        return [*units, Unit(_END_OF_SEQUENCE, offset, info)] if self.grid else units

    def _chain(self, item: Item) -> list[Item]:
        """From an image to the coded picture or the grid that it stands for."""
        chain = {item.id: item}
        while item.kind in _STAND_INS:
            source = next(iter(item.references.get(b"dimg", ())), None)
            if source in chain:
                raise self._loop()
            if source not in self._items.by_id:
                raise InputError(f"{self._name}: the picture that item {item.id} derives from is missing")
            item = chain[source] = self._items.by_id[source]
        if not chain.keys().isdisjoint(item.references.get(b"dimg", ())):
            raise self._loop()
        if item.kind != b"grid":
            self._check_coded(item)
        return list(chain.values())

    def _loop(self) -> InputError:
        return InputError(f"{self._name}: the references between its items form a loop")

    def _check_coded(self, item: Item) -> None:
        if item.kind in _FOREIGN:
            raise InputError(f"{self._name}: is not HEVC but {_FOREIGN[item.kind]}")
        if item.kind == b"iovl":
            raise UnsupportedError(f"{self._name}: a HEIC photo made of overlaid pictures is not supported")
        if item.kind != b"hvc1":
            raise UnsupportedError(
                f"{self._name}: a HEIF image of type {item.kind.decode('latin-1')!a} is not supported"
            )
        if item.is_protected:
            raise UnsupportedError(f"{self._name}: the photo is encrypted")

    def _exif_of(self, chain: list[Item]) -> bytes | None:
        """ExifDataBlock (A.2.1), with the header that it has in JPEG."""
        own = {item.id for item in chain}
        for item in self._items.by_id.values():
            if item.kind == b"Exif" and not own.isdisjoint(item.references.get(b"cdsc", ())):
                block = self._items.read(item, MAX_NAL_BYTES)
                if tiff := block[4 + int.from_bytes(block[:4]) :]:
                    return b"Exif\0\0" + tiff.removeprefix(b"Exif\0\0")
        return None

    def _grid(self, item: Item) -> Grid:
        """ImageGrid (6.6.2.3)."""
        data = self._items.read(item, 12)
        try:
            version, rows, columns, width, height = struct.unpack_from(
                ">BxBBII" if data[1] & 1 else ">BxBBHH", data
            )
        except (struct.error, IndexError):
            version = width = height = 0
        if version or not (width and height):
            raise InputError(f"{self._name}: the description of its grid is damaged")
        check_picture_size(width, height)
        return Grid((width, height), columns + 1, rows + 1)

    def _tiles_of(self, item: Item, grid: Grid) -> list[Item | None]:
        ids = item.references.get(b"dimg", [])[: grid.columns * grid.rows]
        tiles = [self._items.by_id.get(tile) for tile in ids]
        for tile in filter(None, tiles):
            if b"dimg" in tile.references:
                self._refuse_loops(item)
                raise UnsupportedError(f"{self._name}: a grid of derived images is not supported")
        return self._coded(tiles)

    def _coded(self, tiles: list[Item | None]) -> list[Item | None]:
        """Those that are not HEVC count as missing, unless none is."""
        if not any(tile and tile.kind == b"hvc1" and not tile.is_protected for tile in tiles):
            for tile in filter(None, tiles):
                self._check_coded(tile)
        return [tile if tile and tile.kind == b"hvc1" and not tile.is_protected else None for tile in tiles]

    def _refuse_loops(self, start: Item) -> None:
        seen, ahead = set[int](), list(start.references[b"dimg"])
        while ahead:
            if (item := self._items.by_id.get(ahead.pop())) is start:
                raise self._loop()
            if item and item.id not in seen:
                seen.add(item.id)
                ahead += item.references.get(b"dimg", ())

    def _describe(self, chain: list[Item]) -> Metadata:
        """An image's own changes come after those of what it derives from. A tile lends only its colours."""
        tile = next(filter(None, self._tiles), None) if self.grid else None
        own: list[Property] = [
            each for item in reversed(chain) if item.kind != b"tmap" for each in self._items.properties(item)
        ]
        lent = [
            each
            for each in (self._items.properties(tile) if tile else ())
            if each[0] in (b"colr", b"clli", b"mdcv")
        ]
        boxes = {kind: body for kind, body in lent + own if kind != b"colr" or body[:3] == b"ncl"}
        profiles = [body[4:] for kind, body in lent + own if kind == b"colr" and body[:4] in _ICC_TYPES]
        size = self.grid.size if self.grid else extents_of(self._items, chain[-1])
        across, down = (int.from_bytes(boxes.get(b"pasp", EMPTY)[at : at + 4]) for at in (0, 4))
        return Metadata(
            "mp4",
            is_photo=True,
            frame_rate=Fraction(1),
            frame_count=1,
            pixel_aspect=Fraction(across, down) if across and down else None,
            colour=colour_of(boxes),
            icc_profile=bytes(profiles[-1]) if profiles else None,
            exif=self._exif_of(chain),
            **display_fields(lent + own, size),
        )
