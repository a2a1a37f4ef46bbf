"""Every form of policy, read into one type."""

from pe_gym.policy.forms import action_probabilities, as_policy, read_policy
from pe_gym.policy.policy import Policy
from pe_gym.policy.timed import TimedPolicy

__all__ = ["Policy", "TimedPolicy", "action_probabilities", "as_policy", "read_policy"]
