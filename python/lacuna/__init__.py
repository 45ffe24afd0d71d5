"""Sparse attention for PyTorch, compiled from masks written in Lua."""

from lacuna import ring
from lacuna._attention import attention
from lacuna._cache import Cache, append
from lacuna._library import LacunaError, PatternError
from lacuna._library import version as __version__
from lacuna._merge import merge
from lacuna._pattern import Pattern, Picture, shipped_patterns
from lacuna._plans import Plan, compile_count, loaded_plans, set_database
from lacuna._tune import Trial, tune
from lacuna.linear import linear_attention
from lacuna.ring import ring_attention

__all__ = [
    "Cache",
    "LacunaError",
    "Pattern",
    "PatternError",
    "Picture",
    "Plan",
    "Trial",
    "__version__",
    "append",
    "attention",
    "compile_count",
    "linear_attention",
    "loaded_plans",
    "merge",
    "ring",
    "ring_attention",
    "set_database",
    "shipped_patterns",
    "tune",
]
