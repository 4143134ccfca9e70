"""One classifier, with the steps and the prediction that most methods build on."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from dgjax import hosts, losses
from dgjax.base import Batch, Method, Metrics, Phase, Predictor, Reader, State, Stream, Task
from dgjax.learner import Learner, LearnerState
from dgjax.nets.dense import Classified, Classifier, sees_images
from dgjax.optimizers import Optimizer

Batches = Mapping[str, Batch]
Loss = Callable[[jax.Array, jax.Array], jax.Array]  # log p [b, c], labels [b] -> [b]
KeepingLoss = Callable[[jax.Array], tuple[jax.Array, Any]]  # log p -> a scalar, and any arrays


class PlainState(NamedTuple):
    learner: LearnerState


def correcting_optimizer(
    task: Task, encoder: nn.Module, optimizer: Optimizer, share: float | None
) -> Optimizer:
    """For a network whose predictions rewrite the labels: a constant share of the peak rate.

    An image encoder gets a quarter, about what Joint Optimization and PENCIL give theirs. At the
    peak it stays too inaccurate, and the labels take on its mistakes.
    """
    share = share or (0.25 if sees_images(encoder, task.input_shape) else 1.0)
    rate = share * optimizer.learning_rate
    return dataclasses.replace(optimizer, learning_rate=rate, schedule="constant")


class Student:
    """A method's state is any `NamedTuple` that keeps this classifier in its field `learner`.

    Args:
      steps: How many the optimiser's schedule spans; by default the whole run.
      outputs: By default one per class. Any further ones are left out of predictions.
    """

    def __init__(
        self,
        task: Task,
        encoder: nn.Module,
        optimizer: Optimizer,
        *,
        steps: int | None = None,
        outputs: int | None = None,
    ) -> None:
        self.task, self.sees_images = task, sees_images(encoder, task.input_shape)
        self.network = Classifier(encoder, outputs or task.num_classes)
        self.learner = Learner(self.network, optimizer.build(steps or task.steps))
        self.streams = {"train": Stream(task.batch_size)}

    def forgetting_ramp(self, given: float | None) -> float:
        """The share of the run over which small-loss selection sets in, unless it is given.

        Co-teaching's ten epochs of 200. An image encoder gets its ten in a shorter run too, up to
        a third of it: selecting sooner locks in the mistakes of a network that has barely begun.
        """
        if given is not None:
            return given
        ten_epochs = 10 * self.task.steps_per_epoch / self.task.steps
        return max(0.05, min(ten_epochs, 1 / 3)) if self.sees_images else 0.05

    def init(self, key: jax.Array) -> LearnerState:
        return self.learner.init(key, self.task.blank())

    def forward(self, key: jax.Array, state: LearnerState, inputs: jax.Array) -> jax.Array:
        """Log-probabilities from an extra pass in training mode, which changes no statistics."""
        return jax.nn.log_softmax(self.learner.forward(key, state, inputs)[0].logits)

    def losses_at(
        self, key: jax.Array, state: LearnerState, batch: Batch
    ) -> Callable[[Any], jax.Array]:
        """The batch's cross-entropies [b] as a function of the weights."""
        return lambda params: losses.cross_entropy(
            self.forward(key, state._replace(params=params), batch.inputs), batch.labels
        )

    def update(
        self, key: jax.Array, state: State, batch: Batch, loss_fn: Callable[[jax.Array], jax.Array]
    ) -> tuple[State, Metrics]:
        """One step down the scalar `loss_fn(log_probs)`."""
        return self.update_keeping(key, state, batch, lambda p: (loss_fn(p), None))[:2]

    def update_keeping(
        self, key: jax.Array, state: State, batch: Batch, loss_fn: KeepingLoss
    ) -> tuple[State, Metrics, Any]:
        """As `update`, for a `loss_fn` with a second result: arrays that it hands to the caller."""

        def scored(output: Classified) -> tuple[jax.Array, Metrics, Any]:
            loss, kept = loss_fn(jax.nn.log_softmax(output.logits))
            return loss, agreement(output.logits, batch), kept

        learner, metrics, kept = self.learner.update_keeping(
            key, state.learner, scored, batch.inputs
        )
        return state._replace(learner=learner), metrics, kept

    def phase(self, steps: int, loss: Loss = losses.cross_entropy) -> Phase:
        """Training on a loss that needs no state."""

        def step(
            key: jax.Array, state: State, batches: Batches, count: jax.Array
        ) -> tuple[State, Metrics]:
            batch = batches["train"]
            return self.update(key, state, batch, lambda p: loss(p, batch.labels).mean())

        return Phase(steps, self.streams, step)

    def embed(self, variables: Predictor, inputs: jax.Array) -> jax.Array:
        output: Any = self.network.apply(variables, inputs)
        return output.embeddings

    def predict(self, variables: Predictor, inputs: jax.Array) -> jax.Array:
        output: Any = self.network.apply(variables, inputs)
        return jax.nn.log_softmax(output.logits[:, : self.task.num_classes])

    def probabilities(self, state: LearnerState, reader: Reader) -> np.ndarray:
        """The predictions for every training example, [n, c]."""
        return np.exp(reader.map(self.predict, state.variables))

    def method(self, init: Callable, phases: Iterable[Phase], **fields: Any) -> Method:
        """A method that predicts with this classifier."""
        return Method(
            init, tuple(phases), lambda key, state, _: state.learner.variables, self.predict
        )._replace(**fields)


def agreement(scores: jax.Array, batch: Batch) -> Metrics:
    """How often the likeliest class of the first rows of `scores` is the batch's given label."""
    return {"train_accuracy": (scores[: len(batch.labels)].argmax(-1) == batch.labels).mean()}


def dtype_of(encoder: nn.Module) -> Any:
    """The type that an encoder computes in, for the layers on top of it."""
    return getattr(encoder, "dtype", None) or np.float32


def share_of_batch(task: Task, share: float) -> int:
    """About this share of the batch size, in rows that the devices can share."""
    devices = hosts.device_count()
    return devices * max(1, round(share * task.batch_size / devices))


def from_loss(task: Task, encoder: nn.Module, optimizer: Optimizer, loss: Loss) -> Method:
    """The method that minimises the mean of `loss(log_probs, labels)`."""
    student = Student(task, encoder, optimizer)
    return student.method(
        lambda key, _: PlainState(student.init(key)), [student.phase(task.steps, loss)]
    )
