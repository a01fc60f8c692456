"""Opens an input as the kind of track that it holds."""

from hevcl.container.byte_input import ByteInput, Input
from hevcl.container.heif.track import ImageTrack
from hevcl.container.source import open_source
from hevcl.sequence.photo import Photo, TiledPhoto
from hevcl.sequence.track import Track


def open_track(
    what: Input | ByteInput,
    track: int | None = None,
    max_pixels: int | None = None,
    is_approximate: bool = False,
    layer: int = 0,
) -> Track:
    source = open_source(what, track=track, layer=layer)
    if not isinstance(image := source.track, ImageTrack):
        return Track(source, max_pixels, is_approximate)
    if image.grid:
        return TiledPhoto(source, image, image.grid, max_pixels)
    return Photo(source, image, max_pixels)
