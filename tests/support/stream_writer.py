"""Writes whole streams whose every picture is known by construction.

    stream = Stream().add(0, IDR).add(1, refs=[0], units={(0, 0): Inter(16, [0])})
    hevcl.open(bytes(stream))

Whatever `units` leaves free is PCM, with the values of `stream.samples(poc)`.
"""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tests.support.bitwriter import escape, nal_unit, pps, se, sps, u, ue
from tests.support.slice_writer import SubstreamWriter

# Table 7-1.
TRAIL_N, TRAIL_R, RADL_R, RASL_N, RASL_R = 0, 1, 7, 8, 9
BLA, IDR, IDR_N_LP, CRA = 16, 19, 20, 21
_VPS, _AUD, END_OF_SEQUENCE, END_OF_BITSTREAM = 32, 35, 36, 37

_START_CODE = b"\0\0\0\1"
LEVEL = u(8, 186) + u(16, 0)  # and nothing about the sub-layers


def flags(*values):
    return "".join(str(int(value)) for value in values)


def explicit_set(used=(), unused=()):
    """7.3.7 from num_negative_pics on, for these differences in POC."""
    deltas = sorted([*used, *unused], key=abs)
    sides = [delta for delta in deltas if delta < 0], [delta for delta in deltas if delta > 0]
    bits = ue(*map(len, sides))
    for side in sides:
        for nearer, delta in itertools.pairwise([0, *side]):
            bits += ue(abs(delta - nearer) - 1) + flags(delta in used)
    return bits


class LongTerm(NamedTuple):
    poc: int
    used: bool = True
    msb: bool = False  # delta_poc_msb_present_flag
    sps_index: int | None = None  # lt_idx_sps; such entries come first


@dataclass
class Stream:
    width: int = 64
    height: int = 32
    ctb_size: int = 16  # or 32
    bit_depth: int = 8
    pcm_depths: tuple[int, int] = (8, 8)
    poc_bits: int = 8
    buffers: int = 16  # sps_max_dec_pic_buffering_minus1 + 1
    reorder: int = 15
    latency_plus1: int = 0
    short_term_sets: tuple = ()  # the bits of each st_ref_pic_set() in the SPS
    long_term_sets: tuple = ()  # lt_ref_pic_poc_lsb_sps and used_by_curr_pic_lt_sps_flag
    default_counts: tuple[int, int] = (1, 1)
    merge_level: int = 2  # Log2ParMrgLevel
    tiles: tuple | None = None  # the widths of all columns and the heights of all rows, in CTBs
    uniform_spacing: bool = False  # the PPS then gives only how many there are
    deblocking: bool = False  # never across tiles or slices
    filters_pcm: bool = False
    layer_id: int = 0  # also that of its parameter sets
    sps_changes: dict = field(default_factory=dict)  # as for `bitwriter.sps`
    pps_changes: dict = field(default_factory=dict)
    chunks: list = field(default_factory=list)  # what each call added
    chroma_format: int = 1
    wavefronts: bool = False

    substream_writer = SubstreamWriter

    def __bytes__(self):
        return self.parameter_sets() + b"".join(self.chunks)

    def samples(self, poc):
        """Noise that differs from picture to picture, and survives PCM's bit depths."""
        rng = np.random.default_rng(poc % 2**32 + (self.layer_id << 32))
        depths = *self.pcm_depths, self.pcm_depths[1]
        return [
            (
                rng.integers(1 << depth, size=(self.height // down, self.width // across))
                << self.bit_depth - depth
            ).astype("u1" if self.bit_depth == 8 else "u2")
            for (across, down), depth in zip(self.scales(), depths, strict=False)
        ]

    def scales(self):
        """SubWidthC and SubHeightC, for each plane."""
        return [(1, 1)] + [[], [(2, 2)], [(2, 1)], [(1, 1)]][self.chroma_format] * 2

    def blocks(self, planes, x, y, width, height):
        """A view of each plane, for an area in luma samples."""
        return [
            plane[y // down : (y + height) // down, x // across : (x + width) // across]
            for plane, (across, down) in zip(planes, self.scales(), strict=True)
        ]

    def tile_ctbs(self):
        """6.5.1: for each tile, the positions of its CTBs in luma samples."""
        size = self.ctb_size
        spans = self.tiles or ([-(-self.width // size)], [-(-self.height // size)])
        columns, rows = (list(itertools.pairwise([0, *itertools.accumulate(each)])) for each in spans)
        return [
            [(x * size, y * size) for y in range(*row) for x in range(*column)]
            for row in rows
            for column in columns
        ]

    def add(
        self,
        poc,
        kind=TRAIL_R,
        *,
        refs=(),  # POCs of the short-term pictures that this one uses
        keeps=(),  # and of those that it only keeps
        short_term=None,  # bits from short_term_ref_pic_set_sps_flag on, to code `refs` another way
        long_term=(),
        counts=None,  # the lists' lengths; with a second above 0, a B slice. By default P, if it can be
        list_entries=(None, None),
        collocated=None,  # list and index
        merge_candidates=5,
        units=None,
        samples=None,
        ctbs=slice(None),  # in tile scan; a picture of several slices takes a call for each
        qp=30,
        output=True,
        no_output_of_prior_pics=False,
        temporal_id=0,
        more_references=0,  # pictures of other layers, or the current one
        inter_layer="",  # bits from inter_layer_pred_enabled_flag on
        around_qp=("", ""),  # bits before and after slice_qp_delta
        extension=None,  # the bits of the header's extension
    ):
        """Append a slice (7.3.6.1)."""
        total = len(refs) + sum(entry.used for entry in long_term) + more_references  # NumPicTotalCurr
        counts = counts or (total, 0)
        slice_type = "B" if counts[1] else "P" if counts[0] else "I"
        own = list(itertools.chain(*self.tile_ctbs()))[ctbs]

        bits = flags(own[0] == (0, 0)) + flags(no_output_of_prior_pics) * (kind >= BLA) + ue(self.layer_id)
        if own[0] != (0, 0):
            raster = sorted(itertools.chain(*self.tile_ctbs()), key=lambda ctb: ctb[::-1])
            bits += _index(raster.index(own[0]), len(raster))
        bits += ue("BPI".index(slice_type)) + flags(output)
        if kind not in (IDR, IDR_N_LP) or self.layer_id:
            bits += u(self.poc_bits, poc % 2**self.poc_bits)
        if kind not in (IDR, IDR_N_LP):
            deltas = ([other - poc for other in pocs] for pocs in (refs, keeps))
            bits += short_term or "0" + "0" * bool(self.short_term_sets) + explicit_set(*deltas)
            bits += self._long_term_set(poc, long_term) + flags(collocated is not None)
        bits += inter_layer
        if slice_type != "I":
            bits += self._lists(counts, total, list_entries, collocated) + ue(5 - merge_candidates)
        bits += se(qp - 26).join(around_qp)

        samples = samples or self.samples(poc)
        runs = [run for tile in self.tile_ctbs() if (run := [ctb for ctb in tile if ctb in own])]
        substreams = []
        for run in runs:
            writer = self.substream_writer(
                self, slice_type, qp, counts, merge_candidates, units or {}, samples
            )
            substreams += writer.write(run, ends_slice=run is runs[-1])
        if self.tiles or self.wavefronts:
            bits += entry_points_of(substreams)
        if extension is not None:
            bits += ue(-(-len(extension) // 8)) + extension + "0" * (-len(extension) % 8)
        self.chunks.append(self._framed(nal_unit(kind, bits, b"".join(substreams), temporal_id)))
        return self

    def end(self, kind=END_OF_SEQUENCE):
        self.chunks.append(self._framed(bytes([kind << 1, 1])))
        return self

    def parameter_sets(self):
        vps = nal_unit(_VPS, self.vps_opening(1) + u(6, 0) + ue(0) + "00")
        return _START_CODE + vps + self.own_sets()

    def vps_opening(self, layers):
        """Up to vps_max_layer_id, with two temporal sub-layers."""
        head = u(4, 0) + "11" + u(6, layers - 1) + u(3, 1) + "0" + u(16, 0xFFFF)
        return head + u(3, 0) + self._profile() + u(80, 0) + LEVEL + self._ordering()

    def own_sets(self):
        return self._framed(self._sps()) + self._framed(self._pps())

    def _framed(self, unit):
        return (
            _START_CODE + bytes([unit[0] | self.layer_id >> 5, unit[1] | self.layer_id << 3 & 255]) + unit[2:]
        )

    def _profile(self):
        return u(5, 1 if self.bit_depth == 8 else 2)

    def _ordering(self):
        return "0" + ue(self.buffers - 1, self.reorder, self.latency_plus1)

    def _sps(self):
        size_steps = ue(self.ctb_size.bit_length() - 4)
        pcm_depths = "".join(u(4, depth - 1) for depth in self.pcm_depths)
        long_term = "".join(u(self.poc_bits, lsb) + flags(used) for lsb, used in self.long_term_sets)
        elements = dict(
            sps_seq_parameter_set_id=ue(self.layer_id),
            sps_max_sub_layers_minus1=u(3, 1),
            sps_temporal_id_nesting_flag="0",
            general_profile_idc=self._profile(),
            general_level_idc=LEVEL,
            chroma_format_idc=ue(self.chroma_format) + "0" * (self.chroma_format == 3),
            pic_width_in_luma_samples=ue(self.width),
            pic_height_in_luma_samples=ue(self.height),
            bit_depth_luma_minus8=ue(self.bit_depth - 8),
            bit_depth_chroma_minus8=ue(self.bit_depth - 8),
            log2_max_pic_order_cnt_lsb_minus4=ue(self.poc_bits - 4),
            sps_sub_layer_ordering_info_present_flag=self._ordering(),
            log2_diff_max_min_luma_coding_block_size=size_steps,
            amp_enabled_flag="1",
            pcm_enabled_flag="1" + pcm_depths + ue(0) + size_steps + flags(not self.filters_pcm),
            num_short_term_ref_pic_sets=ue(len(self.short_term_sets)) + "".join(self.short_term_sets),
            long_term_ref_pics_present_flag="1" + ue(len(self.long_term_sets)) + long_term,
            sps_temporal_mvp_enabled_flag="1",
        )
        return sps(**elements | self.sps_changes)

    def _pps(self):
        tiles = ""
        if self.tiles:
            tiles = ue(*(len(spans) - 1 for spans in self.tiles)) + flags(self.uniform_spacing)
            if not self.uniform_spacing:
                tiles += ue(*(span - 1 for spans in self.tiles for span in spans[:-1]))
            tiles += "0"  # loop_filter_across_tiles_enabled_flag
        elements = dict(
            pps_pic_parameter_set_id=ue(self.layer_id),
            pps_seq_parameter_set_id=ue(self.layer_id),
            output_flag_present_flag="1",
            num_ref_idx_l0_default_active_minus1=ue(self.default_counts[0] - 1),
            num_ref_idx_l1_default_active_minus1=ue(self.default_counts[1] - 1),
            tiles_enabled_flag=flags(bool(self.tiles)),
            entropy_coding_sync_enabled_flag=flags(self.wavefronts),
            tiles=tiles,
            deblocking_filter_control_present_flag="0" if self.deblocking else "101",
            lists_modification_present_flag="1",
            log2_parallel_merge_level_minus2=ue(self.merge_level - 2),
        )
        return pps(**elements | self.pps_changes)

    def _long_term_set(self, poc, entries):
        from_sps = sum(entry.sps_index is not None for entry in entries)
        bits = ue(from_sps) * bool(self.long_term_sets) + ue(len(entries) - from_sps)
        for number, entry in enumerate(entries):
            if number in (0, from_sps):
                cycles = 0  # DeltaPocMsbCycleLt adds up within each kind of entry
            if entry.sps_index is None:
                bits += u(self.poc_bits, entry.poc % 2**self.poc_bits) + flags(entry.used)
            else:
                bits += _index(entry.sps_index, len(self.long_term_sets))
            bits += flags(entry.msb)
            if entry.msb:
                before, cycles = cycles, (poc >> self.poc_bits) - (entry.poc >> self.poc_bits)
                bits += ue(cycles - before)
        return bits

    def _lists(self, counts, total, list_entries, collocated):
        """From num_ref_idx_active_override_flag to collocated_ref_idx."""
        active = tuple(filter(None, counts))
        is_b = len(active) == 2
        bits = "0" if active == self.default_counts[: len(active)] else "1" + ue(*(n - 1 for n in active))
        if total > 1:
            for entries in list_entries[: len(active)]:
                bits += flags(bool(entries)) + "".join(_index(entry, total) for entry in entries or ())
        bits += "0" * is_b  # mvd_l1_zero_flag
        if collocated:
            which, index = collocated
            bits += flags(which == 0) * is_b + ue(index) * (counts[which] > 1)
        return bits


def delimiter():
    """An access unit delimiter, which shows a live decoder that the picture before it is whole."""
    return _START_CODE + nal_unit(_AUD, u(3, 2))


def _index(value, count):
    return u((count - 1).bit_length(), value)


def entry_points_of(substreams):
    """The offsets count emulation prevention bytes (7.4.7.1)."""
    offsets = [len(escape(data)) - 1 for data in substreams[:-1]]
    if not offsets:
        return ue(0)
    length = max(offsets).bit_length()
    return ue(len(offsets), length - 1) + "".join(u(length, offset) for offset in offsets)
