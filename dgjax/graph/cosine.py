"""A dual graph that starts as a cosine classifier, and learns corrections to it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from dgjax.graph import equations
from dgjax.graph.equations import Array
from dgjax.graph.heads import GraphHead
from dgjax.graph.iteration import Steps

_FIRST_SCALE, _LARGEST_SCALE = 8.0, 32.0
_LARGEST_LOG_GATE = 3.0


def unit_length(x: Array) -> Array:
    """Scales the last axis to length 1, in float32. The zero vector stays, with finite gradient."""
    x = x.astype(jnp.float32)
    return x * jax.lax.rsqrt(jnp.square(x).sum(-1, keepdims=True) + 1e-12)


class _Correction(nn.Module):
    """A two-layer network whose output starts at zero."""

    hidden: int
    features: int
    dtype: Dtype

    @nn.compact
    def __call__(self, x: Array) -> Array:
        flat = nn.relu(nn.Dense(self.hidden, dtype=self.dtype)(x.reshape(-1, x.shape[-1])))
        flat = nn.Dense(self.features, dtype=self.dtype, kernel_init=nn.initializers.zeros)(flat)
        return flat.reshape(*x.shape[:-1], self.features).astype(jnp.float32)


class CosineGraph(GraphHead):
    """The head of the method `dualgraph`. Its weights fit a support of any size and order.

    Edges start from exp(scale * (cosine - 1)) of the embeddings. Both graphs then run on nodes of
    a small `width`, with edge factors that start at 1 and residual node updates. A node's vote is
    normalised, so the logits are log-probabilities. There is no batch norm and no dropout.

    Attributes:
      iterations: K.
      width: Of the instance and distribution nodes.
      dtype: Of the networks' arithmetic.
    """

    iterations: int = 2
    width: int = 16
    dtype: Dtype = jnp.float32

    def setup(self) -> None:
        def corrections(count: int, features: int) -> list[_Correction]:
            return [_Correction(2 * self.width, features, self.dtype) for _ in range(count)]

        self.log_scale = self.param("log_scale", nn.initializers.zeros, ())
        self.instance_projection = nn.Dense(
            self.width, use_bias=False, kernel_init=nn.initializers.normal(0.5)
        )
        self.distribution_projection = nn.Dense(
            self.width, use_bias=False, kernel_init=nn.initializers.normal(0.5)
        )
        self.instance_edges = corrections(self.iterations + 1, 1)
        self.distribution_edges = corrections(self.iterations + 1, 1)
        self.distribution_nodes = corrections(self.iterations, self.width)
        self.instance_nodes = corrections(self.iterations, self.width)

    def steps(
        self, support_labels: Array, train: bool = False, num_in_use: int | None = None
    ) -> Steps:
        def begin(nodes: Array, senders: Array) -> tuple[Array, Array]:
            nodes, senders = unit_length(nodes), unit_length(senders)
            scale = jnp.minimum(_FIRST_SCALE * jnp.exp(self.log_scale), _LARGEST_SCALE)
            return self.instance_projection(nodes), jnp.exp(scale * (nodes @ senders.mT - 1))

        def describe(edges: Array) -> Array:
            shares = equations.normalise_rows(equations.class_means(edges, support_labels))
            return self.distribution_projection(shares)

        def gate(network: _Correction) -> equations.EdgeFn:
            bound = _LARGEST_LOG_GATE
            return lambda distances: jnp.exp(bound * jnp.tanh(network(distances)[..., 0] / bound))

        def kernel(network: _Correction) -> equations.EdgeFn:
            return lambda distances: gate(network)(distances) / (1 + distances.sum(-1))

        def residual(network: _Correction, kept: slice) -> equations.NodeFn:
            return lambda joined: joined[..., kept] + network(joined)

        return Steps(
            [gate(network) for network in self.instance_edges],
            [kernel(network) for network in self.distribution_edges],
            [residual(network, slice(self.width)) for network in self.distribution_nodes],
            [residual(network, slice(self.width, None)) for network in self.instance_nodes],
            equations.distribution_distance,
            describe,
            begin,
        )

    def logits(self, edges_to_support: Array, support_labels: Array) -> Array:
        votes = equations.tally(edges_to_support, support_labels)
        return jax.nn.log_softmax(jnp.log(votes + 1e-35))
