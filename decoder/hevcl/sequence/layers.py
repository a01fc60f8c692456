"""What each layer of a stream is, and which of them must be decoded to show one."""

from collections.abc import Sequence
from dataclasses import dataclass

from hevcl.errors import BitstreamError, InputError, UnsupportedError, no_such
from hevcl.limits import MAX_LAYERS
from hevcl.syntax.layers import ALPHA, DEPTH, CodedLayer
from hevcl.syntax.sei import parse_prefix_sei
from hevcl.syntax.vps import Vps

_3D_MAIN = 8  # general_profile_idc


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One of `VideoInfo.layers`.

    Attributes:
        index: What `layer` takes to decode it.
        id: Its nuh_layer_id.
        kind: "view", "alpha", "depth", "enhancement" (scalable coding), or "auxiliary" for any other use.
        view: Which view it belongs to, from 0.
        eye: "left" or "right", if the stream says.
        references: The indices of the layers that it is directly predicted from.
        premultiplied: Of alpha: whether the colours have been multiplied by it already.
    """

    index: int
    id: int
    kind: str
    view: int = 0
    eye: str | None = None
    references: tuple[int, ...] = ()
    premultiplied: bool = False


_BASE = Layer(index=0, id=0, kind="view")


def _kind(layer: CodedLayer, lower: Sequence[CodedLayer]) -> str:
    if layer.is_3d_depth or layer.aux_id:
        return (
            "depth" if layer.is_3d_depth else {ALPHA: "alpha", DEPTH: "depth"}.get(layer.aux_id, "auxiliary")
        )
    is_new_view = all(other.view_order != layer.view_order for other in lower if not other.aux_id)
    return "view" if is_new_view else "enhancement"


def photo_layers(has_alpha: bool, is_premultiplied: bool) -> tuple[Layer, ...]:
    alpha = Layer(index=1, id=0, kind="alpha", premultiplied=is_premultiplied)
    return (_BASE, alpha) if has_alpha else (_BASE,)


def described_layers(vps: Vps, prefix_sei: Sequence[bytes]) -> tuple[Layer, ...]:
    if len(vps.layers) == 1:
        return (_BASE,)
    messages = [parse_prefix_sei(unit, None) for unit in prefix_sei]
    eye_views = next(filter(None, (sei.eye_views for sei in messages)), None)
    is_premultiplied = any(sei.is_premultiplied for sei in messages)
    ids, found = [layer.id for layer in vps.layers], []
    has_two_eyes = eye_views and len(set(eye_views)) == 2 and len({layer.view_id for layer in vps.layers}) > 1
    eyes = dict(zip(eye_views, ("left", "right"), strict=True)) if eye_views and has_two_eyes else {}
    for index, layer in enumerate(vps.layers):
        kind = _kind(layer, vps.layers[:index])
        found.append(
            Layer(
                index=index,
                id=layer.id,
                kind=kind,
                view=layer.view_order,
                eye=eyes.get(layer.view_id),
                references=tuple(map(ids.index, layer.references)),
                premultiplied=is_premultiplied and kind == "alpha",
            )
        )
    return tuple(found)


def alpha_of(layers: Sequence[Layer], index: int) -> Layer | None:
    """The layer that holds this one's alpha."""
    if index >= len(layers) or layers[index].kind != "view":
        return None
    return next((each for each in layers if (each.kind, each.view) == ("alpha", layers[index].view)), None)


class NoSuchLayer(InputError):
    """The stream does not have the layer that was asked for. Its message lacks the input's name."""


def layers_for(vps: Vps, index: int) -> tuple[CodedLayer, ...]:
    """A higher layer, after all that it is predicted from."""
    # An alpha layer stands alone, so it can do without the rest, which Apple's writers cut short.
    stands_alone = (
        index < len(vps.layers) and vps.layers[index].aux_id == ALPHA and not vps.layers[index].references
    )
    if vps.fault and not stands_alone:
        raise BitstreamError(f"the video parameter set is damaged: {vps.fault}")
    if index >= len(vps.layers):
        raise NoSuchLayer(no_such("layer", index, len(vps.layers)))
    needed = [vps.layers[index]]
    for layer in reversed(vps.layers[:index]):
        if any(layer.id in other.references for other in needed):
            needed.insert(0, layer)
    for layer in needed:
        if cause := _refusal(layer, vps):
            raise UnsupportedError(f"layer {index} cannot be decoded: {cause} is not supported")
    if len(needed) > MAX_LAYERS:
        raise UnsupportedError(f"layer {index} needs {len(needed)} layers, past the limit of {MAX_LAYERS}")
    return tuple(needed)


def _refusal(layer: CodedLayer, vps: Vps) -> str | None:
    if not (layer.id or vps.has_base):
        return "a base layer of another codec"
    if layer.is_3d_depth or dict(layer.inherited).get("general_profile_idc") == _3D_MAIN:
        return "3D-HEVC"
    if _kind(layer, vps.layers[: vps.layers.index(layer)]) == "enhancement":
        return "scalable coding (SHVC)"
    return None
