"""Right solutions in the styles of the usual courses. The tests edit bugs into their source."""

import copy
from collections import defaultdict

import numpy as np

# Policy evaluation


def evaluate_in_place(P, policy, gamma, theta):
    V = np.zeros(len(P))
    while True:
        delta = 0
        for s in range(len(P)):
            v = 0
            for a, chance in enumerate(policy[s]):
                for p, s2, r, done in P[s][a]:
                    v += chance * p * (r + gamma * V[s2] * (not done))
            old, V[s] = V[s], v
            delta = max(delta, abs(V[s] - old))
        if delta < theta:
            return V


def evaluate_two_arrays(P, nS, nA, policy, gamma=0.9, tol=1e-3):
    V = np.zeros(nS)
    while True:
        old = V.copy()
        for s in range(nS):
            outcomes = P[s][policy[s]]
            V[s] = sum(p * (r + gamma * old[s2] * (not done)) for p, s2, r, done in outcomes)
        if np.max(np.abs(V - old)) < tol:
            return V


def evaluate_callable(pi, P, gamma=1.0, theta=1e-10):
    before = np.zeros(len(P))
    while True:
        V = np.zeros(len(P))
        for s in range(len(P)):
            for p, s2, r, done in P[s][pi(s)]:
                V[s] += p * (r + gamma * before[s2] * (not done))
        if np.max(np.abs(before - V)) < theta:
            break
        before = V.copy()
    return V


def evaluate_env(env, policy, discount_factor=1.0, theta=1e-5):
    V, new = np.zeros(env.nS), np.zeros(env.nS)
    while True:
        for s in range(env.nS):
            q = [
                sum(p * (r + discount_factor * V[s2] * (not done)) for p, s2, r, done in row)
                for row in env.P[s].values()
            ]
            new[s] = np.dot(policy[s], q)
        if np.abs(new - V).max() < theta:
            return V
        V = new.copy()


def evaluate_directly(env, policy, gamma):
    nS, nA = env.observation_space.n, env.action_space.n
    T, R = np.zeros((nS, nA, nS)), np.zeros((nS, nA))
    for s, a in np.ndindex(nS, nA):
        for p, s2, r, done in env.unwrapped.P[s][a]:
            T[s, a, s2] += p * (not done)
            R[s, a] += p * r
    chain = np.einsum("sa,sat->st", policy, T)
    return np.linalg.solve(np.eye(nS) - gamma * chain, (policy * R).sum(axis=1))


def evaluate_chain(P, policy, gamma):
    T, R = np.zeros((len(P), len(P))), np.zeros((len(P), 1))
    for s in P:
        for a in P[s]:
            for p, s2, r, done in P[s][a]:
                R[s] += policy[s, a] * p * r
                if not done:
                    T[s, s2] += policy[s, a] * p
    return np.linalg.inv(np.eye(len(P)) - gamma * T) @ R


def evaluate_with_dicts(P, policy, gamma, theta, max_iterations=50):
    V = defaultdict(float)
    for sweep in range(max_iterations):
        old = copy.copy(V)
        for s in np.random.default_rng(sweep).permutation(len(P)):
            V[s] = sum(
                chance * p * (r if done else r + gamma * V[s2])
                for a, chance in policy[s].items()
                for p, s2, r, done in P[s][a]
            )
        if all(abs(V[s] - old[s]) < theta for s in P):
            break
    return V, sweep


# Policy improvement, policy iteration and value iteration


def lookahead(P, V, s, gamma):
    q = np.zeros(len(P[s]))
    for a in P[s]:
        for p, s2, r, done in P[s][a]:
            q[a] += p * (r + gamma * V[s2] * (not done))
    return q


def improve_actions(P, nS, nA, value_from_policy, policy, gamma=0.9):
    new = policy.copy()
    for s in range(nS):
        new[s] = np.argmax(lookahead(P, value_from_policy, s, gamma))
    return new


def improve_callable(V, P, gamma=1.0):
    best = [np.argmax(lookahead(P, V, s, gamma)) for s in P]
    return lambda s: best[s]


def improve_splitting_ties(env, V, gamma=1):
    q = np.array([lookahead(env.P, V, s, gamma) for s in range(env.nS)])
    best = q == q.max(axis=1, keepdims=True)
    return best / best.sum(axis=1, keepdims=True)


def improve_by_search(P, V, gamma):
    policy = {}
    for s in P:
        policy[s], best = 0, -np.inf
        for a, worth in enumerate(lookahead(P, V, s, gamma)):
            if worth >= best:
                policy[s], best = a, worth
    return policy, False


def policy_iteration(P, nS, nA, gamma=0.9, tol=1e-3):
    policy = np.zeros(nS, dtype=int)
    while True:
        V = evaluate_two_arrays(P, nS, nA, policy, gamma, tol)
        new = improve_actions(P, nS, nA, V, policy, gamma)
        if np.array_equal(new, policy):
            return V, new
        policy = new


def policy_improvement(env, evaluate=evaluate_in_place, discount_factor=1.0):
    policy = np.ones((env.nS, env.nA)) / env.nA
    while True:
        V = evaluate(env.P, policy, discount_factor, 1e-5)
        best = [np.argmax(lookahead(env.P, V, s, discount_factor)) for s in range(env.nS)]
        if (policy == np.eye(env.nA)[best]).all():
            return policy, V
        policy = np.eye(env.nA)[best]


def value_iteration(P, gamma, theta):
    V = np.zeros(len(P))
    while True:
        delta = 0
        for s in P:
            old, V[s] = V[s], max(lookahead(P, V, s, gamma))
            delta = max(delta, abs(V[s] - old))
        if delta < theta:
            break
    policy = np.zeros(len(P))
    for s in P:
        policy[s] = np.argmax(lookahead(P, V, s, gamma))
    return policy, V
