"""Brings features and pixels to a common scale."""

from typing import Any, NamedTuple

import numpy as np

_QUARTILE_ROWS = 512
_MAX_DEVIATIONS = 6.0
_BLOCK_ENTRIES = 2**17
_SAMPLE_VALUES = 2**24


class Scaling(NamedTuple):
    """The centre and spread of each column or colour channel, and the most spreads kept."""

    centre: np.ndarray
    spread: np.ndarray
    limit: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray) -> Scaling:
        """Measures a table [n, d] or images [n, h, w, channels]."""
        centre, spread = _of_table(inputs) if inputs.ndim == 2 else _of_images(inputs)
        limit = np.array(_MAX_DEVIATIONS if inputs.ndim == 2 else np.inf)
        return cls(centre, np.where(spread > 0, spread, 1), limit)

    def apply(self, inputs: Any) -> Any:
        """Scales a NumPy or JAX array."""
        return ((inputs - self.centre) / self.spread).clip(-self.limit, self.limit)


def standardise(table: np.ndarray) -> np.ndarray:
    """A float32 copy of the table, under its own scaling."""
    scaling, standard = Scaling.of(table), np.empty(table.shape, np.float32)
    for rows in _blocks(table):
        standard[rows] = scaling.apply(table[rows])
    return standard


def _of_table(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Quartiles bound the spread, so that a few huge values cannot drown the rest."""
    sample = np.sort(table[:: 1 + len(table) // _QUARTILE_ROWS].astype(np.float64), axis=0)
    low, median, high = sample[np.arange(1, 4) * len(sample) // 4]
    squares = sum(((table[rows] - median) ** 2).sum(axis=0) for rows in _blocks(table))
    spread = np.sqrt(squares / len(table))
    return median, np.where(high > low, np.minimum(spread, 3 * (high - low)), spread)


def _of_images(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sample = images[:: max(1, images.size // _SAMPLE_VALUES)]
    pixels = sample.reshape(-1, images.shape[-1])
    return pixels.mean(0, dtype=np.float64), pixels.std(0, dtype=np.float64)


def _blocks(table: np.ndarray) -> list[slice]:
    """Blocks keep the float64 that large offsets need without a float64 copy of the table."""
    size = max(_BLOCK_ENTRIES // table.shape[1], 1)
    return [slice(start, start + size) for start in range(0, len(table), size)]
