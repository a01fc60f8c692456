"""What a video parameter set says of each layer (F.7.4.3.1.1)."""

from dataclasses import dataclass

Values = tuple[tuple[str, int], ...]  # syntax elements that an SPS takes over, under its names

ALPHA, DEPTH = 1, 2  # AuxId (Table F.2)


@dataclass(frozen=True, kw_only=True)
class CodedLayer:
    """One layer, as the VPS describes it.

    It holds all that the layer's own headers depend on. Defaults are as inferred.
    """

    id: int  # nuh_layer_id
    is_3d_depth: int = 0  # DepthLayerFlag
    view_order: int = 0
    view_id: int = 0
    dependency_id: int = 0
    aux_id: int = 0
    references: tuple[int, ...] = ()  # the ids of its direct reference layers
    highest_temporal_ids: tuple[int, ...] = ()  # at which each of those serves it
    second_set: int = 0  # a bit for each of those that belongs to RefPicSetInterLayer1 (G.8.1.3)
    default_ref_layers_active_flag: int = 0
    max_one_active_ref_layer_flag: int = 0
    vps_poc_lsb_aligned_flag: int = 0
    poc_lsb_not_present_flag: int = 0
    rep_format: Values = ()
    rep_formats: tuple[Values, ...] = ()  # all of the VPS, as an SPS may choose another
    inherited: Values = ()  # the profile and the buffer's size, for an SPS that states neither
