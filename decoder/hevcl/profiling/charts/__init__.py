"""The charts of the reports. Their size does not grow with the length of a run."""

from hevcl.profiling.charts.bars import bar_chart
from hevcl.profiling.charts.buses import bus_chart, projection_chart
from hevcl.profiling.charts.stages import load_chart, stage_chart, timeline_chart

__all__ = ["bar_chart", "bus_chart", "load_chart", "projection_chart", "stage_chart", "timeline_chart"]
