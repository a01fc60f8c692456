"""NAL units to coded pictures, in decoding order and in output order.

Compiled code does what happens to every picture. What happens to the stream is decided here: parameter
sets, SEI messages, and damage.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hevcl.container.units import NO_UNITS, Unit, UnitBatch
from hevcl.errors import BitstreamError, UnsupportedError
from hevcl.native.records import BYTE, INT64, Records, address, at, copy_of, new
from hevcl.plan.records import WEIGHTS
from hevcl.sequence import unit_loop
from hevcl.sequence.display import NO_HINTS, DisplayHints, next_hints
from hevcl.sequence.faults import FAULT, stated
from hevcl.sequence.layers import Layer, described_layers, layers_for
from hevcl.sequence.parameter_sets import ParameterSets
from hevcl.sequence.state import (
    CODED_PICTURE,
    LAYER,
    LAYER_IDS,
    LAYER_PROGRESS,
    MISSING,
    MOST_PICTURES,
    SEGMENT,
    SEQUENCER,
)
from hevcl.sequence.time_gaps import TimeGaps
from hevcl.syntax import nal
from hevcl.syntax.active_sets import ActiveSets, layout_of
from hevcl.syntax.compiled_bits import explained
from hevcl.syntax.dolby_vision import describes_ipt
from hevcl.syntax.layers import CodedLayer
from hevcl.syntax.pps import Pps, parse_pps
from hevcl.syntax.ref_pic_set import MAX_REFERENCES
from hevcl.syntax.sei import RecoveryPoint, recovery_point_in
from hevcl.syntax.slice_header import InactivePps
from hevcl.syntax.sps import Sps, check_pixels, parse_sps
from hevcl.syntax.vps import parse_vps

_KEPT_SEI_UNITS = 16
_KEPT_ACTIVE_SETS = 128


class Checkpoint(NamedTuple):
    """All that a sequencer needs to go on from the first slice of an IRAP picture."""

    number: int
    starts_sequence: bool
    progress: tuple[bytes, ...]  # of each layer
    sets: ParameterSets
    hints: DisplayHints
    fault: bytes


@dataclass
class Opening:
    """What describes a stream: the headers of its first picture."""

    sps: Sps
    pps: Pps
    hints: DisplayHints
    prefix_sei: Sequence[bytes]
    vps: bytes | None
    has_dolby_vision: bool = False

    def layers(self) -> tuple[Layer, ...]:
        return described_layers(parse_vps(self.vps), self.prefix_sei)


class CodedPictures(NamedTuple):
    """Consecutive pictures that are shown alike. The three stores are valid until more units are read."""

    sps: Sps
    hints: DisplayHints
    table: Records  # of CODED_PICTURE
    sets: dict[int, ActiveSets]  # by address
    segments: Records
    weights: Records
    data: Records

    def with_table(self, table: Records) -> "CodedPictures":
        """Some of these pictures. It runs for nearly every frame, and `_replace` takes twice as long."""
        return CodedPictures(self.sps, self.hints, table, self.sets, self.segments, self.weights, self.data)


class Sequencer:
    """Turns NAL units into coded pictures.

    `on_fault` hears of damage outside any picture, with the next picture's number. It may raise.

    It gives the pictures of `layer`, and those of the layers that it refers to, which are not shown.
    """

    def __init__(
        self,
        on_fault: Callable[[BitstreamError, int], None],
        max_pixels: int | None = None,
        most_pictures: int = MOST_PICTURES,
        layer: int = 0,
    ) -> None:
        self.state = new(
            SEQUENCER, most_pictures=most_pictures, wants_next_picture=1, reads_every_vps=layer > 0
        )
        self.parameter_sets, self.layer = ParameterSets(), layer
        self.has_begun = False  # to give pictures of that layer
        self._take_layers(() if layer else (None,))
        self.recovery_point: RecoveryPoint | None = None  # of the picture to come
        self.opening: Opening | None = None
        self.on_opening: Callable[[Opening], None] | None = None
        self.on_irap_picture: Callable[[Sequencer, UnitBatch, int], None] | None = None  # its unit's place
        self.time_gaps: TimeGaps | None = None  # for packets that no scanner of their container has seen
        self._on_fault, self._address, self._max_pixels = on_fault, address(self.state), max_pixels
        self._batch, self._faults_of_batch = NO_UNITS, NO_UNITS.faults
        self._stores: dict[str, Records] = {}
        for name, dtype, capacity in (
            ("pictures", CODED_PICTURE, most_pictures + 2),
            ("due", INT64, most_pictures + 2 + MAX_REFERENCES + 2),
            ("segments", SEGMENT, max(2 * most_pictures, 256)),
            ("weights", WEIGHTS, max(most_pictures, 64)),
            ("data", BYTE, 1 << 20),
        ):
            self._set_store(name, np.empty(capacity, dtype))
        self._sets: dict[int, ActiveSets] = {}
        self._looks: list[tuple[int, Sps, DisplayHints]] = []  # each from this picture on
        self._resumed_hints: DisplayHints | None = None
        self._prefix_sei: list[bytes] = []
        self._refusal: UnsupportedError | None = None
        self._refused_at = 0

    def feed(self, batch: UnitBatch) -> None:
        """Call when `read` has come to the end of the last batch."""
        s, self._batch, self._faults_of_batch = self.state, batch, batch.faults
        s.units, s.next_unit = batch.table.ctypes.data, 0
        s.unit_count = min(len(batch), 1) if batch.faults else len(batch)

    def read(self) -> bool:
        """Go on through the batch. Returns True at its end, or False if pictures must be taken first.

        After an `UndecidedStart`, it can be called again.
        """
        s = self.state
        while True:
            try:
                event = self._step()
            except (BitstreamError, UnsupportedError) as error:
                s.next_unit += 1
                self._skip(self._batch[s.next_unit - 1], error)
                continue
            if event == unit_loop.FULL and s.pictures.count:
                return False
            if event == unit_loop.FULL:
                self._grow_stores()
            elif event == unit_loop.BEGUN:
                self._note_picture()
            elif event == unit_loop.EXHAUSTED:
                faults, self._faults_of_batch = self._faults_of_batch, ()
                for fault in faults:
                    self._on_fault(fault, s.next_number)
                if s.unit_count == len(self._batch):
                    return True
                s.unit_count = len(self._batch)

    def unread(self) -> UnitBatch:
        return self._batch.after(self.state.next_unit)

    def take(self) -> tuple[list[CodedPictures], list[int]]:
        """The pictures that have ended, and the `due` list of the state."""
        s, stores, looks = self.state, self._stores, self._looks
        table, due = stores["pictures"][: s.pictures.count], stores["due"][: s.due.count].tolist()
        first, runs = s.next_number - s.is_open - len(table), []
        s.pictures.count = s.due.count = 0
        while len(table):
            while len(looks) > 1 and looks[1][0] <= first:
                del looks[0]
            count = looks[1][0] - first if len(looks) > 1 else len(table)
            arrays = stores["segments"], stores["weights"], stores["data"]
            runs.append(CodedPictures(*looks[0][1:], table[:count], self._sets, *arrays))
            table, first = table[count:], first + count
        if len(self._sets) > _KEPT_ACTIVE_SETS:
            in_use = {s.picture.sets, *(at for layer in self._layers for at in (layer.sets, *layer.active))}
            self._sets = {at: sets for at, sets in self._sets.items() if at in in_use}
        return runs, due

    def watch_times(self, time_gaps: TimeGaps | None) -> None:
        self.time_gaps, self.state.wants_next_picture = time_gaps, 1

    def foresee(self, head: bytes) -> None:
        """End the current picture if these first bytes of the next unit show that reading it will."""
        if len(head) < 2 or head[0] & 1 or head[1] >> 3:
            return
        s, kind = self.state, head[0] >> 1
        first_unit = self._stores["data"][s.picture.first_byte :][: min(s.first_unit_size, len(head))]
        may_repeat = kind < nal.BLA_W_LP and first_unit.tobytes() == head
        if nal.AUD_NUT <= kind <= nal.EOB_NUT or (
            nal.is_slice(kind) and head[2:] >= b"\x80" and not may_repeat
        ):
            self.end_picture()

    def end_picture(self) -> None:
        unit_loop.run(self._address, unit_loop.END_PICTURE)

    def end_stream(self) -> None:
        """Make all pictures due. Raises if the stream's last part was refused."""
        unit_loop.run(self._address, unit_loop.END_STREAM)
        refusal, self._refusal = self._refusal, None
        if refusal and self._refused_at == self.state.next_number:
            raise refusal

    def checkpoint(self, earlier: Checkpoint | None) -> Checkpoint:
        """Call right after the picture's first slice. Shares what has not changed since `earlier`."""
        picture, own = self.state.picture, self.parameter_sets
        sets = earlier.sets if earlier and earlier.sets == own else own.copy()
        fault = bytes(picture.fault) if picture.fault.kind else b""
        progress = tuple(bytes(layer.progress) for layer in self._layers)
        return Checkpoint(
            picture.number, bool(picture.starts_sequence), progress, sets, self._looks[-1][2], fault
        )

    def resume(self, checkpoint: Checkpoint, lost_starts: Sequence[int]) -> None:
        """Make a new sequencer give the same pictures as the one that made `checkpoint` and `lost_starts`.

        Only references to earlier pictures are missing, and the output order means nothing.
        """
        s = self.state
        self.parameter_sets, self._resumed_hints, self.has_begun = (
            checkpoint.sets.copy(),
            checkpoint.hints,
            True,
        )
        if self.layer:
            self._take_layers(layers_for(parse_vps(checkpoint.sets.vps), self.layer))
        for layer, progress in zip(self._layers, checkpoint.progress, strict=True):
            layer.progress = copy_of(progress, LAYER_PROGRESS)
        s.next_number, s.is_resuming = checkpoint.number, 1
        self._layers[0].progress.opens_sequence = checkpoint.starts_sequence
        if checkpoint.fault:
            s.suspicion = copy_of(checkpoint.fault, FAULT)
        self._set_store("lost_starts", np.array([MISSING, *lost_starts], INT64))
        self._forget_activations()

    def _step(self) -> int:
        s = self.state
        try:
            event = unit_loop.run(self._address, unit_loop.READ)
        except InactivePps:
            self._activate(s.reader.value, s.places[nal.layer_id_of(ctypes.string_at(s.reader.address, 2))])
            return unit_loop.FOR_PYTHON
        except BitstreamError as error:
            raise BitstreamError(explained(error, s.reader)) from None
        if event == unit_loop.FOR_PYTHON:
            self._read_unit(self._batch[s.next_unit])
            s.next_unit += 1
        return event

    def _skip(self, unit: Unit, error: BitstreamError | UnsupportedError) -> None:
        s, kind = self.state, unit.data[0] >> 1
        self.recovery_point = None  # it may be that of a picture that is skipped
        if isinstance(error, UnsupportedError):
            if s.is_open and s.picture.number == 0 and kind < nal.VPS_NUT:
                s.is_open = s.next_number = 0  # the first picture is past a limit
            if not (s.next_number and self.has_begun):
                raise error
            # In mid-stream this may be damage, so wait for parameter sets that can be decoded.
            (self.parameter_sets.sps if kind == nal.SPS_NUT else self.parameter_sets.pps).clear()
            self._forget_activations()
            self._refusal, self._refused_at = error, s.next_number
        cause = error.cause if isinstance(error, BitstreamError) else str(error)
        self._on_fault(BitstreamError(cause, unit.offset), s.next_number)

    def _read_unit(self, unit: Unit) -> None:
        s, kind = self.state, unit.data[0] >> 1
        if kind == nal.PREFIX_SEI_NUT:
            self._prefix_sei = [*self._prefix_sei[-_KEPT_SEI_UNITS:], unit.data]
            self.recovery_point = recovery_point_in(unit.data) or self.recovery_point
            s.wants_next_picture = 1
        elif kind == nal.VPS_NUT:
            self._video_parameter_set(unit.data)
        elif kind != nal.DOLBY_VISION_RPU:
            self._parameter_set(unit, kind)
        elif self.opening:
            self.opening.has_dolby_vision = True
            if describes_ipt(unit.data):
                self.opening.hints = self.opening.hints._replace(is_ipt=True)
                self._looks[-1] = *self._looks[-1][:2], self.opening.hints

    def _video_parameter_set(self, unit: bytes) -> None:
        if self.layer and unit != self.parameter_sets.vps:
            vps = parse_vps(unit)
            if self.layer >= len(vps.layers) and not vps.fault and self.has_begun:
                needed: tuple[CodedLayer, ...] = ()  # a later part of the stream may have it again
            else:
                needed = layers_for(vps, self.layer)
            if needed != self._coded_layers:
                self.end_picture()
                self._take_layers(needed)
        self.parameter_sets.vps = unit

    def _take_layers(self, needed: tuple[CodedLayer | None, ...]) -> None:
        s, ids, memory = (
            self.state,
            [layer.id if layer else 0 for layer in needed],
            np.zeros(len(needed), LAYER),
        )
        layers: list[LAYER] = [
            at(memory.ctypes.data + place * LAYER.itemsize, LAYER) for place in range(len(ids))
        ]
        ctypes.memset(address(s.places), MISSING, LAYER_IDS)
        for place, layer in reversed(list(enumerate(needed))):
            s.places[ids[place]] = place
            layers[place].progress.opens_sequence, layers[place].number = 1, MISSING
            for other in layer.references if layer else ():
                layers[ids.index(other)].dependents |= 1 << place | layers[place].dependents
        self._coded_layers, self._layers, self._layer_memory = needed, layers, memory
        s.layers, s.layer_count, s.place = memory.ctypes.data, len(needed), len(needed)

    def _parameter_set(self, unit: Unit, kind: int) -> None:
        layer_id = nal.layer_id_of(unit.data)
        try:
            if kind == nal.SPS_NUT:
                sps = parse_sps(
                    unit.data, self._coded_layers[self.state.places[layer_id]] if layer_id else None
                )
                check_pixels(sps, self._max_pixels)
                if self.parameter_sets.add_sps(sps, layer_id):
                    self._forget_activations()
            elif self.parameter_sets.add_pps(pps := parse_pps(unit.data), layer_id):
                for layer in self._layers:
                    layer.active[pps.pps_pic_parameter_set_id] = 0
        except BitstreamError as error:
            self.state.suspicion = stated(f"a parameter set is damaged: {error.cause}", unit.offset)
            raise

    def _forget_activations(self) -> None:
        for layer in self._layers:
            layer.active[:] = [0] * len(layer.active)
        known = (sps for by_layer in self.parameter_sets.sps.values() for sps in by_layer.values())
        self.state.reads_pic_timing = any(sps.vui.frame_field_info_present_flag for sps in known)

    def _activate(self, pps_id: int, place: int = 0) -> None:
        below = zip(self._coded_layers[:place], self._layers, strict=False)
        lower = {coded.id: self._sets[layer.sets] for coded, layer in below if coded and layer.sets}
        sets = self.parameter_sets.activate(pps_id, self._coded_layers[place], lower)
        check_pixels(sets.sps, self._max_pixels)
        self._sets[sets.address], self._layers[place].active[pps_id] = sets, sets.address

    def _note_picture(self) -> None:
        s, picture = self.state, self.state.picture
        sps = self._sets[picture.sets].sps
        _, earlier_sps, earlier_hints = self._looks[-1] if self._looks else (0, None, NO_HINTS)
        lasting = DisplayHints(is_ipt=earlier_hints.is_ipt)
        before = lasting if picture.starts_sequence else earlier_hints
        prefix_sei, is_shown = self._prefix_sei, s.place == s.layer_count - 1
        hints, self._resumed_hints = self._resumed_hints or next_hints(before, prefix_sei, sps), None
        if s.place and not prefix_sei:  # the messages of an access unit hold for all its pictures
            hints = earlier_hints
        self._prefix_sei = [] if is_shown or self.has_begun else prefix_sei
        if (sps, hints) != (earlier_sps, earlier_hints):
            self._looks.append((picture.number, sps, hints))
        s.wants_next_picture = self.time_gaps is not None or hints != next_hints(hints, (), sps)
        s.wants_sequence_starts = hints != lasting
        if earlier_sps and layout_of(sps).key != layout_of(earlier_sps).key:
            self._lose_references()
        elif earlier_sps and s.layer_count == 1 and not picture.is_key and sps.unit != earlier_sps.unit:
            self._doubt_references("the SPS changes without a random-access picture")
        if self.time_gaps and self.time_gaps.follows_loss(picture, sps):
            self._doubt_references("the timestamps show that packets are missing")
        point, self.recovery_point = self.recovery_point, None
        # An IRAP picture needs none, and a pass that starts at its first slice would not see it.
        if point and point.is_exact and s.first.nal_unit_type < nal.BLA_W_LP:
            self._add_recovery_point(picture.poc + point.poc_count)
        if is_shown and not self.has_begun:
            pps, self.has_begun = self._sets[picture.sets].pps, True
            self.opening = Opening(sps, pps, hints, prefix_sei, self.parameter_sets.vps)
            if self.on_opening:
                self.on_opening(self.opening)
        if self.on_irap_picture and s.first.nal_unit_type >= nal.BLA_W_LP and not s.place:
            self.on_irap_picture(self, self._batch, s.next_unit - 1)

    def _add_recovery_point(self, poc: int) -> None:
        """Of those that are reached, two stay, since pictures that are output before one may follow it."""
        picture, known = self.state.picture, self._layers[self.state.place].recovery_points
        points = list(zip(known.numbers[: known.count], known.pocs, strict=False))
        reached = [point for point in points if point[1] <= picture.poc]
        awaited = [point for point in points if point[1] > picture.poc and point[0] >= picture.after_gap]
        points = sorted([*reached[-2:], *awaited, (picture.number, poc)])[: len(known.pocs)]
        known.count = len(points)
        known.numbers[: known.count], known.pocs[: known.count] = zip(*points, strict=True)

    def _doubt_references(self, cause: str) -> None:
        """Mark all that is predicted from before the picture that has just begun."""
        s = self.state
        s.doubt, s.after_doubt = stated(cause, s.picture.offset), s.picture.number

    def _lose_references(self) -> None:
        """Pictures of another size or format still fill the buffer, but serve no prediction."""
        picture = self.state.picture
        picture.after_gap = picture.number + 1
        for layer in self._layers:
            layer.after_gap = picture.after_gap
        for numbers in (
            *(layer.references.numbers for layer in self._layers),
            picture.slot_numbers,
            picture.kept,
        ):
            numbers[:] = [number if number == picture.number else MISSING for number in numbers]

    def _set_store(self, name: str, items: Records) -> None:
        store, self._stores[name] = getattr(self.state, name), items
        store.address, store.capacity = items.ctypes.data, len(items)

    def _grow_stores(self) -> None:
        unit_size = int(self._batch.table["size"][self.state.next_unit])
        for name, more in (("segments", 1), ("weights", 1), ("data", unit_size)):
            old, count = self._stores[name], getattr(self.state, name).count
            if count + more > len(old):
                grown = np.empty(2 * (count + more), old.dtype)
                grown[:count] = old[:count]
                self._set_store(name, grown)
