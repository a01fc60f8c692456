"""A video in another process: its path, its options, and what has been read of its index."""

from typing import Any, NamedTuple

from hevcl.api.opening import open_reader
from hevcl.api.options import OpenOptions
from hevcl.api.reader import Reader
from hevcl.container.byte_input import Stamp
from hevcl.container.demux.scanning import ScanResult
from hevcl.errors import InputError, UsageError
from hevcl.version import VERSION


class Saved(NamedTuple):
    version: str
    stamp: Stamp
    options: dict[str, Any]
    known: dict[str, Any]
    scan_results: dict[int, ScanResult]


def saved(reader: Reader) -> Saved:
    source = reader.track.source
    if source.stamp is None:
        raise UsageError(f"{source.name}: only a video that was opened by the path of a file can be pickled")
    options = reader.options.keywords()
    return Saved(VERSION, source.stamp, options, reader.track.index().saved(), source.track.scan_results())


def restored(video: Saved) -> Reader:
    reader = open_reader(video.stamp.path, OpenOptions(**video.options))
    if reader.track.source.stamp != video.stamp:
        reader.close()
        raise InputError(
            f"{reader.track.source.name}: has changed since its video was pickled; open it again"
        )
    if video.version == VERSION:  # another's index may differ, and is read anew
        reader.track.index().restore(video.known)
        reader.track.source.track.adopt(video.scan_results)
    return reader
