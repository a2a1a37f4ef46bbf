"""Lets a result show itself in a notebook without its layer importing the drawing code."""

from importlib import import_module
from typing import Any


class Displayable:
    """A result whose ``str`` is its summary, and which notebooks show as a table or picture."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> Any:
        return import_module("pe_gym.rendering.notebook").as_html(self)
