"""Analysis and reports of a timeline: what held a decode back, and which settings are best."""

from hevcl.profiling.comparing import compare
from hevcl.profiling.comparison import Comparison
from hevcl.profiling.result import Profile
from hevcl.profiling.running import profile
from hevcl.profiling.saved import load_profile

__all__ = ["Comparison", "Profile", "compare", "load_profile", "profile"]
