"""The pixel stages."""

STAGES = ("transform", "inter", "intra", "deblock", "sao")
