"""Keeps several processes in step. With one process, nothing here communicates.

Every process must make the same calls in the same order.
"""

import functools
import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from dgjax.errors import InputError


def connect(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Joins the other processes. Given no arguments, JAX asks Slurm, Open MPI or the TPU pod."""
    given = [each is not None for each in (coordinator, processes, process_id)]
    advice = "give --coordinator, --processes and --process-id"
    if any(given) and not all(given):
        raise InputError(f"To name the processes, {advice} together.")
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate" if all(given) else None,
        )
    except ValueError as error:
        raise InputError(f"Cannot join the other processes ({error}); {advice}.") from error


def is_first() -> bool:
    return jax.process_index() == 0


def device_count() -> int:
    """The devices of all processes."""
    return jax.process_count() * len(jax.local_devices())


def share(size: int) -> slice:
    """This process's part of an axis over all devices."""
    count = size // jax.process_count()
    return slice(jax.process_index() * count, (jax.process_index() + 1) * count)


def anyone(flag: bool) -> bool:
    """Whether the flag is set in any process."""
    if jax.process_count() == 1:
        return flag
    return bool(multihost_utils.process_allgather(np.int32(flag)).any())


def from_first[T](tree: T) -> T:
    """The first process's arrays. The others pass arrays of the same shapes and dtypes."""
    if jax.process_count() == 1:
        return tree
    shared = multihost_utils.broadcast_one_to_all(tree)
    return jax.tree.map(lambda own, first: np.asarray(first, np.asarray(own).dtype), tree, shared)


def on_first[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Runs a function in the first process alone. All get its result, which JSON must hold.

    They all get its complaint about the input or the disk too, so that none is left waiting.
    """

    @functools.wraps(function)
    def shared(*arguments: P.args, **options: P.kwargs) -> T:
        if jax.process_count() == 1:
            return function(*arguments, **options)
        try:
            outcome: Any = {"result": function(*arguments, **options) if is_first() else None}
        except (InputError, OSError) as error:
            outcome = {"error": str(error)}
        text = json.dumps(outcome).encode()
        # A power of two, since every new length is compiled.
        size = int(from_first(np.int32(1 << len(text).bit_length())))
        outcome = json.loads(from_first(np.frombuffer(text.ljust(size), np.uint8)).tobytes())
        if "error" in outcome:
            raise InputError(outcome["error"])
        return outcome["result"]

    return shared
