"""Episodes, what can be estimated from them, and how they compare with the exact answers."""

from pe_gym.sampling.comparison import Comparison, compare
from pe_gym.sampling.curves import LearningCurves, learning_curves
from pe_gym.sampling.episodes import Episodes
from pe_gym.sampling.estimation import Estimate, estimate
from pe_gym.sampling.rollouts import rollout

__all__ = [
    "Comparison",
    "Episodes",
    "Estimate",
    "LearningCurves",
    "compare",
    "estimate",
    "learning_curves",
    "rollout",
]
