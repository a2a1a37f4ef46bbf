"""Blackjack's exact model. The deck is endless, so a hand matters only through its total."""

from collections import Counter, defaultdict
from functools import cache
from itertools import product
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from pe_gym.adapters import toy_text
from pe_gym.adapters.old_gym import converted_space
from pe_gym.model import Model

_DECK = [*range(1, 10), 10, 10, 10, 10]
_CHANCES = {card: count / len(_DECK) for card, count in Counter(_DECK).items()}
_STICK, _HIT = 0, 1
_DEALER_STANDS = 17


class _Hand(NamedTuple):
    total: int = 0
    usable_ace: bool = False
    natural: bool = False

    def plus(self, card: int) -> "_Hand":
        aces = self.usable_ace + (card == 1)
        low = self.total - 10 * self.usable_ace + card
        usable = aces > 0 and low + 10 <= 21
        return _Hand(low + 10 * usable, usable)


def is_standard(env: Any) -> bool:
    """Whether the env plays by Gymnasium's own code and deck."""
    if toy_text.plays_as(env) != toy_text.BLACKJACK or not hasattr(env, "sab"):
        return False
    scope = env.step.__globals__
    rules = ("cmp", "draw_card", "draw_hand", "sum_hand", "is_bust", "score", "is_natural")
    functions = [*map(scope.get, (*rules, "usable_ace")), getattr(env._get_obs, "__func__", None)]
    return sorted(scope["deck"]) == _DECK and all(
        type(function) is FunctionType and function.__globals__ is scope for function in functions
    )


def blackjack_model(env: Any) -> Model:
    """A state is a hand and the dealer's card. The hidden card is averaged out."""
    starts: dict[_Hand, float] = defaultdict(float)
    for first, second in product(_CHANCES, repeat=2):
        hand = _dealt(first, second)
        # Under rules that treat a natural like any 21, it is no state of its own.
        hand = hand._replace(natural=hand.natural and bool(env.sab or env.natural))
        starts[hand] += _CHANCES[first] * _CHANCES[second]
    hands = {*starts, *(_Hand(total) for total in range(4, 32))}
    states = sorted(
        product(hands | {_Hand(21, True)}, _CHANCES),
        key=lambda state: (state[0].natural, state[0].total, state[1], state[0].usable_ace),
    )
    number = {state: index for index, state in enumerate(states)}

    def outcomes(hand: _Hand, shown: int) -> list[list[tuple[float, int, float, bool]]]:
        here = number[hand, shown]
        if hand.total > 21:
            return [[(1.0, here, 0.0, True)]] * 2
        rewards: dict[float, float] = defaultdict(float)
        for dealer, chance in _dealer_hands(shown).items():
            rewards[_reward(hand, dealer, env)] += chance
        drawn = [(chance, hand.plus(card)) for card, chance in _CHANCES.items()]
        return [
            [(chance, here, reward, True) for reward, chance in rewards.items()],
            [(p, number[to, shown], -float(to.total > 21) + 0.0, to.total > 21) for p, to in drawn],
        ]

    start = [starts.get(hand, 0.0) * _CHANCES[shown] for hand, shown in states]
    return Model([outcomes(*state) for state in states], start=start).replace(
        observations=[(hand.total, shown, int(hand.usable_ace)) for hand, shown in states],
        observation_space=converted_space(env.observation_space),
    )


class Dealer:
    """Plays the model in the env's place, so that wrappers around Blackjack can be discovered."""

    def __init__(self, env: Any) -> None:
        self._env, self._model, self.hand = env, blackjack_model(env), 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.hand = self._env.np_random.choice(self._model.n_states, p=self._model.start)
        return self._model.observations[self.hand], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcomes = self._model.outcomes_of(self.hand, (_STICK, _HIT).index(action))
        drawn = self._env.np_random.choice(len(outcomes), p=np.array(outcomes)[:, 0])
        _, self.hand, reward, done = outcomes[drawn]
        return self._model.observations[self.hand], reward, done, False, {}


def _dealt(first: int, second: int) -> _Hand:
    hand = _Hand().plus(first).plus(second)
    return hand._replace(natural=hand.total == 21)


@cache
def _played_out(hand: _Hand) -> dict[_Hand, float]:
    if hand.total >= _DEALER_STANDS:
        return {hand: 1.0}
    return _averaged({card: hand.plus(card) for card in _CHANCES})


@cache
def _dealer_hands(shown: int) -> dict[_Hand, float]:
    """The chance of each hand on which the dealer stops."""
    return _averaged({hidden: _dealt(shown, hidden) for hidden in _CHANCES})


def _averaged(hand_after: dict[int, _Hand]) -> dict[_Hand, float]:
    finals: dict[_Hand, float] = defaultdict(float)
    for card, hand in hand_after.items():
        for final, chance in _played_out(hand).items():
            finals[final] += _CHANCES[card] * chance
    return finals


def _reward(player: _Hand, dealer: _Hand, rules: Any) -> float:
    if rules.sab and player.natural and not dealer.natural:
        return 1.0
    if dealer.total > 21 or player.total > dealer.total:
        return 1.5 if player.natural and rules.natural and not rules.sab else 1.0
    return 0.0 if player.total == dealer.total else -1.0
