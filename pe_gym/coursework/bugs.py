"""The bugs that the checker can name: what each is, and how to mend it."""

from typing import NamedTuple


class Bug(NamedTuple):
    title: str
    advice: str


BUGS = {
    "done_ignored": Bug(
        "done is ignored",
        "Nothing counts after a transition that is done: use r + gamma * V[s2] * (not done).",
    ),
    "done_as_terminal": Bug(
        "a state is taken to be terminal because a done transition enters it",
        "done belongs to the transition. Drop V[s2] from that outcome; the state keeps its value.",
    ),
    "final_reward_dropped": Bug(
        "the reward of a done transition is dropped",
        "The last reward counts; only what follows does not: r + gamma * V[s2] * (not done).",
    ),
    "rewards_unweighted": Bug(
        "rewards are not weighted by p",
        "Weight the whole outcome: use p * (r + gamma * V[s2]), not r + p * gamma * V[s2].",
    ),
    "probabilities_ignored": Bug(
        "outcomes are not weighted by p",
        "Multiply each outcome by its probability: p * (r + gamma * V[s2]).",
    ),
    "reward_discounted": Bug(
        "the reward is discounted",
        "gamma applies to the next value only: use r + gamma * V[s2], not gamma * (r + V[s2]).",
    ),
    "gamma_ignored": Bug(
        "the gamma that was passed in is not used",
        "Multiply the next value by gamma, and pass gamma on to every helper.",
    ),
    "successor_overwritten": Bug(
        "a repeated successor is overwritten",
        "The same next state can be listed several times. Add its entries up with +=, not =.",
    ),
    "one_outcome": Bug(
        "only one outcome of each action counts",
        "Loop over all of P[s][a], and add the outcomes up with +=.",
    ),
    "max_for_expectation": Bug(
        "max is taken in place of the expectation",
        "Average outcomes by p and, when evaluating, actions by the policy. "
        "Only a choice of action takes a max.",
    ),
    "policy_ignored": Bug(
        "actions are not weighted by the policy",
        "Add up every action's value, each times the chance that the policy takes it.",
    ),
    "best_not_taken": Bug(
        "the best action is not the one taken",
        "Take the max of the action values, and the argmax for the policy.",
    ),
    "max_from_zero": Bug(
        "the search for the best action starts from 0",
        "Every action's value may be negative. Start from -inf.",
    ),
    "delta_without_abs": Bug(
        "delta is measured without abs",
        "Values can rise or fall. Take abs of each state's change first, and then the max.",
    ),
    "delta_last_state": Bug(
        "delta comes from the last state only",
        "Keep the largest change of the sweep: delta = max(delta, abs(new - old)).",
    ),
    "arrays_aliased": Bug(
        "the old and new values are the same array, so it stops after one sweep or two",
        "old = V makes no copy, and then delta is 0. Use V.copy(), and see that return is "
        "outside the loop.",
    ),
    "sweeps_capped": Bug(
        "it stops after a fixed number of sweeps",
        "Sweep until delta is below theta. The nearer gamma is to 1, the more sweeps that takes.",
    ),
    "integer_array": Bug(
        "the values are kept in an integer array",
        "Storing a value drops its fraction. Start from np.zeros(n), not from np.array([0] * n) "
        "or np.zeros_like(policy).",
    ),
    # Failures that match no usual bug.
    "wrong_values": Bug(
        "the values are wrong", "Work through one backup of this example by hand, and compare."
    ),
    "wrong_policy": Bug(
        "the policy takes an action that is not among the best",
        "Work out each action's value in this example by hand, and compare.",
    ),
    "unreadable_result": Bug(
        "the result is not in a form that can be checked",
        "Return values as one number per state, and a policy as an action or a row of "
        "probabilities per state. Return both as a tuple, in either order.",
    ),
    "raised": Bug("it raised an exception", "Call it on this example to see the traceback."),
    "timed_out": Bug(
        "it did not return",
        "See that delta is reset to 0 before each sweep, and that a backup replaces V[s] and "
        "does not add to it.",
    ),
    "crashed": Bug("it ended the Python process", "Return the result; do not exit."),
    "not_loaded": Bug(
        "it could not be loaded",
        "Check its name. Put any script under if __name__ == '__main__':, and let the function "
        "use only its arguments, other functions and imports.",
    ),
    "unknown_signature": Bug(
        "its parameters are not recognised",
        "Name them as in (P, policy, gamma, theta), (P, nS, nA, policy, gamma, tol) or "
        "(env, policy, gamma, theta). Improvement takes V in place of the policy.",
    ),
}
