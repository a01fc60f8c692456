"""The pixel stages."""

STAGES = ("transform", "inter", "intra", "deblock", "sao")


class _Unnamed(str):
    """Equal to "all", but known for a default that nobody asked for."""


DEFAULT_OFFLOAD = _Unnamed("all")
