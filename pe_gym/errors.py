"""The errors a caller can expect. Each message gives the place, the value found and the remedy."""

from typing import Any


class ModelError(ValueError):
    """The table, arrays, file or env do not describe a finite MDP that can be read exactly."""


class PolicyError(ValueError):
    """The policy does not fit the model."""


class ConvergenceError(RuntimeError):
    """The accuracy asked for could not be proven. ``result`` holds the partial result."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result
