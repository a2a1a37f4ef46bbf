"""Every form of policy, read into one type."""

from pe_gym.policy.forms import as_policy, read_policy
from pe_gym.policy.policy import Policy
from pe_gym.policy.timed import TimedPolicy

__all__ = ["Policy", "TimedPolicy", "as_policy", "read_policy"]
