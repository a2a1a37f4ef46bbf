"""Checks of the numbers that envs are made with."""

import math
import reprlib
from numbers import Real

from pe_gym.errors import ModelError
from pe_gym.limits import MAX_STATES, checked_count


def chance(name: str, given: object) -> float:
    return number(name, given, least=0, most=1)


def number(name: str, given: object, *, least: float = -math.inf, most: float = math.inf) -> float:
    if isinstance(given, Real) and math.isfinite(given) and least <= float(given) <= most:
        return float(given)
    span = "a finite number" if least == -math.inf else f"a number from {least:g} to {most:g}"
    raise ModelError(f"{name} is {reprlib.repr(given)}; it must be {span}")


def count(name: str, given: object, *, least: int = 1, most: int = MAX_STATES) -> int:
    try:
        return checked_count(name, given, least=least, most=most)
    except ValueError as error:
        raise ModelError(str(error)) from None


def flag(name: str, given: object) -> bool:
    if given in (True, False):
        return bool(given)
    raise ModelError(f"{name} is {reprlib.repr(given)}; it must be True or False")
