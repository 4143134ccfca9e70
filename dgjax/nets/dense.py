"""Encoders without convolutions, and the linear classifier over any encoder."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype


class Flatten(nn.Module):
    """No encoder: the inputs themselves are the embeddings."""

    def __call__(self, x: jax.Array, *, train: bool = False) -> jax.Array:
        return x.reshape(len(x), -1)


class MLP(nn.Module):
    """One hidden layer of ReLUs over the flattened input."""

    width: int = 512
    dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool = False) -> jax.Array:
        return nn.relu(nn.Dense(self.width, dtype=self.dtype)(x.reshape(len(x), -1)))


class Classifier(nn.Module):
    """An encoder and a dense layer: inputs [b, ...] to float32 logits [b, c]."""

    encoder: nn.Module
    num_classes: int

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool = False) -> jax.Array:
        return nn.Dense(self.num_classes)(self.encoder(x, train=train).astype(jnp.float32))
