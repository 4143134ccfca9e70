"""Joint Optimization (Tanaka et al., CVPR 2018): the labels become the recent predictions."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from dgjax import losses, parallel, ramps, tables
from dgjax.base import Method, Metrics, Phase, Reader, Task
from dgjax.learner import LearnerState
from dgjax.methods.parts.estimates import class_prior
from dgjax.methods.parts.options import BelowOne, Checked, PositiveOrUnset
from dgjax.methods.parts.student import Batches, Student, correcting_optimizer
from dgjax.optimizers import Optimizer

# Of the first stage, as ten epochs are of 200.
_WINDOW, _LONGEST_WINDOW = 0.05, 10


class _State(NamedTuple):
    learner: LearnerState
    recent: jax.Array  # [n, window, c], each example's last predictions
    visits: jax.Array  # int [n]
    prior: jax.Array  # [c]


def soft_labels(recent: jax.Array, labels: jax.Array, correcting: ArrayLike = True) -> jax.Array:
    """The mean of the slots [b, window, c] that are filled, or else the given labels."""
    sums = recent.sum(1)
    filled = sums.sum(-1, keepdims=True)
    given = jax.nn.one_hot(labels, sums.shape[-1])
    return jnp.where(correcting & (filled > 0), sums / jnp.maximum(filled, 1e-9), given)


@dataclasses.dataclass(frozen=True)
class JointOptimization(Checked):
    """A first network corrects the labels at a constant learning rate; a new one trains on them.

    Attributes:
      correction_start, correction_end: The shares of the run at which the labels start to move,
        and at which they are frozen and the new network starts.
      correction_rate: The learning rate until the labels are frozen, as a share of the peak: by
        default a quarter for an image encoder, and otherwise 1.
      prior_weight: alpha, of the mean prediction's divergence from the prior.
      entropy_weight: beta.
      balanced: The prior is uniform; otherwise it is the given labels' frequencies.
    """

    correction_start: BelowOne = 0.22
    correction_end: BelowOne = 0.625
    correction_rate: PositiveOrUnset = None
    prior_weight: float = 1.0
    entropy_weight: float = 0.5
    balanced: bool = False

    def loss(
        self, log_probs: jax.Array, targets: jax.Array, prior: jax.Array, axis: str | None = None
    ) -> jax.Array:
        """The first stage's loss."""
        each = losses.soft_cross_entropy(log_probs, targets)
        each += self.entropy_weight * losses.entropy(log_probs)
        return each.mean() + self.prior_weight * losses.prior_penalty(log_probs, prior, axis)

    def build(self, task: Task, encoder: nn.Module, optimizer: Optimizer) -> Method:
        held, moving, steps = ramps.split_steps(
            task.steps, self.correction_start, self.correction_end
        )
        constant = correcting_optimizer(task, encoder, optimizer, self.correction_rate)
        first = Student(task, encoder, constant)
        second = Student(task, encoder, optimizer, steps=steps)
        epochs = (held + moving) / task.steps_per_epoch
        window = int(np.clip(round(_WINDOW * epochs), 1, _LONGEST_WINDOW))

        def init(key: jax.Array, reader: Reader) -> _State:
            rows, classes = task.num_examples, task.num_classes
            recent, visits = jnp.zeros((rows, window, classes)), jnp.zeros(rows, int)
            return _State(first.init(key), recent, visits, class_prior(task, reader, self.balanced))

        def correct(
            key: jax.Array, state: _State, batches: Batches, count: jax.Array
        ) -> tuple[_State, Metrics]:
            batch = batches["train"]
            recent, visits = state.recent[batch.rows], state.visits[batch.rows]
            targets = soft_labels(recent, batch.labels, count >= held)

            def loss_fn(log_probs: jax.Array) -> tuple[jax.Array, jax.Array]:
                loss = self.loss(log_probs, targets, state.prior, parallel.AXIS)
                return loss, jnp.exp(log_probs)

            state, metrics, probs = first.update_keeping(key, state, batch, loss_fn)
            recent = recent.at[jnp.arange(len(recent)), visits % window].set(probs)
            return state._replace(
                recent=tables.write(state.recent, batch.rows, recent),
                visits=tables.write(state.visits, batch.rows, visits + 1),
            ), metrics

        def restart(key: jax.Array, state: _State, reader: Reader) -> _State:
            return state._replace(learner=second.init(key))

        def step(
            key: jax.Array, state: _State, batches: Batches, count: jax.Array
        ) -> tuple[_State, Metrics]:
            batch = batches["train"]
            targets = soft_labels(state.recent[batch.rows], batch.labels)
            return second.update(
                key, state, batch, lambda p: losses.soft_cross_entropy(p, targets).mean()
            )

        phases = (
            Phase(held + moving, first.streams, correct),
            Phase(steps, second.streams, step, restart),
        )
        return second.method(init, phases)
