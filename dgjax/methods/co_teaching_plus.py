"""Co-teaching+ (Yu et al., ICML 2019): Co-teaching where the two networks disagree."""

import dataclasses

import jax
import jax.numpy as jnp

from dgjax import losses, parallel, ramps, selection
from dgjax.methods.co_teaching import CoTeaching
from dgjax.methods.parts.options import BelowOne

# The share of the run in which a batch without disagreement is trained on whole.
_FALLING_BACK = 0.06
_MOST_FORGOTTEN = 0.95


@dataclasses.dataclass(frozen=True)
class CoTeachingPlus(CoTeaching):
    """Small losses are chosen among the disagreements, which keeps the networks apart.

    Attributes:
      warm_up: The share of the run on plain Co-teaching.
      growing: After its ramp, the forget rate goes on to twice the noise rate.
      double_softmax: After the warm-up, take cross-entropy of the softmax of the probabilities, as
        the released code does. It bounds the loss.
    """

    warm_up: BelowOne = 0.1
    growing: bool = False
    double_softmax: bool = False

    def forget_rate(
        self, noise_rate: jax.Array, count: jax.Array, steps: int, ramp: float
    ) -> jax.Array:
        growth = ramps.linear(count - ramp * steps, (1 - ramp) * steps) * self.growing
        rate = super().forget_rate(noise_rate, count, steps, ramp) + growth * noise_rate
        return jnp.minimum(rate, _MOST_FORGOTTEN)

    def candidates(
        self, log_probs: jax.Array, labels: jax.Array, progress: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        warming, differ = progress < self.warm_up, selection.disagreement(*log_probs)
        falling_back = (progress < _FALLING_BACK) & ~parallel.gather(differ).any()
        if self.double_softmax:
            log_probs = jnp.where(warming, log_probs, jax.nn.log_softmax(jnp.exp(log_probs)))
        return losses.cross_entropy(log_probs, labels), differ | warming | falling_back
