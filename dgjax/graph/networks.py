"""The small learned networks inside the graph layers."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from dgjax import parallel


class NormalisedDense(nn.Module):
    """Batch norm and then a dense layer, [..., pairs, width] -> [..., pairs, features].

    The norm is folded into the dense layer's weights, which saves writing the normalised pairs
    to memory in both passes. Statistics come from the first `num_in_use` pairs of each graph.
    """

    features: int
    axis_name: str | None = None
    momentum: float = 0.9
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool, num_in_use: int | None = None) -> jax.Array:
        width = x.shape[-1]
        scale = self.param("scale", nn.initializers.ones, (width,))
        shift = self.param("shift", nn.initializers.zeros, (width,))
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (width, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, width)
        running_variance = self.variable("batch_stats", "var", jnp.ones, width)
        mean, variance = running_mean.value, running_variance.value
        if train and not self.is_initializing():
            used = x[..., :num_in_use, :].reshape(-1, width).astype(jnp.float32)
            mean, square = parallel.mean((used.mean(0), jnp.square(used).mean(0)), self.axis_name)
            variance = jnp.maximum(square - jnp.square(mean), 0)
            running_mean.value += (1 - self.momentum) * (mean - running_mean.value)
            running_variance.value += (1 - self.momentum) * (variance - running_variance.value)
        gain = scale * jax.lax.rsqrt(variance + self.epsilon)
        folded = (gain[:, None] * kernel).astype(x.dtype)
        # The offset uses the rounded weights, so that the mean cancels in half precision too.
        offset = shift @ kernel + bias - mean @ folded.astype(jnp.float32)
        product = jnp.dot(x.reshape(-1, width), folded, preferred_element_type=jnp.float32)
        return (product + offset).reshape(*x.shape[:-1], self.features)


class EdgeNetwork(nn.Module):
    """f_E of Eq. 4 and 8: two dense-ReLU-norm blocks, a sigmoid and dropout.

    Maps distances [..., pairs, width] to similarities [..., pairs]. The blocks have widths
    2 * width and width. `axis_name` names a `pmap` or `vmap` axis that batch norm should span.
    """

    dropout: float = 0.0
    dtype: Dtype = jnp.float32
    axis_name: str | None = None

    @nn.compact
    def __call__(
        self, distances: jax.Array, *, train: bool = False, num_in_use: int | None = None
    ) -> jax.Array:
        *leading, width = distances.shape
        x = nn.Dense(2 * width, dtype=self.dtype)(distances.reshape(-1, width))
        x = x.reshape(*leading, -1)
        for features in (width, 1):
            layer = NormalisedDense(features, self.axis_name)
            x = layer(nn.relu(x).astype(self.dtype), train=train, num_in_use=num_in_use)
        edges = nn.sigmoid(x[..., 0])
        if not train or self.dropout == 0 or self.is_initializing():
            return edges
        keys = parallel.row_keys(self.make_rng("dropout"), math.prod(leading[:-1]), self.axis_name)
        kept = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - self.dropout, leading[-1:]))(keys)
        return edges * kept.reshape(edges.shape) / (1 - self.dropout)


class DistributionNodeNetwork(nn.Module):
    """f_VD of Eq. 7: a dense layer and a leaky ReLU, [..., 2 * width] -> [..., width]."""

    dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return nn.leaky_relu(nn.Dense(x.shape[-1] // 2, dtype=self.dtype)(x))


class InstanceNodeNetwork(nn.Module):
    """f_VI of Eq. 10: two dense layers with leaky ReLUs, [..., 2m] -> [..., m]."""

    dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in (x.shape[-1], x.shape[-1] // 2):
            x = nn.leaky_relu(nn.Dense(width, dtype=self.dtype)(x))
        return x
