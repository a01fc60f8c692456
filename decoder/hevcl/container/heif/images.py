"""Which items of a HEIF file are images, what each is for, and whether it can be shown."""

from hevcl.container.heif.items import Item, Items
from hevcl.container.metadata import TrackInfo
from hevcl.container.mp4.boxes import EMPTY
from hevcl.container.shape import Size
from hevcl.errors import InputError, UnsupportedError

_AUXILIARY_KINDS = {
    b"urn:mpeg:hevc:2015:auxid:1": "alpha",
    b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha": "alpha",
    b"urn:mpeg:hevc:2015:auxid:2": "depth",
    b"urn:mpeg:mpegB:cicp:systems:auxiliary:depth": "depth",
}
_APPLIED = {b"hvcC", b"ispe", b"colr", b"pasp", b"clap", b"irot", b"imir", b"auxC", b"clli", b"mdcv"}
# These describe an image, and change nothing in it.
_DESCRIPTIVE = {b"pixi", b"rloc", b"cclv", b"amve", b"reve", b"ndwt", b"udes", b"altt", b"crtt", b"mdft"}


def images(items: Items) -> list[Item]:
    """The primary one first. Tiles are none, nor is what belongs to a tile."""
    known = items.by_id
    if items.primary not in known:
        raise InputError(f"{items.name}: the HEIF header is damaged: its primary item is missing")
    parts = {part for item in known.values() for part in item.references.get(b"dimg", ())}
    grids = [item for item in known.values() if item.kind == b"grid"]
    tiles = {tile for grid in grids for tile in grid.references.get(b"dimg", ())}
    others = [
        item
        for item in known.values()
        if item.kind in (b"hvc1", b"grid")
        and item.id not in parts
        and item.id != items.primary
        and tiles.isdisjoint(item.references.get(b"auxl", ()))
    ]
    return [known[items.primary], *others]


def listed_images(items: Items) -> list[TrackInfo]:
    return [
        TrackInfo(
            kind="photo" if item.id == items.primary else _kind(items, item),
            size=size if all(size := extents_of(items, item)) else None,
            frames=1,
        )
        for item in images(items)
    ]


def alphas_by_image(items: Items) -> dict[int, Item]:
    """The first of each."""
    alphas = [item for item in reversed(items.by_id.values()) if _kind(items, item) == "alpha"]
    return {image: alpha for alpha in alphas for image in alpha.references.get(b"auxl", ())}


def extents_of(items: Items, item: Item) -> Size:
    ispe = dict(items.properties(item)).get(b"ispe", EMPTY)
    return int.from_bytes(ispe[4:8]), int.from_bytes(ispe[8:12])


def check_understood(items: Items, item: Item) -> None:
    """To ignore any of these would give another picture than the file's."""
    if b"pred" in item.references:
        raise UnsupportedError(
            f"{items.name}: an image that is predicted from another ('pred') is not supported"
        )
    if b"iscl" in dict(items.properties(item)):
        raise UnsupportedError(f"{items.name}: a scaled image ('iscl') is not supported")
    for kind, _ in items.essential_properties(item):
        if kind not in _APPLIED and kind not in _DESCRIPTIVE:
            raise UnsupportedError(
                f"{items.name}: the essential HEIF property {kind.decode('latin-1')!a} is not supported"
            )


def _kind(items: Items, item: Item) -> str:
    if b"auxl" in item.references:
        urn = bytes(dict(items.properties(item)).get(b"auxC", EMPTY)[4:]).partition(b"\0")[0]
        return _AUXILIARY_KINDS.get(urn, "auxiliary")
    return "preview" if b"thmb" in item.references else "photo"
