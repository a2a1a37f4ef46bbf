"""Exact policy evaluation and planning for Gymnasium environments."""

import lazy_loader

import pe_gym.envs  # registers the pe_gym/ ids
import pe_gym.rendering.notebook  # noqa: F401 (gives results their pictures in notebooks)

# The names in __init__.pyi load on first use, so that a short command pays only for what it runs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
