"""The timer. Candidates take turns, so that a change in the machine's speed affects them alike."""

from __future__ import annotations

import math
import resource
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

#: A faster candidate runs several times in each turn, until the turn takes this many seconds.
SHORTEST_TURN = 0.03
FEWEST_ROUNDS = 3
#: After the fewest rounds, a candidate that takes this many times as long as the first one leaves.
FAR_BEHIND = 2.5


@dataclass(frozen=True)
class Budget:
    """One comparison ends after this many rounds or seconds, whichever comes first."""

    rounds: int = 20
    seconds: float = 10


@dataclass(frozen=True)
class Ratio:
    """The median and the quartiles of the ratios within each round."""

    median: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.median:.2f}x ({self.low:.2f}-{self.high:.2f})"


@dataclass
class Times:
    """The seconds of one run, in each round."""

    seconds: list[float] = field(default_factory=list)

    @property
    def ms(self) -> float:
        return 1000 * float(np.median(self.seconds))

    def __str__(self) -> str:
        return f"{self.ms:.3g} ms" if self.ms < 999.5 else f"{self.ms / 1000:.3g} s"

    def __truediv__(self, other: Times) -> Ratio:
        ratios = [a / b for a, b in zip(self.seconds, other.seconds, strict=False)]
        return Ratio(*np.percentile(ratios, [50, 25, 75]).tolist())


def cpu_time() -> float:
    """Of this process, and of the commands that it has run."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def take_turns(
    runs: Mapping[str, Callable[[], object]], budget: Budget, threads: int = 1, warm_up: bool = True
) -> dict[str, Times]:
    """Measures CPU time on one thread, and wall-clock time on more."""
    clock = cpu_time if threads == 1 else time.perf_counter

    def timed(name: str, repeats: int) -> float:
        if repeats > 1:  # Or it would pay for what the last candidate left in the cache.
            runs[name]()
        start = clock()
        for _ in range(repeats):
            runs[name]()
        return (clock() - start) / repeats

    repeats = {
        name: math.ceil(SHORTEST_TURN / max(timed(name, 1), 1e-5)) if warm_up else 1
        for name in runs
    }
    times, order = {name: Times() for name in runs}, list(runs)
    first, rng = times[order[0]], np.random.default_rng(0)
    deadline = time.monotonic() + budget.seconds
    for done in range(1, budget.rounds + 1):
        for name in rng.permutation(order).tolist():
            times[name].seconds.append(timed(name, repeats[name]))
        if done >= FEWEST_ROUNDS:
            order = [name for name in order if (times[name] / first).median < FAR_BEHIND]
            if time.monotonic() > deadline:
                break
    return times
