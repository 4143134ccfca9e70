"""Times rivals side by side."""

import statistics
import time
from collections.abc import Callable, Mapping


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(rivals: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds per call. The rivals take turns, so that drift falls on all alike.

    Each call must wait for its own result.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, work in rivals.items():
            # Untimed: it warms the caches, and outlasts the last rival's spinning threads.
            work()
            times[name].append(seconds(work))
    return {name: statistics.median(each) for name, each in times.items()}
