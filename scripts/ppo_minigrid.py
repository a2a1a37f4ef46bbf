"""Trains PPO on a MiniGrid task, and draws docs/images/ppo.png: exact values beside rollouts.

    python scripts/ppo_minigrid.py

It needs stable-baselines3 and minigrid, and takes a few minutes.
"""

from pathlib import Path

import gymnasium as gym
import torch
from minigrid.wrappers import ImgObsWrapper, ReseedWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy

import pe_gym as pe
from pe_gym.rendering.plots.figures import COLOURS
from pe_gym.sb3 import ExactEvalCallback

IMAGE = Path(__file__).parent.parent / "docs" / "images" / "ppo.png"
STEPS, EVERY, EPISODES = 40_960, 1_024, 5


def make_env():
    env = ReseedWrapper(gym.make("MiniGrid-DoorKey-5x5-v0"), seeds=[0])
    return gym.wrappers.FlattenObservation(ImgObsWrapper(env))


class Rollouts(BaseCallback):
    """The usual way to follow training: the mean return of a few episodes."""

    def __init__(self, model):
        super().__init__()
        self.exact_model, self.means = model, {}

    def _on_step(self):
        if self.num_timesteps % EVERY == 0:
            self._play()
        return True

    def _on_training_end(self):
        self._play()

    def _play(self):
        policy = pe.as_policy(self.model, self.exact_model, deterministic=False)
        played = pe.rollout(make_env(), policy, episodes=EPISODES, seed=self.num_timesteps)
        self.means[self.num_timesteps] = played.returns(1).mean()


if __name__ == "__main__":
    torch.set_num_threads(1)
    model = pe.from_env(make_env())
    exact, noisy = ExactEvalCallback(model, every=EVERY, gamma=1), Rollouts(model)
    agent = PPO("MlpPolicy", make_env(), n_steps=EVERY, seed=0)
    agent.learn(STEPS, callback=[exact, noisy])

    ax = pe.plot_learning(exact.tracker, exact.greedy_tracker)
    label = f"sampled policy, mean of {EPISODES} episodes"
    steps, means = zip(*noisy.means.items(), strict=True)
    dots = ax.plot(steps, means, "o:", color=COLOURS[0], alpha=0.5, ms=4, lw=1)
    shown = ax.get_legend()
    labels = [text.get_text().replace("policy", "policy, exact") for text in shown.get_texts()]
    ax.legend(
        [*shown.legend_handles, *dots],
        [*labels, label],
        loc="lower center",
        bbox_to_anchor=(0.65, 0.05),
    )
    ax.figure.savefig(IMAGE, dpi=150)
    print(exact.tracker, exact.greedy_tracker, sep="\n\n")
    print("largest error of the rollouts:", abs(means - exact.tracker.values[1:]).max())
    mean, spread = evaluate_policy(agent, make_env(), 100, deterministic=False, warn=False)
    print(f"evaluate_policy on the last agent, 100 episodes: {mean:.3f} ± {spread / 10:.3f}")
