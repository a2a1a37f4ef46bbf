"""Seeds given while the env runs. A generator is as random as its seed."""

from typing import Any, NoReturn

from pe_gym.adapters.discovery.draws.chooser import MAX_BRANCHES, Chooser

RESEEDED = (
    "a generator is seeded with a fixed number during an episode or its reset, so its draws "
    "repeat and have no probabilities; seed only from the seed that reset() is given"
)


class DrawnSeed:
    """A whole number drawn from too many to list. It can seed a generator, and do nothing else."""

    __slots__ = ("_chooser", "_seeded")

    def __init__(self, chooser: Chooser) -> None:
        self._chooser = chooser
        self._seeded: set[type] = set()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def spend_on(self, kind: type) -> None:
        if kind in self._seeded:
            self._chooser.refuse("two generators get one seed, so their draws repeat; share one")
        self._seeded.add(kind)

    def _refuse(self, *_: Any) -> NoReturn:
        self._chooser.check_count(MAX_BRANCHES + 1)
        raise AssertionError

    __int__ = __index__ = __float__ = __bool__ = __hash__ = __repr__ = __format__ = _refuse
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __and__ = _refuse
    __mod__ = __truediv__ = __floordiv__ = __rshift__ = _refuse


def is_fresh(seed: Any, kind: type) -> bool:
    """Whether a generator of this kind draws at random once it has ``seed``."""
    if type(seed) is DrawnSeed:
        seed.spend_on(kind)
        return True
    return seed is None
