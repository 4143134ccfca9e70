"""Turns stored rows into a network's inputs: scaling, and random views made on the device."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dgjax.base import View

_SAMPLE_VALUES = 2**24


class Scaling(NamedTuple):
    """The mean and spread of each feature or colour channel."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray) -> "Scaling":
        """Measures all rows of a table, or evenly spaced images."""
        stride = 1 if inputs.ndim == 2 else max(1, inputs.size // _SAMPLE_VALUES)
        sample = np.asarray(inputs[::stride]).reshape(-1, inputs.shape[-1])
        mean, spread = sample.mean(0, dtype=np.float64), sample.std(0, dtype=np.float64)
        constant = spread <= 1e-7 * np.abs(mean)
        return cls(mean.astype(np.float32), np.where(constant, 1, spread).astype(np.float32))

    def apply(self, inputs: jax.Array) -> jax.Array:
        return (inputs.astype(jnp.float32) - self.mean) / self.spread


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """What a standard view may do to an image.

    Attributes:
      shift: The largest shift, as a share of the side: 0.125 is CIFAR's usual 4-pixel pad and crop.
      flip: Mirror half of the images, left to right.
    """

    shift: float = 0.125
    flip: bool = True

    def view(self, kind: View, key: jax.Array, example: jax.Array) -> jax.Array:
        """One random view of one scaled image [h, w, channels] or feature vector [d]."""
        if kind == "plain" or (kind == "standard" and example.ndim == 1):
            return example
        if example.ndim == 1:
            return example + 0.5 * jax.random.normal(key, example.shape)
        # One draw for the whole view: each call to the generator costs compile time.
        draws = jax.random.uniform(key, (12,))
        mirrored = self.flip & (draws[0] < 0.5)
        if kind == "standard":
            return _resample(example, self._offsets(draws[1:3], example), jnp.ones(2), mirrored)
        zoom = 1 - 2.5 * self.shift * (0.7 * draws[3] + 0.3 * draws[4:6])
        image = _resample(example, self._offsets(draws[1:3], example), zoom, mirrored)
        return _recolour(image, draws[6:10])

    def _offsets(self, draws: jax.Array, image: jax.Array) -> jax.Array:
        reach = np.round(self.shift * np.array(image.shape[:2]))
        return jnp.floor(draws * (2 * reach + 1)) - reach


def _resample(
    image: jax.Array, offsets: jax.Array, zoom: jax.Array, mirrored: jax.Array
) -> jax.Array:
    """Shifts, zooms and mirrors by one matrix product per axis, reflecting at the borders."""

    def weights(size: int, offset: jax.Array, step: jax.Array) -> jax.Array:
        pixels, last = jnp.arange(size), size - 1
        source = (pixels - last / 2) * step + last / 2 + offset
        source = last - jnp.abs(last - jnp.abs(source))
        return jax.nn.relu(1 - jnp.abs(source[:, None] - pixels))

    rows = weights(image.shape[0], offsets[0], zoom[0])
    columns = weights(image.shape[1], offsets[1], jnp.where(mirrored, -zoom[1], zoom[1]))
    return jnp.einsum("yh,hwc,xw->yxc", rows, image, columns)


def _recolour(image: jax.Array, draws: jax.Array) -> jax.Array:
    """Jitters saturation, contrast and brightness, and turns one image in five grey."""
    grey = image.mean(-1, keepdims=True)
    image = grey + (image - grey) * jnp.where(draws[0] < 0.2, 0, 0.5 + draws[1])
    return image * (0.6 + 0.8 * draws[2]) + (draws[3] - 0.5)
