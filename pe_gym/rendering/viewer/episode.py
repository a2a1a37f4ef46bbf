"""One episode, told step by step."""

from pe_gym.arrays import Floats
from pe_gym.exact.playable import all_seeing
from pe_gym.model import Model
from pe_gym.rendering.digits import brief
from pe_gym.sampling import rollout

_LONGEST = 500


def narrated(model: Model, policy: Floats, gamma: float, seed: int) -> list[tuple[int, str]]:
    """Each state that the episode is in, with a line about how it got there."""
    # A player who sees the state's number records the states themselves.
    episode = rollout(all_seeing(model), policy, episodes=1, seed=seed, horizon=_LONGEST)
    steps = episode.steps
    told, total = [(int(steps.states[0]), "An episode begins.")], 0.0
    moves = zip(
        steps.actions.tolist(), steps.rewards.tolist(), steps.successors.tolist(), strict=True
    )
    for step, (action, reward, state) in enumerate(moves):
        total += gamma**step * reward
        words = f"step {step + 1}: {model.interface.action_name(action)}, reward {brief(reward)}"
        told.append((state, f"{words}, return {brief(total)}"))
    ending = "Ended" if episode.terminated[0] else "Cut off"
    return [*told, (state, f"{ending} at step {step + 1}, with a return of {brief(total)}.")]
