"""A network with its optimiser and batch statistics, trained over all devices."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import optax

from dgjax import parallel
from dgjax.base import Metrics


class LearnerState(NamedTuple):
    params: dict[str, Any]
    stats: dict[str, Any]  # every other collection, such as batch norm's
    optimizer: optax.OptState

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, **self.stats}


@dataclasses.dataclass(frozen=True)
class Learner:
    """Pure functions over a `LearnerState`. The module takes a keyword argument `train`."""

    module: nn.Module
    optimizer: optax.GradientTransformation

    def init(self, key: jax.Array, *inputs: Any) -> LearnerState:
        """A new network, for inputs shaped like these."""

        def init(key: jax.Array, inputs: Any) -> LearnerState:
            stats = dict(self.module.init(key, *inputs, train=False))
            params = stats.pop("params")
            return LearnerState(params, stats, self.optimizer.init(params))

        # XLA's own generator compiles several times faster than the default one.
        fast_key = jax.random.wrap_key_data(jax.random.key_data(key).repeat(2), impl="rbg")
        return jax.jit(init)(fast_key, inputs)

    def update(
        self,
        key: jax.Array,
        state: LearnerState,
        loss_fn: Callable[[Any], tuple[jax.Array, Metrics]],
        *inputs: Any,
    ) -> tuple[LearnerState, Metrics]:
        """One step down `loss_fn(module(*inputs))`, under `pmap`. The metrics gain `loss`."""

        def objective(params: Any) -> tuple[jax.Array, Any]:
            outputs, stats = self.module.apply(
                {"params": params, **state.stats},
                *inputs,
                train=True,
                rngs={"dropout": key},
                mutable=list(state.stats),
            )
            loss, metrics = loss_fn(outputs)
            return loss, (stats, {"loss": loss, **metrics})

        gradients, (stats, metrics) = jax.grad(objective, has_aux=True)(state.params)
        gradients, stats = parallel.mean((gradients, stats))
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, state.params)
        return LearnerState(optax.apply_updates(state.params, updates), stats, optimizer), metrics
