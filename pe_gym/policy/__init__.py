"""Every form of policy, read into one type."""

from pe_gym.policy.forms import TimedPolicy, action_probabilities
from pe_gym.policy.greedy_policy import greedy

__all__ = ["TimedPolicy", "action_probabilities", "greedy"]
