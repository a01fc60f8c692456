"""Writes streams of screen content. `pictures` then has what each decodes to, before the loop filters."""

import itertools
import random
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tests.support.bitwriter import se, u, ue
from tests.support.screen_model import LEVEL_SCALE, ScreenModel, dc_residual, from_ycgco
from tests.support.slice_writer import Inter, SubstreamWriter
from tests.support.stream_writer import IDR, TRAIL_R, Stream, flags

EXTENSION = "1" + "0001" + "0000"  # present, and for screen content only


class Palette(NamedTuple):
    size: int
    colours: list  # each a value for every plane. Those in the predictor are taken from it
    indices: np.ndarray  # into `colours`, or past them for an escape
    escapes: np.ndarray | None = None  # palette_escape_val, by plane, row and column
    transposed: bool = False


class Residual(NamedTuple):
    """Of an 8×8 inter unit in 4:4:4: the first coefficient of each plane."""

    levels: tuple[int, int, int]
    colour_transformed: bool


class _Writer(SubstreamWriter):
    def __init__(self, stream, *rest):
        super().__init__(stream, *rest)
        self._predictor = list(stream.sps_entries if stream.pps_entries is None else stream.pps_entries)
        self._qp = self._slice_qp
        self._random, self._is_decoded = random.Random(0), np.zeros((stream.height, stream.width), bool)
        stream.model.start_region(stream.lists, self._merge_candidates, stream.collocated, True)

    def _synchronised(self):
        return super()._synchronised() | {"_predictor": self._predictor, "_qp": self._slice_qp}

    def _coding_unit(self, x, y, unit, depth):
        stream = self._stream
        if (x | y) % stream.ctb_size == 0:
            self._owes_delta = stream.qp_deltas
        if stream.lossless:
            self._flag("cu_transquant_bypass_flag", 1)
        if isinstance(unit, Inter):
            stream.model.add_unit(x, y, unit)
            for place in unit.places(x, y):
                predicted = stream.model.predict(place, self._is_decoded)
                for block, values in zip(stream.blocks(self._samples, *place), predicted, strict=True):
                    block[:] = values
        super()._coding_unit(x, y, unit, depth)
        if isinstance(unit, Inter) and unit.residual:
            self._residual(stream.blocks(self._samples, x, y, 8, 8), *unit.residual)
        self._is_decoded[y : y + unit.size, x : x + unit.size] = True

    def _intra_unit(self, x, y, unit):
        if self._stream.palette_sizes:
            self._flag("palette_mode_flag", isinstance(unit, Palette))
        if isinstance(unit, Palette):
            self._palette(unit, self._stream.blocks(self._samples, x, y, unit.size, unit.size))
        else:
            super()._intra_unit(x, y, unit)

    def _delta_qp(self):
        if self._owes_delta:
            delta, self._owes_delta = self._random.randint(max(-4, -self._qp), min(4, 51 - self._qp)), False
            self._encoder.truncated_unary(abs(delta), 5, [("cu_qp_delta_abs", min(n, 1)) for n in range(5)])
            self._encoder.bypass(delta < 0, bool(delta))
            self._qp += delta

    def _plane_qp(self, plane, offset):
        """Qp′ (8.6.1 and 8.6.2)."""
        stream, index = self._stream, self._qp + offset
        if plane and stream.chroma_format == 1 and index >= 30:
            index = (
                (29, 30, 31, 32, 33, 33, 34, 34, 35, 35, 36, 36, 37)[index - 30]
                if index < 43
                else min(index, 57) - 6
            )
        return max((min(index, 51) if plane else index) + 6 * (stream.bit_depth - 8), 0)

    def _residual(self, blocks, levels, colour_transformed):
        stream = self._stream
        for level in levels[1:]:
            self._flag("cbf_chroma", level != 0)
        if any(levels[1:]):
            self._flag("cbf_luma", levels[0] != 0, 1)
        if stream.colour_offsets:
            self._flag("tu_residual_act_flag", colour_transformed)
        self._delta_qp()
        residuals, offsets = np.zeros((3, 8, 8), int), (0, *stream.chroma_offsets)
        if colour_transformed:
            offsets = np.sum(stream.colour_offsets, 0).tolist()
        for plane, level in enumerate(levels):
            if level:
                self._first_coefficient(level, plane > 0)
            if stream.lossless:
                residuals[plane, 0, 0] = level
            else:
                residuals[plane] = dc_residual(level, self._plane_qp(plane, offsets[plane]), stream.bit_depth)
        added = from_ycgco(*residuals, stream.lossless) if colour_transformed else residuals
        for block, residual in zip(blocks, added, strict=True):
            block[:] = np.clip(block + residual, 0, (1 << stream.bit_depth) - 1)

    def _first_coefficient(self, level, is_chroma):
        for axis in "xy":
            self._flag(f"last_sig_coeff_{axis}_prefix", 0, 15 if is_chroma else 3)
        increments = (17, 4) if is_chroma else (1, 0)
        for least in range(1, min(abs(level), 2) + 1):
            self._flag(f"coeff_abs_level_greater{least}_flag", abs(level) > least, increments[least - 1])
        self._encoder.bypass(level < 0)
        if abs(level) > 2:
            self._encoder.rice(abs(level) - 3, 0)

    def _palette(self, unit, blocks):
        """7.3.8.13."""
        palette, size = self._entries(unit.colours), unit.size
        indices = np.array([*map(palette.index, unit.colours), len(palette)])[unit.indices]
        has_escapes = bool((indices == len(palette)).any())
        self._encoder.bypass(has_escapes, bool(palette))
        largest = len(palette) - 1 + has_escapes
        is_turned = unit.transposed and largest > 0
        scan = [(y, x) for y in range(size) for x in range(size)[:: (-1) ** y]]
        runs = self._runs(indices.T if is_turned else indices, scan) if largest else []
        if largest:
            coded = [idc for idc, _ in runs if idc is not None]
            self._encoder.rice(len(coded) - 1, 3 + (largest + 1 >> 3))
            for number, idc in enumerate(coded):
                self._encoder.truncated_binary(idc, largest - (number > 0))
            self._flag("copy_above_flag", runs[-1][0] is None)
            self._flag("palette_transpose_flag", is_turned)
        if has_escapes:
            self._delta_qp()
        self._write_runs(runs, size)
        for plane, (block, (across, down)) in enumerate(zip(blocks, self._stream.scales(), strict=True)):
            block[:] = np.array([*(entry[plane] for entry in palette), 0])[indices[::down, ::across]]
            for y, x in (place[::-1] if is_turned else place for place in scan):
                if indices[y, x] == len(palette) and x % across == y % down == 0:
                    block[y // down, x // across] = self._escape(int(unit.escapes[plane, y, x]), plane)

    def _entries(self, colours):
        """Writes them, and returns them in the palette's order."""
        (most, most_predicted), encoder = self._stream.palette_sizes, self._encoder
        places = sorted(self._predictor.index(colour) for colour in colours if colour in self._predictor)
        for before, place in itertools.pairwise([-1, *places]):
            encoder.exp_golomb(0 if place == before + 1 else place - before, 0)  # palette_predictor_run
        new = [colour for colour in colours if colour not in self._predictor]
        if len(places) < most:
            if max(places, default=-1) < len(self._predictor) - 1:
                encoder.exp_golomb(1, 0)
            encoder.exp_golomb(len(new), 0)
        for value in itertools.chain(*zip(*new, strict=True)):
            encoder.bypass(value, self._stream.bit_depth)
        palette = [self._predictor[place] for place in places] + new
        others = [entry for place, entry in enumerate(self._predictor) if place not in places]
        self._predictor = (palette + others)[:most_predicted]
        return palette

    def _runs(self, indices, scan):
        """Each has its palette_idx_idc, or None if it copies from above, and its length."""
        line, above = [indices[place] for place in scan], [indices[y - 1, x] if y else -1 for y, x in scan]
        runs, at = [], 0
        while at < len(line):
            copies = line[at] == above[at] and self._random.random() < 0.7
            end = next(
                (n for n in range(at, len(line)) if line[n] != (above[n] if copies else line[at])), len(line)
            )
            ruled_out = line[at] if not runs else above[at] if runs[-1][0] is None else line[at - 1]
            runs.append((None if copies else int(line[at] - (line[at] > ruled_out)), end - at))
            at = end
        return runs

    def _write_runs(self, runs, size):
        at, left = 0, sum(idc is not None for idc, _ in runs)
        for number, (idc, length) in enumerate(runs):
            if at >= size and runs[number - 1][0] is not None and left and at < size * size - 1:
                self._flag("copy_above_flag", idc is None)
            left -= idc is not None
            most = size * size - at - 1 - left - (runs[-1][0] is None)  # PaletteMaxRunMinus1
            if number < len(runs) - 1 and most:
                increments = (
                    (5, 6, 6, 7, 7) if idc is None else (0 if idc < 1 else 1 if idc < 3 else 2, 3, 3, 4, 4)
                )
                prefix = (length - 1).bit_length()
                self._encoder.truncated_unary(
                    prefix, most.bit_length(), [("palette_run_prefix", n) for n in increments]
                )
                if prefix > 1:
                    offset = 1 << prefix - 1
                    self._encoder.truncated_binary(length - 1 - offset, min(most - offset, offset - 1))
            at += length

    def _escape(self, value, plane):
        """Writes it, and returns the sample."""
        stream = self._stream
        if stream.lossless:
            self._encoder.bypass(value, stream.bit_depth)
            return value
        self._encoder.exp_golomb(value, 3)
        qp = self._plane_qp(plane, (0, *stream.chroma_offsets)[plane])
        return min(((value * LEVEL_SCALE[qp % 6] << qp // 6) + 32) >> 6, (1 << stream.bit_depth) - 1)


@dataclass
class ScreenStream(Stream):
    palette_sizes: tuple[int, int] | None = None  # palette_max_size and PaletteMaxPredictorSize
    sps_entries: tuple = ()  # the predictor's initialisers
    pps_entries: tuple | None = None
    copies: bool = False
    colour_offsets: tuple | None = None  # the colour transform's: three in the PPS, and three in each slice
    chroma_offsets: tuple[int, int] = (0, 0)
    vector_resolution: int = 0  # motion_vector_resolution_control_idc
    boundary_filters: bool = True
    lossless: bool = False
    qp_deltas: bool = False  # one for each CTB
    pictures: dict = field(default_factory=dict)
    models: dict = field(default_factory=dict)

    substream_writer = _Writer

    def add_picture(self, poc, units, *, refs=(), is_b=False, integer_vectors=False, samples=None, **more):
        """One slice. Its lists hold `refs`, which are earlier and the nearest first, and then itself."""
        pocs = [*refs, *[poc] * self.copies]
        self.lists, self.collocated = (pocs, pocs * is_b), self.models[refs[0]] if refs else None
        is_whole = integer_vectors if self.vector_resolution == 2 else self.vector_resolution == 1
        self.model = self.models[poc] = ScreenModel(self, poc, is_whole)
        self.pictures[poc] = samples or self.samples(poc)
        return self.add(
            poc,
            TRAIL_R if poc else IDR,
            refs=refs,
            counts=tuple(map(len, self.lists)),
            collocated=(0, 0) if refs else None,
            units=units,
            samples=self.pictures[poc],
            more_references=self.copies,
            around_qp=(
                flags(is_whole) * (self.vector_resolution == 2 and bool(pocs)),
                se(*self.colour_offsets[1]) if self.colour_offsets else "",
            ),
            **more,
        )

    def _profile(self):
        return u(5, 9)

    def _values(self, entries):
        return "".join(u(self.bit_depth, value) for plane in zip(*entries, strict=True) for value in plane)

    def own_sets(self):
        palettes = "0"
        if self.palette_sizes:
            most, most_predicted = self.palette_sizes
            first = (
                "1" + ue(len(self.sps_entries) - 1) + self._values(self.sps_entries)
                if self.sps_entries
                else "0"
            )
            palettes = "1" + ue(most, most_predicted - most) + first
        self.sps_changes |= {
            "log2_diff_max_min_luma_transform_block_size": ue(self.ctb_size.bit_length() - 3),
            "sps_extension_present_flag": EXTENSION
            + flags(self.copies)
            + palettes
            + u(2, self.vector_resolution)
            + flags(not self.boundary_filters),
        }
        colours, first = "0", flags(self.pps_entries is not None)
        if self.colour_offsets:
            colours = "11" + se(
                *(n + more for n, more in zip(self.colour_offsets[0], (5, 5, 3), strict=True))
            )
        if self.pps_entries is not None:
            depths = flags(not self.chroma_format) + ue(self.bit_depth - 8) * (1 + bool(self.chroma_format))
            first += (
                ue(len(self.pps_entries)) + depths * bool(self.pps_entries) + self._values(self.pps_entries)
            )
        self.pps_changes |= {
            "cu_qp_delta_enabled_flag": "1" + ue(0) if self.qp_deltas else "0",
            "pps_cb_qp_offset": se(self.chroma_offsets[0]),
            "pps_cr_qp_offset": se(self.chroma_offsets[1]),
            "transquant_bypass_enabled_flag": flags(self.lossless),
            "pps_extension_present_flag": EXTENSION + flags(self.copies) + colours + first,
        }
        return super().own_sets()
