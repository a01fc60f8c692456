"""The parameter sets that have come so far, and which of them a slice of some layer means (F.7.4.2.4.2)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar

from hevcl.errors import BitstreamError, UnsupportedError
from hevcl.syntax.active_sets import ActiveSets, activate, layout_of
from hevcl.syntax.layers import CodedLayer
from hevcl.syntax.pps import Pps, check_pps
from hevcl.syntax.sps import Sps, parse_sps

Set = TypeVar("Set", Sps, Pps)


@dataclass
class ParameterSets:
    """The parameter sets that a stream has sent so far.

    Each is kept by its id and its own nuh_layer_id, so that none replaces a lower layer's.
    """

    vps: bytes | None = None
    sps: dict[int, dict[int, Sps]] = field(default_factory=dict)
    pps: dict[int, dict[int, Pps]] = field(default_factory=dict)

    def copy(self) -> "ParameterSets":
        return ParameterSets(self.vps, dict(self.sps), dict(self.pps))

    def add_sps(self, sps: Sps, layer_id: int = 0) -> bool:
        """Returns whether it is news."""
        return _add(self.sps, sps.sps_seq_parameter_set_id, layer_id, sps)

    def add_pps(self, pps: Pps, layer_id: int = 0) -> bool:
        return _add(self.pps, pps.pps_pic_parameter_set_id, layer_id, pps)

    def activate(
        self, pps_id: int, layer: CodedLayer | None = None, lower: Mapping[int, ActiveSets] = {}
    ) -> ActiveSets:
        """`layer` is None for a base that is decoded alone. `lower` has the other layers' sets, by id."""
        layer_id = layer.id if layer else 0
        pps = _find(self.pps, pps_id, layer_id)
        if pps is None:
            raise BitstreamError(f"a slice refers to PPS {pps_id}, which is missing")
        sps = _find(self.sps, pps.pps_seq_parameter_set_id, layer_id)
        if sps is None:
            raise BitstreamError(
                f"PPS {pps_id} refers to SPS {pps.pps_seq_parameter_set_id}, which is missing"
            )
        if layer and layer_id:
            sps, pps = _completed(parse_sps(sps.unit, layer), pps, layer, lower)
        return activate(sps, check_pps(pps, sps), layer)


def _add(known: dict[int, dict[int, Set]], set_id: int, layer_id: int, new: Set) -> bool:
    by_layer = known.get(set_id, {})
    if by_layer.get(layer_id) is new:
        return False
    known[set_id] = {lower: old for lower, old in by_layer.items() if lower < layer_id} | {layer_id: new}
    return True


def _find(known: dict[int, dict[int, Set]], set_id: int, layer_id: int) -> Set | None:
    return next((each for own, each in reversed(known.get(set_id, {}).items()) if own <= layer_id), None)


@lru_cache(maxsize=64)
def _changed(original: Any, **changes: Any) -> Any:
    return replace(original, **changes)


def _completed(sps: Sps, pps: Pps, layer: CodedLayer, lower: Mapping[int, ActiveSets]) -> tuple[Sps, Pps]:
    """With what they leave to other layers."""

    def sets_of(layer_id: int) -> ActiveSets:
        if layer_id not in lower:
            raise BitstreamError(
                f"layer {layer.id} takes its scaling lists from layer {layer_id}, which is absent"
            )
        return lower[layer_id]

    references = [lower[other].sps for other in layer.references if other in lower]
    if any(pps.resamples or layout_of(other).key != layout_of(sps).key for other in references):
        raise UnsupportedError(
            "scalable coding (SHVC), which resamples a layer to predict another, is not supported"
        )
    if references and not sps.vui_parameters_present_flag:
        sps = _changed(sps, vui=references[0].vui)
    if sps.sps_scaling_list_ref_layer_id is not None:
        sps = _changed(sps, scaling_lists=sets_of(sps.sps_scaling_list_ref_layer_id).sps.scaling_lists)
    if pps.pps_scaling_list_ref_layer_id is not None:
        pps = _changed(pps, scaling_lists=sets_of(pps.pps_scaling_list_ref_layer_id).pps.scaling_lists)
    return sps, pps
