"""Until sampling has moved to ``Process.flows``."""

from pe_gym.exact.process import Flows, Process


def flows_of(process: Process) -> Flows:
    return process.flows()
