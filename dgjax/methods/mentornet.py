"""Self-paced MentorNet (Jiang et al., ICML 2018): one network keeps its own small losses."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from dgjax import losses, parallel, ramps, tables
from dgjax.base import Beliefs, Method, Metrics, Reader, Task
from dgjax.learner import LearnerState
from dgjax.methods.parts.estimates import NoiseRate
from dgjax.methods.parts.options import BelowOne, BelowOneOrUnset, Checked, ShareOrUnset
from dgjax.methods.parts.student import Batches, Student
from dgjax.optimizers import Optimizer


class _State(NamedTuple):
    learner: LearnerState
    threshold: jax.Array
    noise_rate: jax.Array
    selected: jax.Array  # bool [n]


def next_threshold(
    threshold: ArrayLike, batch_losses: jax.Array, keep: ArrayLike, memory: float
) -> jax.Array:
    """A moving average of the batches' `keep`-quantiles."""
    return tables.blend(jnp.asarray(threshold), jnp.quantile(batch_losses, keep), memory)


@dataclasses.dataclass(frozen=True)
class MentorNet(Checked):
    """Trains on the examples whose loss is under a moving quantile.

    Attributes:
      noise_rate: The share of wrong labels, and so of examples to drop; estimated if unset. The
        released code's fixed quantile of 0.7 is `noise_rate=0.3` with `ramp=0`.
      ramp: The share of the run over which the dropped share rises to that; if unset, as in
        Co-teaching.
      memory: Of the threshold's moving average. With 0, this is Co-teaching without a peer.
    """

    noise_rate: BelowOneOrUnset = None
    ramp: ShareOrUnset = None
    memory: BelowOne = 0.5

    def build(self, task: Task, encoder: nn.Module, optimizer: Optimizer) -> Method:
        student, rate = Student(task, encoder, optimizer), NoiseRate(self.noise_rate)
        ramp = student.forgetting_ramp(self.ramp)

        def init(key: jax.Array, reader: Reader) -> _State:
            everything = jnp.ones(task.num_examples, bool)
            return _State(student.init(key), jnp.float32(0), rate.init(), everything)

        def step(
            key: jax.Array, state: _State, batches: Batches, count: jax.Array
        ) -> tuple[_State, Metrics]:
            batch = batches["train"]
            keep = 1 - state.noise_rate * ramps.linear(count + 1, ramp * task.steps)

            def loss_fn(log_probs: jax.Array) -> tuple[jax.Array, Any]:
                each = losses.cross_entropy(log_probs, batch.labels)
                everyone = parallel.gather(jax.lax.stop_gradient(each))
                threshold = next_threshold(state.threshold, everyone, keep, self.memory)
                kept = each <= threshold
                return (kept * each).mean(), (threshold, kept)

            state, metrics, (threshold, kept) = student.update_keeping(key, state, batch, loss_fn)
            selected = tables.write(state.selected, batch.rows, kept)
            state = state._replace(threshold=threshold, selected=selected)
            return state, metrics | {"threshold": threshold}

        return student.method(
            init,
            rate.phases(student, step),
            beliefs=lambda state: Beliefs(state.selected, noise_rate=state.noise_rate),
        )
