"""Assigns straight to the dict of an object, class or module, so that none of its code runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Absent:
    """The value of an attribute that does not exist."""


MISSING = Absent()


@contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = names_of(owner).get(name, MISSING)
    assign(owner, name, value)
    try:
        yield
    finally:
        assign(owner, name, before)


def names_of(owner: Any) -> Any:
    """A module's globals are their own owner."""
    return owner if type(owner) is dict else vars(owner)


def assign(owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, type):
        if value is not MISSING:
            setattr(owner, name, value)
        elif name in vars(owner):
            delattr(owner, name)
    elif value is MISSING:
        names_of(owner).pop(name, None)
    else:
        names_of(owner)[name] = value
