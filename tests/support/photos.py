"""Writes HEIF files from generated pictures."""

import struct
from functools import cache

import numpy as np

from tests.support.clips import joined
from tests.support.recordings import box, hvcc, prefixed, still
from tools.generators.synthetic import reference_frames

_FULL = bytes(4)
_FILE_TYPE = box(b"ftyp", b"heic", _FULL, b"mif1heic")
ALPHA = box(b"auxC", _FULL, b"urn:mpeg:hevc:2015:auxid:1\0")
DEPTH = box(b"auxC", _FULL, b"urn:mpeg:hevc:2015:auxid:2\0")
GAIN_MAP = box(b"auxC", _FULL, b"urn:com:apple:photo:2020:aux:hdrgainmap\0")


def extents(width, height):
    return box(b"ispe", _FULL, struct.pack(">II", width, height))


class Photo:
    """Each method adds an item and returns its id. Large ids take the boxes' wide forms."""

    def __init__(self, first_id=1):
        self.items, self.references, self._first_id = {}, [], first_id

    def add(self, kind, data=b"", properties=(), **references):
        item = self._first_id + len(self.items)
        self.items[item] = [kind, data, list(properties)]
        self.references += [(name.encode(), item, targets) for name, targets in references.items()]
        return item

    def picture(self, units, properties=(), size=(64, 64), **references):
        sets, rest = units
        return self.add(
            b"hvc1", prefixed(rest, 4), [extents(*size), *properties, box(b"hvcC", hvcc(sets))], **references
        )

    def grid(self, tiles, columns, size, properties=(), rows=None, **references):
        is_wide = max(size) > 0xFFFF
        shape = struct.pack(
            ">xBBB2I" if is_wide else ">xBBB2H",
            is_wide,
            (rows or len(tiles) // columns) - 1,
            columns - 1,
            *size,
        )
        return self.add(b"grid", shape, [extents(*size), *properties], dimg=tiles, **references)

    def file(self, primary, head=_FILE_TYPE, optional=()):
        """After `head`. A grid's description lies in the header, and a picture in two extents.

        All properties are essential but the `optional` ones.
        """
        is_wide = self._first_id > 0xFFFF
        properties = list(dict.fromkeys(each for _, _, own in self.items.values() for each in own))
        inside, outside = (
            [data for kind, data, _ in self.items.values() if (kind == b"grid") == side]
            for side in (True, False)
        )

        def number(value):
            return value.to_bytes(4 if is_wide else 2)

        def version(narrow):
            return bytes([narrow + is_wide, 0, 0, 0])

        def meta(start):
            infos, places, links, at = [], [], [], [start, 0]
            for item, (kind, data, own) in self.items.items():
                method, half = int(kind == b"grid"), len(data) // 2
                pieces = [(at[method], half), (at[method] + half, len(data) - half)] if half else []
                infos.append(box(b"infe", version(2), number(item), bytes(2), kind, b"\0"))
                places += [number(item), struct.pack(">HHH", method, 0, len(pieces))]
                places += [struct.pack(">II", *piece) for piece in pieces]
                links += [
                    number(item),
                    bytes(
                        [
                            len(own),
                            *(0x80 * (each not in optional) + 1 + properties.index(each) for each in own),
                        ]
                    ),
                ]
                at[method] += len(data)
            count = len(self.items)
            references = [
                box(kind, number(item), len(to).to_bytes(2), *map(number, to))
                for kind, item, to in self.references
            ]
            return box(
                b"meta",
                _FULL,
                box(b"hdlr", bytes(8), b"pict", bytes(13)),
                box(b"pitm", version(0), number(primary)),
                box(b"iloc", version(1), b"\x44\0", number(count), *places),
                box(b"iinf", version(0), number(count), *infos),
                box(b"iref", version(0), *references),
                box(b"idat", *inside),
                box(b"iprp", box(b"ipco", *properties), box(b"ipma", version(0), count.to_bytes(4), *links)),
            )

        return head + meta(len(head) + len(meta(0)) + 8) + box(b"mdat", *outside)


def heic(pictures, properties=()):
    """Pictures of 64x64, with the last as the primary one."""
    photo = Photo()
    return photo.file([photo.picture(each, properties) for each in pictures][-1])


@cache
def tile(seed, pix_fmt="yuv420p"):
    """Its units, and its planes as FFmpeg decodes them."""
    sets, rest = still(64, seed, pix_fmt=pix_fmt)
    return (sets, rest), next(reference_frames(joined(sets + rest)))


def add_grid(photo, size=(171, 101), pix_fmt="yuv420p", seed=0, properties=(), **references):
    """Of 3 × 2 tiles. Returns its id and its planes."""
    units, planes = zip(*(tile(seed + place, pix_fmt) for place in range(6)), strict=True)
    expected = []
    for own in zip(*planes, strict=True):
        width, height = (-(-side * have // 64) for side, have in zip(size, own[0].shape[::-1], strict=True))
        expected.append(np.block([list(own[:3]), list(own[3:])])[:height, :width])
    return photo.grid([photo.picture(each) for each in units], 3, size, properties, **references), expected


def grid_with_alpha(properties=()):
    """The file, its planes and its alpha."""
    photo = Photo()
    image, planes = add_grid(photo, properties=properties)
    _, (alpha,) = add_grid(photo, pix_fmt="gray", seed=6, properties=[ALPHA], auxl=[image])
    return photo.file(image), planes, alpha
