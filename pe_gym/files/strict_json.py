"""Moved to ``pe_gym.results.strict_json``."""

from pe_gym.results.strict_json import dumps

__all__ = ["dumps"]
