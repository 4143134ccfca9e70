"""Packs a graph's unordered pairs into one axis, so that each is computed once."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np


@dataclasses.dataclass(frozen=True)
class Pairs:
    """The unordered pairs, loops included, of `num_support` nodes followed by `num_queries`.

    Only support nodes send messages, so the mask removes the pairs of two queries. Those are
    packed last, or left out with `skip_masked`.
    """

    num_support: int
    num_queries: int = 0
    skip_masked: bool = False

    @property
    def num_in_use(self) -> int:
        """How many pairs have a support node at one end or both."""
        return self.num_support * (self.num_support + 1) // 2 + self.num_support * self.num_queries

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The two node numbers of each packed pair."""
        # Row by row, the upper triangle lists the pairs in use first.
        first, second = np.triu_indices(self.num_support + self.num_queries)
        kept = slice(self.num_in_use if self.skip_masked else None)
        return first[kept], second[kept]

    def map(self, fn: Callable[[jax.Array, jax.Array], jax.Array], nodes: jax.Array) -> jax.Array:
        """Applies a symmetric `fn` to every pair, and returns the dense matrix of its values.

        Args:
          fn: Maps the pairs' ends, two of [..., pairs, m], to [..., pairs].
          nodes: [..., p, m].

        Returns:
          [..., p, p], symmetric, with 0 at the pairs that were skipped.
        """
        size = self.num_support + self.num_queries
        if nodes.shape[-2] != size:
            raise ValueError(f"{self} needs {size} nodes, but they have shape {nodes.shape}")
        first, second = self.ends()
        values = fn(_rows(nodes, first), _rows(nodes, second))
        place = np.full((size, size), len(first), np.int32)
        place[first, second] = place[second, first] = np.arange(len(first))
        padded = jnp.concatenate([values, jnp.zeros_like(values[..., :1])], axis=-1)
        return padded.at[..., place].get(mode="promise_in_bounds")


def _rows(nodes: jax.Array, index: np.ndarray) -> jax.Array:
    return jnp.asarray(nodes).at[..., index, :].get(mode="promise_in_bounds")
