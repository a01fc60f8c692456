"""Writes streams of several layers (Annex F) with stream_writer. All layers add to one list of units."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from tests.support.bitwriter import aligned, nal_unit, sei, u, ue
from tests.support.slice_writer import Inter, Vector
from tests.support.stream_writer import CRA, IDR, LEVEL, TRAIL_R, Stream, flags

ALPHA, DEPTH = 1, 2
_DIMENSIONS = "is_3d", "view", "dependency", "aux"
_LEFT_TO_THE_VPS = """sps_temporal_id_nesting_flag general_profile_space general_tier_flag general_profile_idc
general_profile_compatibility_flags general_constraint_flags general_level_idc pic_width_in_luma_samples
pic_height_in_luma_samples conformance_window_flag bit_depth_luma_minus8 bit_depth_chroma_minus8
sps_sub_layer_ordering_info_present_flag"""
SHORT_SPS = dict.fromkeys(_LEFT_TO_THE_VPS.split(), "") | {
    "sps_max_sub_layers_minus1": u(3, 7),
    "chroma_format_idc": "0",  # update_rep_format_flag
}


class Role(NamedTuple):
    view: int = 0  # its order, and its id too unless `view_ids` says otherwise
    references: tuple = ()  # by place
    aux: int = 0
    dependency: int = 0
    is_3d: int = 0


class Layers:
    """`self[0]` is the base layer's Stream. A role without references gets a whole SPS."""

    def __init__(self, *roles, view_ids=None, ids=None, is_explicit=False, is_aligned=False, **settings):
        self.roles, self._is_explicit, self._is_aligned = (Role(), *roles), is_explicit, is_aligned
        self._view_ids = view_ids or sorted({role.view for role in self.roles})
        base, self.messages = Stream(**settings), []
        self._streams = [
            replace(
                base,
                layer_id=own,
                chunks=base.chunks,
                sps_changes=base.sps_changes | (SHORT_SPS if role.references else {}),
            )
            for own, role in zip(ids or range(len(self.roles)), self.roles, strict=True)
        ]
        self.chunks = base.chunks

    def __getitem__(self, place):
        return self._streams[place]

    def __bytes__(self):
        return self.head() + b"".join(self.chunks)

    def head(self):
        messages = b"".join(b"\0\0\0\1" + sei(message) for message in self.messages)
        return b"\0\0\0\1" + self.vps() + b"".join(stream.own_sets() for stream in self._streams) + messages

    def with_eyes(self, left, right):
        self.messages.append((176, aligned(ue(31) + "0" + ue(0, left, right) + u(6, 0) + "00")))
        return self

    def vps(self):
        """One layer set has all layers, and shows them all."""
        base, roles, ids = self[0], self.roles, [stream.layer_id for stream in self._streams]
        bits = base.vps_opening(len(roles)) + u(6, ids[-1]) + ue(1)
        bits += flags(*(own in ids for own in range(ids[-1] + 1))) + "0" + "1"
        mask = [any(getattr(role, name) for role in roles) for name in _DIMENSIONS]
        bits += "1" * (-len(bits) % 8) + LEVEL + "0" + flags(*mask) + u(12, 0) + u(3, 3) * sum(mask) + "1"
        for own, role in list(zip(ids, roles, strict=True))[1:]:
            bits += u(6, own) + "".join(u(4, getattr(role, name)) for name in compress(_DIMENSIONS, mask))
        bits += u(4, 4) + "".join(u(4, view) for view in self._view_ids)
        for place, role in enumerate(roles):
            bits += flags(*(other in role.references for other in range(place)))
        independent = sum(not role.references for role in roles)
        bits += ue(0) * (independent > 1) + "00" + flags(not self._is_explicit)
        bits += ue(2) + "1" + u(3, 0) + u(5, 6) + u(80, 0) + LEVEL  # Multiview Main
        bits += ue(0) + u(2, 0) + u(2, 1) + u(2, 2) * (len(roles) - 1)
        bits += (
            ue(0)
            + u(16, base.width)
            + u(16, base.height)
            + "1"
            + u(2, 1)
            + u(4, base.bit_depth - 8) * 2
            + "0"
        )
        bits += "0" + flags(self._is_aligned) + "0" * (independent - 1)
        bits += "0" + ue(base.buffers - 1) * len(roles) + ue(base.reorder, 0)
        return nal_unit(32, bits + ue(0) + "1" + u(2, 2) + ue(0) + "0" + "0")


def copying(ref_idx=0, at=(0, 0), shift=(0, 0)):
    """Units: one block of 16 from list 0, moved by whole chroma samples. It must have no inter neighbour."""
    return {at: Inter(16, [(Vector((4 * shift[0], 4 * shift[1]), ref_idx), None)])}


def with_block(planes, source, at=(0, 0), shift=(0, 0)):
    """What `copying` makes of these PCM samples."""
    planes = [plane.copy() for plane in planes]
    for plane, other, scale in zip(planes, source, (1, 2, 2), strict=True):
        (x, y), (dx, dy), size = np.array(at) // scale, np.array(shift) // scale, 16 // scale
        plane[y : y + size, x : x + size] = other[y + dy : y + dy + size, x + dx : x + dx + size]
    return planes


def stereo(frames=12, gop=4, **settings):
    """Two views and the planes of each. The second takes a block from the first, and one from its past."""
    stream, left, right = Layers(Role(1, (0,)), reorder=0, **settings).with_eyes(1, 0), [], []
    for poc in range(frames):
        kind, refs = (CRA if poc else IDR, []) if poc % gop == 0 else (TRAIL_R, [poc - 1])
        past = copying(0, (32, 16)) if refs else {}
        stream[0].add(poc, kind, refs=refs, units=past)
        stream[1].add(poc, kind, refs=refs, more_references=1, units=past | copying(len(refs), shift=(6, 2)))
        for own, layer in ((left, stream[0]), (right, stream[1])):
            own.append(with_block(layer.samples(poc), own[-1], (32, 16)) if refs else layer.samples(poc))
        right[-1] = with_block(right[-1], left[-1], shift=(6, 2))
    return stream, left, right


def with_alpha(order=(0, 2, 1, 4, 3, 6, 5), **settings):
    """Frame n has the samples of order count n in both layers."""
    stream = Layers(Role(aux=ALPHA), reorder=1, **settings)
    for poc in order:
        for layer in (0, 1):
            stream[layer].add(poc, TRAIL_R if poc else IDR)
    return stream
