"""Monte Carlo estimates, from the returns that followed each state (Sutton and Barto, 5.1)."""

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.compiling import Kernel
from pe_gym.sampling.play.steps import Steps
from pe_gym.sampling.prediction.samples import Fit, Sample


def folded_back(steps: Steps, terms: Floats, factors: Floats | float, last: float = 0.0) -> Floats:
    """Within each episode, x[t] = terms[t] + factors[t] x[t + 1], where x ends at ``last``."""
    folded = np.array(terms, np.float64)
    _fold_back(steps.offsets, np.full(len(folded), factors, np.float64), last, folded)
    return folded


@Kernel
def _fold_back(offsets: Ints, factors: Floats, last: float, terms: Floats) -> None:
    for episode in range(len(offsets) - 1):
        later = last
        for t in range(offsets[episode + 1] - 1, offsets[episode] - 1, -1):
            # A factor of 0 also clears a product that has overflowed.
            later = terms[t] + (factors[t] * later if factors[t] else 0.0)
            terms[t] = later


def first_visits(sample: Sample) -> Ints:
    """For each step, the one at which its episode was first in that state."""
    firsts = np.empty(len(sample.steps.done), np.int32)
    _find_first_visits(sample.steps, np.full(sample.size, -1, np.int32), firsts)
    return firsts


@Kernel
def _find_first_visits(steps: Steps, latest: Ints, firsts: Ints) -> None:
    for episode in range(len(steps.offsets) - 1):
        for t in range(steps.offsets[episode], steps.offsets[episode + 1]):
            if latest[steps.states[t]] < steps.offsets[episode]:
                latest[steps.states[t]] = t
            firsts[t] = latest[steps.states[t]]


def is_first_visit(sample: Sample) -> Mask:
    return np.asarray(first_visits(sample) == np.arange(len(sample.steps.done)))


def first_visit_mean(sample: Sample, returns: Floats, weights: Floats | None = None) -> Fit:
    """Σ returns / Σ weights over the first visits to each state. Both have an entry a step."""
    first = is_first_visit(sample)
    counted = np.ones(first.sum()) if weights is None else weights[first]
    return _ratio(sample.steps.states[first], returns[first], counted, sample.size)


def every_visit_mean(sample: Sample, returns: Floats) -> Fit:
    """The visits of one episode are not independent, so they are added up first."""
    firsts = first_visits(sample)
    totals, counts = np.bincount(firsts, returns).astype(np.float64), np.bincount(firsts)
    first = np.flatnonzero(counts)
    fit = _ratio(sample.steps.states[first], totals[first], counts[first], sample.size)
    return fit._replace(visits=np.bincount(sample.steps.states, minlength=sample.size))


def _ratio(states: Ints, totals: Floats, weights: Floats | Ints, size: int) -> Fit:
    """From independent entries, with the standard error of a ratio of sums."""
    entries, weight = np.bincount(states, None, size), np.bincount(states, weights, size)
    with np.errstate(all="ignore"):  # no data gives NaN, as it should
        values = np.bincount(states, totals, size) / weight
        residuals = (totals - values[states] * weights) / weight[states]
        variances = np.bincount(states, residuals**2, size) * entries / (entries - 1)
    informative = np.bincount(states, weights > 0, size) > 1
    return Fit(values, np.where(informative, np.sqrt(variances), np.nan), entries)


@Kernel
def constant_alpha(states: Ints, returns: Floats, alpha: float, values: Floats) -> None:
    """V(S) ← V(S) + α [G - V(S)]"""
    for t in range(len(states)):
        values[states[t]] += alpha * (returns[t] - values[states[t]])
