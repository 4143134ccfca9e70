"""Forward and backward correction (Patrini et al., CVPR 2017)."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from dgjax import losses, ramps, transition
from dgjax.base import Beliefs, Method, Metrics, Phase, Reader, Task
from dgjax.learner import LearnerState
from dgjax.methods.parts.estimates import named_transition
from dgjax.methods.parts.options import BelowOne, Checked, Share
from dgjax.methods.parts.student import Batches, Student
from dgjax.optimizers import Optimizer

_LEAST_LOG_PROB = -16.0
_LEAST_SINGULAR_VALUE = 0.1


class _State(NamedTuple):
    learner: LearnerState
    transition: jax.Array  # [c, c]


def backward_loss(log_probs: jax.Array, labels: jax.Array, matrix: jax.Array) -> jax.Array:
    """-sum_j inverse(T)[label, j] log p_j: unbiased, and so possibly negative."""
    floored = jnp.maximum(log_probs, _LEAST_LOG_PROB)
    return losses.soft_cross_entropy(floored, jnp.linalg.inv(matrix)[labels])


def invertible(matrix: np.ndarray) -> np.ndarray:
    """The matrix, moved toward the identity until its inverse stretches by at most ten."""
    for share in np.linspace(0, 1, 21).tolist():
        shrunk = transition.toward_identity(matrix, share)
        if np.linalg.matrix_norm(shrunk, ord=-2) >= _LEAST_SINGULAR_VALUE:
            break
    return shrunk


@dataclasses.dataclass(frozen=True)
class Forward(Checked):
    """A first network estimates T, and a new one minimises -log (p T)[given].

    With a trusted split, T is counted on it, and there is no first network.

    Attributes:
      estimation: The first network's share of the run.
      known: The noise as `KIND:RATE`, such as `pair:0.45`, in place of any estimate.
    """

    estimation: BelowOne = 0.25
    known: str = ""

    def loss(self, log_probs: jax.Array, labels: jax.Array, matrix: jax.Array) -> jax.Array:
        return losses.forward(log_probs, labels, matrix)

    def usable(self, matrix: np.ndarray) -> np.ndarray:
        return matrix

    def build(self, task: Task, encoder: nn.Module, optimizer: Optimizer) -> Method:
        classes = task.num_classes
        known = named_transition(self.known, classes) if self.known else None
        counted = known is None and task.num_trusted > 0
        share = 0 if self.known or counted else self.estimation
        first_steps, steps = ramps.split_steps(task.steps, share)
        first = Student(task, encoder, optimizer, steps=first_steps)
        student = Student(task, encoder, optimizer, steps=steps)

        def estimate(state: _State, reader: Reader) -> np.ndarray:
            if known is not None:
                return known
            if counted:
                given = reader.labels[reader.trusted_index]
                counts = transition.count_pairs(reader.trusted_labels, given, (classes, classes))
                return transition.from_counts(counts, 1 / classes)
            return transition.anchor_estimate(first.probabilities(state.learner, reader))

        def enter(key: jax.Array, state: _State, reader: Reader) -> _State:
            return _State(student.init(key), jnp.float32(self.usable(estimate(state, reader))))

        def step(
            key: jax.Array, state: _State, batches: Batches, count: jax.Array
        ) -> tuple[_State, Metrics]:
            batch = batches["train"]

            def loss_fn(log_probs: jax.Array) -> jax.Array:
                return self.loss(log_probs, batch.labels, state.transition).mean()

            return student.update(key, state, batch, loss_fn)

        return student.method(
            lambda key, _: _State(first.init(key), jnp.eye(classes)),
            [first.phase(first_steps), Phase(steps, student.streams, step, enter)],
            uses_trusted=counted,
            beliefs=lambda state: Beliefs(transition=state.transition),
        )


@dataclasses.dataclass(frozen=True)
class Backward(Forward):
    """As `Forward`, with each class's loss weighted by the inverse of T.

    Attributes:
      shrink: The share of the identity mixed into T. More is added if T is close to singular.
    """

    shrink: Share = 0.0

    def loss(self, log_probs: jax.Array, labels: jax.Array, matrix: jax.Array) -> jax.Array:
        return backward_loss(log_probs, labels, matrix)

    def usable(self, matrix: np.ndarray) -> np.ndarray:
        return invertible(transition.toward_identity(matrix, self.shrink))
