"""A stream's pictures and headers, listed as they are coded."""

import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hevcl.container.source import Source
from hevcl.container.units import UNIT, Tally
from hevcl.errors import BitstreamError, UnsupportedError
from hevcl.limits import MAX_LAYERS
from hevcl.native.records import INT64, address, new
from hevcl.sequence.headers import HeaderPass
from hevcl.sequence.parameter_sets import ParameterSets
from hevcl.sequence.track import Track
from hevcl.syntax import nal
from hevcl.syntax.active_sets import ActiveSets
from hevcl.syntax.bits import BitReader, Field
from hevcl.syntax.compiled_bits import tracing
from hevcl.syntax.descriptors import MAX_PARAMETER_SET_BYTES
from hevcl.syntax.layers import CodedLayer
from hevcl.syntax.pps import read_pps
from hevcl.syntax.sei import sei_messages
from hevcl.syntax.slice_header import PPS_IDS, InactivePps, slice_segment_header
from hevcl.syntax.slice_records import SLICE_HEADER
from hevcl.syntax.sps import read_sps
from hevcl.syntax.vps import read_vps

_BEFORE_SLICES = nal.VPS_NUT, nal.SPS_NUT, nal.PPS_NUT, nal.AUD_NUT, nal.PREFIX_SEI_NUT  # 7.4.2.4.4


class ListedPicture(NamedTuple):
    picture: int  # in decoding order
    frame: int | None  # None if it is not shown
    type: str
    poc: int
    references: tuple[list[int], list[int]]  # the POCs in list 0 and list 1, of any of its slices
    qp: list[int]  # that each slice starts from
    bytes: int  # of its access unit, with parameter sets, messages and filler
    slice_bytes: int
    mean_qp: float | None = None  # of its blocks, by area


class ListedUnit(NamedTuple):
    offset: int
    type: str
    bytes: int
    fields: list[Field]
    error: str | None


def list_pictures(track: Track, max_pixels: int | None) -> Iterator[ListedPicture]:
    source, index = track.source, track.index()
    len(index)  # or the last pictures that it has read would not be shown yet
    sizes = _access_unit_sizes(source, index.entries(0, sys.maxsize)["base_offset"].tolist())
    headers = HeaderPass(source.batches(), source.name, max_pixels=max_pixels, layer=source.layer)
    while not headers.has_ended:
        for run in headers.read_untimed()[0]:
            for coded in run.table:
                slices = run.segments["slice"][coded["first_segment"] :][: coded["segment_count"]]
                number = int(coded["number"])
                yield ListedPicture(
                    number,
                    track.frame_of(number),
                    "BPI"[coded["slice_type"]],
                    int(coded["poc"]),
                    (_listed_pocs(coded, slices, 0), _listed_pocs(coded, slices, 1)),
                    slices["qp"][slices["dependent"] == 0].tolist(),
                    sizes[number],
                    int(coded["nbytes"]),
                )


def _access_unit_sizes(source: Source, starts: list[int]) -> list[int]:
    """They add up to the stream: a picture that decoding leaves out counts with the one before it."""
    pictures_at = defaultdict[int, deque[int]](deque)
    for number, offset in enumerate(starts):
        pictures_at[offset].append(number)
    sizes, tally, number, waiting = [0] * len(starts), Tally(), 0, 0
    for batch in source.batches():
        for (data, offset, _), size in zip(batch, tally.sizes(batch).tolist(), strict=True):
            kind, waiting = data[0] >> 1 & 63 if data else nal.FD_NUT, waiting + size
            if nal.is_slice(kind) and pictures_at.get(offset):
                number = pictures_at[offset].popleft()
            if kind not in _BEFORE_SLICES:
                sizes[number], waiting = sizes[number] + waiting, 0
    sizes[-1] += waiting
    return sizes


def _listed_pocs(coded: Any, slices: Any, which: int) -> list[int]:
    slots = [slot for each in slices for slot in each["slots"][which, : each["reference_count"][which]]]
    return list(dict.fromkeys(coded["slot_poc"][slots].tolist()))


class _Headers:
    """Reads each unit with the decoder's own parsers, also those of pictures that decoding leaves out."""

    def __init__(self) -> None:
        self._sets, self._layers, self._latest = (
            ParameterSets(),
            dict[int, CodedLayer](),
            dict[int, ActiveSets](),
        )
        self._previous = new(SLICE_HEADER)
        self._previous_sets: ActiveSets | None = None  # which that header points to

    def read(self, kind: int, data: bytes, fields: list[Field]) -> None:
        reader = BitReader(data[:MAX_PARAMETER_SET_BYTES])
        reader.fields = fields
        layer_id = nal.layer_id_of(data)
        if layer_id and layer_id not in self._layers:
            return
        if kind == nal.VPS_NUT:
            vps = read_vps(reader)
            self._layers = {each.id: each for each in vps.layers[1:] if len(each.references) < MAX_LAYERS}
            if vps.fault:
                raise BitstreamError(vps.fault)
        elif kind == nal.SPS_NUT:
            self._sets.add_sps(read_sps(reader, self._layers.get(layer_id)), layer_id)
        elif kind == nal.PPS_NUT:
            self._sets.add_pps(read_pps(reader), layer_id)
        elif kind == nal.AUD_NUT:
            reader.u("pic_type", 3)
        elif kind in (nal.PREFIX_SEI_NUT, nal.SUFFIX_SEI_NUT):
            for payload_type, payload in sei_messages(data):
                fields += [("payloadType", payload_type), ("payloadSize", len(payload))]
        elif nal.is_slice(kind):
            self._slice(data, layer_id, fields)

    def _slice(self, data: bytes, layer_id: int, fields: list[Field]) -> None:
        header, active, sets = new(SLICE_HEADER), np.zeros(PPS_IDS, INT64), None
        previous = address(self._previous)
        for _ in range(2):  # the first time, it stops at the PPS's id
            with tracing(data, fields) as reader:
                unit = new(UNIT, address=reader.address, size=reader.size)
                try:
                    addresses: Any = (
                        address(reader),
                        address(unit),
                        address(header),
                        previous,
                        active.ctypes.data,
                    )
                    slice_segment_header(*addresses)
                except InactivePps:
                    sets = self._sets.activate(reader.value, self._layers.get(layer_id), self._latest)
                    self._latest[layer_id] = sets
                    active[reader.value], reader.trace_count = sets.address, 0
        self._previous, self._previous_sets = header, sets


def list_units(source: Source) -> Iterator[ListedUnit]:
    """After an error, `fields` goes up to it."""
    headers = _Headers()
    for data, offset, _ in source.units():
        head, cause = int.from_bytes(data[:2]), None
        kind, layer = head >> 9 & 63, head >> 3 & 63
        fields = [("nal_unit_type", kind), ("nuh_layer_id", layer), ("nuh_temporal_id_plus1", head & 7)]
        try:
            headers.read(kind, data, fields)
        except (BitstreamError, UnsupportedError) as error:
            cause = str(error)
        yield ListedUnit(offset, nal.NAMES.get(kind, f"type {kind}"), len(data), fields, cause)
