"""Losses and targets that methods share. Losses come back per example."""

import jax
import jax.numpy as jnp

from dgjax import parallel
from dgjax.graph import unit_length


def class_posterior(log_probs: jax.Array, likelihood: jax.Array) -> jax.Array:
    """Bayes' rule, q ∝ p * T[:, given], from two of [b, c] to [b, c], with no gradient.

    Cross-entropy to q has the gradient of the forward loss, -log (p T)[given].
    """
    return jax.lax.stop_gradient(jax.nn.softmax(log_probs + jnp.log(likelihood + 1e-30)))


def contrastive(first: jax.Array, second: jax.Array, temperature: float = 0.2) -> jax.Array:
    """InfoNCE under `pmap`: each view must pick its twin out of the global batch's other views.

    Args:
      first, second: Two views' embeddings of this device's rows, [b, m].

    Returns:
      [b], the mean of the two directions.
    """
    first, second = unit_length(first), unit_length(second)
    twins = parallel.row_numbers(len(first))

    def one_way(views: jax.Array, others: jax.Array) -> jax.Array:
        log_probs = jax.nn.log_softmax(views @ parallel.gather(others).T / temperature)
        return -(log_probs * jax.nn.one_hot(twins, log_probs.shape[1])).sum(-1)

    return (one_way(first, second) + one_way(second, first)) / 2
