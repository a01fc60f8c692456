"""vps_extension() (F.7.3.2.1.1), up to its VUI. Layers are numbered by their place in it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from construct import Container, this

from hevcl.syntax.bits import BitReader, check_range
from hevcl.syntax.descriptors import Syntax, flag, u, ue, when
from hevcl.syntax.layers import CodedLayer, Values
from hevcl.syntax.profile import LEVEL, PROFILE_TIER_LEVEL

_MOST_LAYERS = 63
_DIMENSIONS = ("is_3d_depth", "view_order", "dependency_id", "aux_id")  # Table F.1
_EVERY_LAYER, _HIGHEST_LAYER, _STATED = range(3)  # default_output_layer_idc

# F.7.3.2.1.2.
_REP_FORMAT = Syntax(
    "pic_width_vps_in_luma_samples" / u(16),
    "pic_height_vps_in_luma_samples" / u(16),
    "chroma_and_bit_depth_vps_present_flag" / flag,
    when(
        this.chroma_and_bit_depth_vps_present_flag,
        "chroma_format_vps_idc" / u(2),
        when(this.chroma_format_vps_idc == 3, "separate_colour_plane_vps_flag" / flag),
        "bit_depth_vps_luma_minus8" / u(4, 8),
        "bit_depth_vps_chroma_minus8" / u(4, 8),
    ),
    "conformance_window_vps_flag" / flag,
    when(
        this.conformance_window_vps_flag,
        *(f"conf_win_vps_{side}_offset" / ue() for side in ("left", "right", "top", "bottom")),
    ),
)


class _OutputSet(NamedTuple):
    layers: list[int]
    profiles: dict[int, int]  # profile_tier_level_idx of each necessary layer


class Extension:
    """The extension of a VPS, which describes its layers.

    After an error in `read`, `layers` has those that were named before it, with what was read of them.
    """

    def __init__(self, reader: BitReader, vps: Container) -> None:
        self._reader, self._vps = reader, vps
        self._count = min(vps.vps_max_layers_minus1 + 1, _MOST_LAYERS)
        self._fields: list[dict[str, Any]] = [{"id": 0}]
        self._direct: list[list[int]] = [[]]
        self._sub_layers = [vps.vps_max_sub_layers_minus1] * self._count

    def layers(self) -> tuple[CodedLayer, ...]:
        return tuple(CodedLayer(**fields) for fields in self._fields)

    def read(self) -> None:
        r, vps = self._reader, self._vps
        while r.position & 7:
            r.flag("vps_extension_alignment_bit_equal_to_one")
        profiles = [_general(vps)]
        if self._count > 1 and vps.vps_base_layer_internal_flag:
            profiles.append(self._profile(profiles[-1], is_present=0))
        self._dimensions()
        self._views()
        self._dependencies()
        layer_sets = self._layer_sets()
        self._temporal_ids()
        self._for_all("default_ref_layers_active_flag")
        last_profile = r.ue("vps_num_profile_tier_level_minus1", 63)
        while len(profiles) <= last_profile:
            profiles.append(self._profile(profiles[-1], r.flag("vps_profile_present_flag")))
        output_sets = self._output_sets(layer_sets, last_profile + 1)
        self._rep_formats()
        self._for_all("max_one_active_ref_layer_flag")
        self._for_all("vps_poc_lsb_aligned_flag")
        for fields in self._fields[1:]:
            if not fields["references"]:
                fields["poc_lsb_not_present_flag"] = r.flag("poc_lsb_not_present_flag")
        for each in output_sets:
            self._dpb_size(each, profiles)
        self._dependency_types()
        for _ in range(r.ue("vps_non_vui_extension_length", 4096)):
            r.u("vps_non_vui_extension_data_byte", 8)
        r.flag("vps_vui_present_flag")

    def _for_all(self, name: str) -> None:
        value = self._reader.flag(name)
        for fields in self._fields:
            fields[name] = value

    def _index(self, name: str, count: int) -> int:
        return check_range(name, self._reader.u(name, (count - 1).bit_length()), 0, count - 1)

    def _profile(self, before: Values, is_present: int) -> Values:
        values = Container(before, max_sub_layers_minus1=self._vps.vps_max_sub_layers_minus1)
        (PROFILE_TIER_LEVEL if is_present else LEVEL).read(self._reader, values)
        return _general(values)

    def _dimensions(self) -> None:
        r = self._reader
        is_split = r.flag("splitting_flag")
        types = [kind for kind in range(16) if r.flag("scalability_mask_flag")]
        lengths = [r.u("dimension_id_len_minus1", 3) + 1 for _ in range(len(types) - is_split)]
        if is_split and types:
            lengths.append(check_range("the last dimension's length", 6 - sum(lengths), 1, 6))
        has_ids = r.flag("vps_nuh_layer_id_present_flag")
        for place in range(1, self._count):
            own = r.u("layer_id_in_nuh", 6) if has_ids else place
            fields, rest = {"id": check_range("layer_id_in_nuh", own, self._fields[-1]["id"] + 1, 62)}, own
            for kind, length in zip(types, lengths, strict=True):
                value = rest & (1 << length) - 1 if is_split else r.u("dimension_id", length)
                rest >>= length
                if kind < len(_DIMENSIONS):
                    fields[_DIMENSIONS[kind]] = value
            self._fields.append(fields)

    def _views(self) -> None:
        orders = [fields.get("view_order", 0) for fields in self._fields]
        length = self._reader.u("view_id_len", 4)
        ids = {
            order: self._reader.u("view_id_val", length) if length else 0 for order in dict.fromkeys(orders)
        }
        for fields, order in zip(self._fields, orders, strict=True):
            fields["view_id"] = ids[order]

    def _dependencies(self) -> None:
        base_view = self._fields[0]["view_id"]
        for place, fields in enumerate(self._fields[1:], 1):
            self._direct.append(
                [other for other in range(place) if self._reader.flag("direct_dependency_flag")]
            )
            others, own = [self._fields[other] for other in self._direct[place]], fields["view_id"]
            fields["references"] = tuple(other["id"] for other in others)
            fields["highest_temporal_ids"] = (6,) * len(others)
            fields["second_set"] = sum(
                ((own - base_view) * (own - other["view_id"]) < 0) << at for at, other in enumerate(others)
            )

    def _with_references(self, places: Iterable[int]) -> set[int]:
        found = set(places)
        for place in reversed(range(self._count)):
            found.update(self._direct[place] if place in found else ())
        return found

    def _layer_sets(self) -> list[list[int]]:
        r, width = self._reader, self._vps.vps_max_layer_id + 1
        included, ids = self._vps.layer_id_included_flag, [fields["id"] for fields in self._fields]
        sets = [[0]] + [
            [place for place, own in enumerate(ids) if own < width and included[start + own]]
            for start in range(0, len(included), width)
        ]
        trees: dict[int, list[int]] = {}
        for place in range(self._count):
            trees.setdefault(min(self._with_references([place])), []).append(place)
        others = list(trees.values())[1:]
        for _ in range(r.ue("num_add_layer_sets", 1023) if others else 0):
            sets.append(
                [
                    place
                    for tree in others
                    for place in tree[: self._index("highest_layer_idx_plus1", len(tree) + 1)]
                ]
            )
        return sets

    def _temporal_ids(self) -> None:
        r = self._reader
        if r.flag("vps_sub_layers_max_minus1_present_flag"):
            self._sub_layers = [r.u("sub_layers_vps_max_minus1", 3) for _ in self._fields]
        pairs = sorted((other, place) for place, others in enumerate(self._direct) for other in others)
        is_stated = r.flag("max_tid_ref_present_flag")
        limits = {pair: r.u("max_tid_il_ref_pics_plus1", 3) if is_stated else 7 for pair in pairs}
        for place, fields in enumerate(self._fields):
            fields["highest_temporal_ids"] = tuple(
                min(self._sub_layers[other], max(limits[other, place] - 1, 0))
                for other in self._direct[place]
            )

    def _output_sets(self, sets: list[list[int]], profile_count: int) -> list[_OutputSet]:
        """From the second on."""
        r, found = self._reader, []
        more = r.ue("num_add_olss", 1023) if len(sets) > 1 else 0
        rule = min(r.u("default_output_layer_idc", 2), _STATED) if len(sets) > 1 else _EVERY_LAYER
        for index in range(1, len(sets) + more):
            layers = sets[
                index if index < len(sets) else self._index("layer_set_idx_for_ols_minus1", len(sets) - 1) + 1
            ]
            if index > self._vps.vps_num_layer_sets_minus1 or rule == _STATED:
                shown = [place for place in layers if r.flag("output_layer_flag")]
            else:
                shown = layers[-1:] if rule == _HIGHEST_LAYER else layers
            necessary = self._with_references(shown)
            profiles = {
                place: self._index("profile_tier_level_idx", profile_count)
                for place in layers
                if place in necessary
            }
            if len(shown) == 1 and self._direct[shown[0]]:
                r.flag("alt_output_layer_flag")
            found.append(_OutputSet(layers, profiles))
        return found

    def _rep_formats(self) -> None:
        r, formats = self._reader, []
        values = Container(
            chroma_format_vps_idc=1, bit_depth_vps_luma_minus8=0, bit_depth_vps_chroma_minus8=0
        )
        values.separate_colour_plane_vps_flag = 0
        for _ in range(r.ue("vps_num_rep_formats_minus1", 255) + 1):
            values.update({f"conf_win_vps_{side}_offset": 0 for side in ("left", "right", "top", "bottom")})
            _REP_FORMAT.read(r, values)
            values.separate_colour_plane_vps_flag &= values.chroma_format_vps_idc == 3
            formats.append(tuple((name.replace("_vps", ""), value) for name, value in values.items()))
        is_stated = len(formats) > 1 and r.flag("rep_format_idx_present_flag")
        for place, fields in enumerate(self._fields):
            has_index = is_stated and place >= self._vps.vps_base_layer_internal_flag
            index = (
                self._index("vps_rep_format_idx", len(formats)) if has_index else min(place, len(formats) - 1)
            )
            fields["rep_format"], fields["rep_formats"] = formats[index], tuple(formats)

    def _dpb_size(self, output_set: _OutputSet, profiles: list[Values]) -> None:
        """F.7.3.2.1.3. A layer takes the highest sub-layer's values, of the first set that needs it."""
        r, first = self._reader, 1 - self._vps.vps_base_layer_internal_flag
        has_flags = r.flag("sub_layer_flag_info_present_flag")
        for sub_layer in range(max((self._sub_layers[place] for place in output_set.layers), default=0) + 1):
            if not sub_layer or (has_flags and r.flag("sub_layer_dpb_info_present_flag")):
                sizes = {
                    place: r.ue("max_vps_dec_pic_buffering_minus1", 15)
                    for place in output_set.profiles
                    if place >= first
                }
                reordered, latency = (
                    r.ue("max_vps_num_reorder_pics", 15),
                    r.ue("max_vps_latency_increase_plus1"),
                )
        for place, size in sizes.items():
            own = {
                "sps_max_sub_layers_minus1": self._vps.vps_max_sub_layers_minus1,
                "sps_temporal_id_nesting_flag": self._vps.vps_temporal_id_nesting_flag,
                "sps_max_dec_pic_buffering_minus1": size,
                "sps_max_num_reorder_pics": reordered,
                "sps_max_latency_increase_plus1": latency,
            }
            self._fields[place].setdefault("inherited", (*profiles[output_set.profiles[place]], *own.items()))

    def _dependency_types(self) -> None:
        """They only promise what a layer does not use."""
        r, first = self._reader, 1 - self._vps.vps_base_layer_internal_flag
        length = r.ue("direct_dep_type_len_minus2", 30) + 2
        if r.flag("direct_dependency_all_layers_flag"):
            r.u("direct_dependency_all_layers_type", length)
            return
        for _ in range(sum(other >= first for others in self._direct for other in others)):
            r.u("direct_dependency_type", length)


def _general(values: Container) -> Values:
    return tuple((name, value) for name, value in values.items() if name.startswith("general_"))
