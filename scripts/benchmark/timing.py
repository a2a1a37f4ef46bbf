"""Timing, and running a peer that may never finish."""

import multiprocessing
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter

import numpy as np


def best_time(call: Callable[[], object], seconds: float = 0.5) -> float:
    """The least of at least two runs, or of one if that takes long."""
    times = []
    while not times or sum(times) < seconds or (len(times) < 2 and times[0] < 4 * seconds):
        began = perf_counter()
        call()
        times.append(perf_counter() - began)
    return min(times)


def within(allowed: float, truth: np.ndarray) -> Callable[[np.ndarray], bool]:
    return partial(_is_within, allowed, truth)


def _is_within(allowed: float, truth: np.ndarray, values: np.ndarray) -> bool:
    return bool(np.abs(values - truth).max() <= allowed)


def last_report(seconds: float, trial: Callable[..., Iterator[float]], *arguments) -> float:
    """Runs ``trial`` in its own process, and gives the last time that it yields.

    Its first yield ends its set-up. After that, a silence of ``seconds`` stops it.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.Process(target=_report, args=(sender, trial, arguments))
    worker.start()
    sender.close()
    try:
        report = receiver.recv()
        while receiver.poll(seconds):
            report = receiver.recv()
    except EOFError:
        worker.join()
        if worker.exitcode > 0:
            raise RuntimeError(f"{trial.__name__} failed") from None
    worker.kill()
    worker.join()
    return report


def _report(sender, trial, arguments) -> None:
    for report in trial(*arguments):
        sender.send(report)


def shown(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}" if seconds / size < 999.5 else f"{seconds:.2f} s"
    return f"{seconds * 1e6:.3g} µs"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
