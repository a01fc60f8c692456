"""Analysis and reports of a timeline: what held a decode back, and which settings are best."""

from hevcl.profiling.comparison import Comparison
from hevcl.profiling.result import Profile, load_profile
from hevcl.profiling.running import compare, profile

__all__ = ["Comparison", "Profile", "compare", "load_profile", "profile"]
