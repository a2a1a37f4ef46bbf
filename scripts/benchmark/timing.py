"""Timing, and running a peer that may never finish."""

import math
import multiprocessing
import time
from collections.abc import Callable, Iterator

RUNS = 5
SETTING_UP = None
"""What a trial yields before work that is not held to the time limit."""

_LONGEST_SET_UP = 60

clock = time.perf_counter


def timed(call: Callable[[], object]) -> tuple[float, object]:
    began = clock()
    answer = call()
    return clock() - began, answer


def best_time(call: Callable[[], object], seconds: float = 0.5) -> float:
    """The least of at least two runs, or of one if that takes long."""
    times = []
    while not times or sum(times) < seconds or (len(times) < 2 and times[0] < 4 * seconds):
        times.append(timed(call)[0])
    return min(times)


def warmed(call: Callable[[], object], first: float) -> float:
    """The time of one run, after the untimed ones that it takes for our loops to be compiled."""
    spent = first
    while spent < 0.3 and first > 0:
        spent += (first := timed(call)[0])
    return first


def runs_for(seconds: float) -> int:
    """How often to run each side of a race in which our call takes so long."""
    return 2 if seconds > 0.3 else 3 if seconds > 0.02 else RUNS if seconds > 0.002 else 10 * RUNS


def last_report(seconds: float, trial: Callable[..., Iterator[float | None]], *arguments) -> float:
    """Runs ``trial`` in a process of its own, and gives the last time that it yields, or ``inf``.

    After it yields a time, a silence of ``seconds`` stops it.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=_report, args=(sender, trial, arguments))
    worker.start()
    sender.close()
    best, report = math.inf, SETTING_UP
    try:
        while receiver.poll(_LONGEST_SET_UP if report is SETTING_UP else seconds):
            report = receiver.recv()
            best = best if report is SETTING_UP else report
    except EOFError:
        worker.join()
        if worker.exitcode > 0:
            raise RuntimeError(f"{trial.__name__} failed") from None
    finally:
        worker.kill()
        worker.join()
    return best


def _report(sender, trial, arguments) -> None:
    for report in trial(*arguments):
        sender.send(report)


def shown(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}" if seconds / size < 999.5 else f"{seconds:.2f} s"
    return f"{seconds * 1e6:.3g} µs"


def in_backups(seconds: float, backup: float) -> str:
    count = seconds / backup
    return f"{shown(seconds)} ({count:,.{1 if count < 10 else 0}f})"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
