"""Ordinary training on the given labels: the baseline."""

import dataclasses
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from dgjax.base import Batch, Method, Metrics, Phase, Predictor, Stream, Task
from dgjax.learner import Learner, LearnerState
from dgjax.nets import Classifier
from dgjax.optimizers import Optimizer


@dataclasses.dataclass(frozen=True)
class CrossEntropy:
    """Minimises -log p(given label)."""

    def build(self, task: Task, encoder: nn.Module, optimizer: Optimizer) -> Method:
        network = Classifier(encoder, task.num_classes)
        learner = Learner(network, optimizer.build(task.steps))

        def step(
            key: jax.Array, state: LearnerState, batches: Mapping[str, Batch], count: jax.Array
        ) -> tuple[LearnerState, Metrics]:
            batch = batches["train"]

            def loss_fn(logits: jax.Array) -> tuple[jax.Array, Metrics]:
                losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
                return losses.mean(), {"train_accuracy": (logits.argmax(-1) == batch.labels).mean()}

            return learner.update(key, state, loss_fn, batch.inputs)

        def predict(variables: Predictor, inputs: jax.Array) -> jax.Array:
            return jax.nn.log_softmax(jnp.asarray(network.apply(variables, inputs)))

        return Method(
            init=lambda key, _: learner.init(key, np.zeros((1, *task.input_shape), np.float32)),
            phases=(Phase(task.steps, {"train": Stream(task.batch_size)}, step),),
            export=lambda key, state, reader: state.variables,
            predict=predict,
        )
