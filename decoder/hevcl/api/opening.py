"""Opens an input for decoding."""

from hevcl.api.options import OpenOptions
from hevcl.api.reader import Reader
from hevcl.api.tiles import TiledPhotoReader
from hevcl.container.byte_input import ByteInput, Input
from hevcl.native.process import exit_gate
from hevcl.sequence.opening import open_track
from hevcl.sequence.photo import TiledPhoto


def open_reader(source: Input | ByteInput, options: OpenOptions) -> Reader:
    with exit_gate():
        is_approximate = options.seek_mode == "approximate"
        track = open_track(source, options.track, options.max_pixels, is_approximate, options.layer)
        try:
            kind = TiledPhotoReader if isinstance(track, TiledPhoto) else Reader
            reader = kind(track, options, open_reader)
            reader.check_support()  # first, as starting a device takes a second or more
            options.check_machine()
        except BaseException:
            track.close()
            raise
    return reader
