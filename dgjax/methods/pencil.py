"""PENCIL (Yi and Wu, CVPR 2019): the labels are distributions, learned by gradient descent."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from dgjax import losses, ramps, tables
from dgjax.base import Method, Metrics, Phase, Reader, Task
from dgjax.learner import LearnerState
from dgjax.methods.parts.options import BelowOne, Checked, PositiveOrUnset
from dgjax.methods.parts.student import Batches, Student, agreement, correcting_optimizer
from dgjax.nets.dense import Classified
from dgjax.optimizers import Optimizer

_FIRST_LOGIT = 10.0


class _State(NamedTuple):
    learner: LearnerState
    label_logits: jax.Array  # [n, c]


@dataclasses.dataclass(frozen=True)
class Pencil(Checked):
    """Cross-entropy; then the network and the labels learn together; then the network alone.

    Attributes:
      correction_start, correction_end: The shares of the run between which the labels learn.
      correction_rate: The learning rate until the labels are frozen, as a share of the peak: by
        default a quarter for an image encoder, and otherwise 1.
      compatibility_weight: alpha times c, of the loss that ties a label to the given one. Above
        1, few labels can change.
      entropy_weight: beta.
      label_travel: The step size on an example's own loss, summed over its visits. The published
        lambda = 600, at batch 128 and ten classes for 130 epochs, makes 61.
    """

    correction_start: BelowOne = 0.22
    correction_end: BelowOne = 0.625
    correction_rate: PositiveOrUnset = None
    compatibility_weight: float = 1.0
    entropy_weight: float = 0.4
    label_travel: float = 61.0

    def loss(self, log_probs: jax.Array, label_logits: jax.Array, labels: jax.Array) -> jax.Array:
        """c times the second stage's loss, [b], which puts it on the scale of cross-entropy."""
        log_labels = jax.nn.log_softmax(label_logits)
        # The second softmax is the released code's. Without it a given label could never lose.
        tie = losses.cross_entropy(jax.nn.log_softmax(jnp.exp(log_labels)), labels)
        entropy = self.entropy_weight * losses.entropy(log_probs)
        return losses.kl(log_probs, log_labels) + self.compatibility_weight * tie + entropy

    def build(self, task: Task, encoder: nn.Module, optimizer: Optimizer) -> Method:
        warm_up, moving, steps = ramps.split_steps(
            task.steps, self.correction_start, self.correction_end
        )
        constant = correcting_optimizer(task, encoder, optimizer, self.correction_rate)
        first = Student(task, encoder, constant)
        last = Student(task, encoder, optimizer, steps=steps)
        label_rate = self.label_travel / max(moving / task.steps_per_epoch, 1)

        def init(key: jax.Array, reader: Reader) -> _State:
            given = jax.nn.one_hot(reader.labels, task.num_classes)
            return _State(first.init(key), _FIRST_LOGIT * given)

        def correct(
            key: jax.Array, state: _State, batches: Batches, count: jax.Array
        ) -> tuple[_State, Metrics]:
            batch = batches["train"]
            logits = state.label_logits[batch.rows]

            def loss_fn(output: Classified, logits: jax.Array) -> tuple[jax.Array, Metrics]:
                each = self.loss(jax.nn.log_softmax(output.logits), logits, batch.labels)
                return each.mean(), agreement(output.logits, batch)

            network, gradients, metrics = first.learner.update_beside(
                key, state.learner, logits, loss_fn, batch.inputs
            )
            logits -= label_rate * len(logits) * gradients
            return _State(network, tables.write(state.label_logits, batch.rows, logits)), metrics

        def restart_schedule(key: jax.Array, state: _State, reader: Reader) -> _State:
            moments = last.learner.optimizer.init(state.learner.params)
            return state._replace(learner=state.learner._replace(optimizer=moments))

        def step(
            key: jax.Array, state: _State, batches: Batches, count: jax.Array
        ) -> tuple[_State, Metrics]:
            batch = batches["train"]
            log_labels = jax.nn.log_softmax(state.label_logits[batch.rows])
            return last.update(key, state, batch, lambda p: losses.kl(p, log_labels).mean())

        phases = (
            first.phase(warm_up),
            Phase(moving, first.streams, correct),
            Phase(steps, last.streams, step, restart_schedule),
        )
        return last.method(init, phases)
