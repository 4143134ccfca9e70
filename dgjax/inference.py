"""Runs a function over any number of rows, on all devices, in batches of one fixed shape."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from dgjax.scaling import Scaling

_MOST_ROWS = 256
_MOST_VALUES = 2**19


class RowMapper:
    """Scales inputs and maps functions over them, compiling each function once."""

    def __init__(self, scaling: Scaling) -> None:
        self.scaling = scaling
        self._compiled: dict[Callable, Callable] = {}

    def map(
        self, fn: Callable, params: Any, inputs: np.ndarray, index: np.ndarray | None = None
    ) -> Any:
        """`fn(params, scaled inputs)` for the rows `index` (default: all), as NumPy arrays."""
        index = np.arange(len(inputs)) if index is None else index
        devices = len(jax.local_devices())
        rows = int(np.clip(_MOST_VALUES // math.prod(inputs.shape[1:]), 8, _MOST_ROWS))
        if fn not in self._compiled:
            self._compiled[fn] = jax.pmap(
                lambda params, scaling, x: fn(params, scaling.apply(x)), in_axes=(None, None, 0)
            )
        params, results = jax.device_put(params), []
        for start in range(0, len(index), devices * rows):
            # The last batch is filled up with repeats, which are cut off below.
            batch = np.resize(index[start : start + devices * rows], (devices, rows))
            results.append(self._compiled[fn](params, self.scaling, inputs[batch]))

        def join(*parts: np.ndarray) -> np.ndarray:
            joined = np.concatenate(parts)
            return joined.reshape(-1, *joined.shape[2:])[: len(index)]

        return jax.tree.map(join, *jax.device_get(results))
