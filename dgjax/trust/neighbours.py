"""The nearest-neighbour graph, in time and memory linear in the number of examples."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

_POOL_SIZE = 1024  # candidates per query; smaller data sets are searched exactly
_CELL_SIZE = 64
_MAX_CELL_SIZE = 512
_MAX_CENTRES = 2048
_BLOCK = 1024


def neighbour_graph(points: np.ndarray, k: int, rng: np.random.Generator) -> sparse.csr_array:
    """Links each of `points` `[n, d]` to its `k` < n nearest others, never to itself.

    Returns:
        Sparse weights `[n, n]`. Each row sums to 1, and the neighbour of rank r weighs 1 / (r + 5).
    """
    n = len(points)
    half_norms = 0.5 * np.einsum("nd,nd->n", points, points)
    nearest = np.empty((n, k), np.int32)
    for queries, pool in _search_pools(points, rng):
        distance = points[queries] @ points[pool].T
        np.subtract(half_norms[pool], distance, out=distance)
        np.fill_diagonal(distance, np.inf)
        best = np.argpartition(distance, k - 1, axis=1)[:, :k]
        order = np.take_along_axis(distance, best, axis=1).argsort(axis=1)
        nearest[queries] = pool[np.take_along_axis(best, order, axis=1)]
    weights = 1 / (np.arange(k, dtype=np.float32) + 5)
    row_starts = np.arange(n + 1, dtype=np.int32 if n * k < 2**31 else np.int64) * k
    return sparse.csr_array(
        (np.tile(weights / weights.sum(), n), nearest.ravel(), row_starts), shape=(n, n)
    )


def _search_pools(
    points: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields a cell's rows, and a pool of those rows followed by the nearest cells' rows."""
    if len(points) <= _POOL_SIZE:
        yield np.arange(len(points)), np.arange(len(points))
        return
    cells = _partition(points, rng)
    sizes = np.array([len(cell) for cell in cells])
    centres = np.stack([points[cell].mean(axis=0) for cell in cells])
    half_norms = 0.5 * (centres**2).sum(axis=1)
    for index, cell in enumerate(cells):
        distance = half_norms - centres @ centres[index]
        distance[index] = -np.inf
        order = distance.argsort()
        needed = np.searchsorted(sizes[order].cumsum(), _POOL_SIZE) + 1
        yield cell, np.concatenate([cells[other] for other in order[:needed]])


def _partition(points: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Splits the rows into compact cells of bounded size, by two steps of k-means."""
    num_centres = min(len(points) // _CELL_SIZE, _MAX_CENTRES)
    sample = points[rng.permutation(len(points))[: 16 * num_centres]]
    centres = sample[:num_centres]
    for _ in range(2):
        centres = np.stack([sample[rows].mean(axis=0) for rows in _assign(sample, centres)])
    return [
        part
        for cell in _assign(points, centres)
        for part in np.array_split(rng.permutation(cell), -(-len(cell) // _MAX_CELL_SIZE))
    ]


def _assign(points: np.ndarray, centres: np.ndarray) -> list[np.ndarray]:
    """Returns the rows that are nearest to each centre, leaving out centres that have none."""
    half_norms = 0.5 * (centres**2).sum(axis=1)
    blocks = (points[start : start + _BLOCK] for start in range(0, len(points), _BLOCK))
    cell = np.concatenate([(block @ centres.T - half_norms).argmax(axis=1) for block in blocks])
    order = cell.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(cell[order])) + 1)
