"""Models given as transition matrices and reward arrays."""

from typing import Any

import numpy as np
from scipy import sparse

from pe_gym.arrays import Floats, Mask, offsets_of, owners
from pe_gym.errors import ModelError
from pe_gym.limits import check_size
from pe_gym.model.outcomes import Outcomes, validated

_FORMS = "dense (S, A, S), sparse (S*A, S), or a list of A matrices (S, S)"


def read_arrays(transitions: Any, rewards: Any, terminal: Any) -> Outcomes:
    matrix = _stacked("transitions", transitions)
    n_states = matrix.shape[1]
    n_actions = matrix.shape[0] // n_states
    ends = _terminal_mask(terminal, n_states)
    ending_rows = np.repeat(ends, n_actions)
    row_rewards = _row_rewards(rewards, n_states, n_actions)
    offered = ~ending_rows if row_rewards is None else ~ending_rows & (row_rewards != -np.inf)

    # One copy of the offered rows, with a slot for each row of a terminal state.
    counts = np.diff(matrix.indptr)
    kept = np.repeat(offered, counts)
    counts = np.where(offered, counts, ending_rows)
    offsets = offsets_of(counts)
    copied = np.repeat(offered, counts)
    probabilities = np.ones(len(copied))
    probabilities[copied] = matrix.data[: len(kept)][kept]
    successors = np.empty(len(copied), np.int32)
    successors[copied] = matrix.indices[: len(kept)][kept]
    successors[~copied] = np.repeat(np.flatnonzero(ends), n_actions)
    del kept

    if row_rewards is not None:
        paid = np.repeat(row_rewards, counts)
    else:
        by_transition = _stacked("rewards", rewards)
        if by_transition.shape != matrix.shape:
            raise ModelError(
                f"rewards do not match transitions; give them as ({n_states}, {n_actions}), "
                "or per transition in the same form as transitions"
            )
        paid = np.asarray(by_transition[owners(offsets), successors], np.float64).ravel()
    paid[~copied] = 0
    done = ends.take(successors, mode="clip")
    raw = Outcomes(n_actions, offsets, probabilities, successors, paid, done)
    return validated(raw, offered | ending_rows)


def _stacked(name: str, given: Any) -> Any:
    """Any of the three forms as a CSR matrix whose row is ``s * A + a``."""
    if isinstance(given, list | tuple) and any(hasattr(item, "shape") for item in given):
        matrices: list[Any] = [
            item if sparse.issparse(item) else _numbers(name, item) for item in given
        ]
        shapes = {matrix.shape for matrix in matrices}
        shape = matrices[0].shape
        if len(shapes) > 1 or len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
            raise ModelError(f"{name} lists shapes {sorted(shapes)}; it must be {_FORMS}")
        check_size(shape[0], len(matrices), sum(map(_entry_count, matrices)))
        by_action = sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
        return by_action[np.arange(by_action.shape[0]).reshape(len(matrices), -1).T.ravel()]
    matrix: Any = given if sparse.issparse(given) else _numbers(name, given)
    shape = matrix.shape
    if len(shape) == 3 and shape[0] == shape[2] > 0:
        matrix = matrix.reshape(-1, shape[2])
    if matrix.ndim != 2 or 0 in shape or matrix.shape[0] % matrix.shape[1]:
        advice = "; pass list(array) for (A, S, S)" * (len(shape) == 3 and shape[1] == shape[2])
        raise ModelError(f"{name} has shape {shape}; it must be {_FORMS}{advice}")
    check_size(matrix.shape[1], matrix.shape[0] // matrix.shape[1], _entry_count(matrix))
    return sparse.csr_array(matrix)


def _entry_count(matrix: Any) -> int:
    return int(np.count_nonzero(matrix) if isinstance(matrix, np.ndarray) else matrix.nnz)


def _numbers(name: str, given: Any) -> Floats:
    try:
        return np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} is not an array of numbers: {error}") from error


def _row_rewards(rewards: Any, n_states: int, n_actions: int) -> Floats | None:
    """The reward of each row, or None if rewards are given per transition."""
    parts = rewards if isinstance(rewards, list | tuple) else [rewards]
    if any(map(sparse.issparse, parts)):
        return None
    array = _numbers("rewards", rewards)
    if array.shape in ((n_states, n_actions), (n_states * n_actions,)):
        return array.ravel()
    if array.ndim == 3 or array.shape == (n_states * n_actions, n_states):
        return None
    raise ModelError(
        f"rewards has shape {array.shape}; it must be ({n_states}, {n_actions}), "
        "or per transition in the same form as transitions"
    )


def _terminal_mask(terminal: Any, n_states: int) -> Mask:
    if terminal is None:
        return np.zeros(n_states, bool)
    mask = np.asarray(terminal)
    if mask.dtype != bool or mask.shape != (n_states,):
        raise ModelError(
            f"terminal has shape {mask.shape} and type {mask.dtype}; "
            f"it must be {n_states} booleans, one for each state"
        )
    return mask
