"""Co-teaching (Han et al., NeurIPS 2018): two networks hand each other their small losses."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from dgjax import losses, parallel, ramps, selection, tables
from dgjax.base import Beliefs, Method, Metrics, Task
from dgjax.learner import LearnerState
from dgjax.methods.parts.estimates import NoiseRate
from dgjax.methods.parts.options import BelowOneOrUnset, Checked, ShareOrUnset
from dgjax.methods.parts.student import Batches
from dgjax.methods.parts.twins import Twins, twin
from dgjax.optimizers import Optimizer


class _State(NamedTuple):
    learner: LearnerState
    noise_rate: jax.Array
    selected: jax.Array  # bool [n], by the second network for the first


def cross_update(each: jax.Array, keep: ArrayLike, among: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The sum of both networks' mean losses on their peer's choice, and those choices [2, b].

    Args:
      each: This device's losses, [2, b]. They are ranked over the global batch, under `pmap`.
      keep: The share of the candidates that each network hands over.
      among: bool [b], the candidates.
    """

    def choose(own: jax.Array) -> jax.Array:
        everyone, candidates = parallel.gather((jax.lax.stop_gradient(own), among))
        return parallel.own_rows(selection.small_loss(everyone, keep, candidates))

    handed = jnp.stack([choose(each[1]), choose(each[0])])
    first, second = (
        selection.masked_mean(each[k], handed[k], axis_name=parallel.AXIS) for k in (0, 1)
    )
    return first + second, handed


@dataclasses.dataclass(frozen=True)
class CoTeaching(Checked):
    """Each network trains on the examples that the other finds easiest.

    Attributes:
      noise_rate: The share of wrong labels, and so of examples to forget; estimated if unset.
      ramp: The share of the run over which the forget rate rises to that. If unset, it is 5%;
        an image encoder gets ten epochs if that is longer, up to a third of the run.
    """

    noise_rate: BelowOneOrUnset = None
    ramp: ShareOrUnset = None

    def forget_rate(
        self, noise_rate: jax.Array, count: jax.Array, steps: int, ramp: float
    ) -> jax.Array:
        return noise_rate * ramps.linear(count, ramp * steps)

    def candidates(
        self, log_probs: jax.Array, labels: jax.Array, progress: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The losses to rank and train on, [2, b], and which rows take part, [b]."""
        return losses.cross_entropy(log_probs, labels), jnp.ones(len(labels), bool)

    def build(self, task: Task, encoder: nn.Module, optimizer: Optimizer) -> Method:
        twins, rate = Twins(task, encoder, optimizer), NoiseRate(self.noise_rate)
        ramp = twins.one.forgetting_ramp(self.ramp)

        def step(
            key: jax.Array, state: _State, batches: Batches, count: jax.Array
        ) -> tuple[_State, Metrics]:
            batch = batches["train"]
            keep = 1 - self.forget_rate(state.noise_rate, count, task.steps, ramp)

            def loss_fn(log_probs: jax.Array) -> tuple[jax.Array, jax.Array]:
                each, among = self.candidates(log_probs, batch.labels, count / task.steps)
                total, handed = cross_update(each, keep, among)
                return total, handed[0]

            state, metrics, kept = twins.update_keeping(key, state, batch, loss_fn)
            selected = tables.write(state.selected, batch.rows, kept)
            return state._replace(selected=selected), metrics

        return twins.method(
            lambda key, _: _State(twins.init(key), rate.init(), jnp.ones(task.num_examples, bool)),
            rate.phases(twins.one, step, lambda state: twin(state.learner)),
            beliefs=lambda state: Beliefs(state.selected, noise_rate=state.noise_rate),
        )
