"""Self-Learning (Han, Luo and Wang, ICCV 2019): several prototypes per class correct the labels."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from dgjax import losses, ramps
from dgjax.base import Method, Metrics, Phase, Reader, Task
from dgjax.learner import LearnerState
from dgjax.methods.parts.options import BelowOne, Checked, Count, Share
from dgjax.methods.parts.student import Batches, Student
from dgjax.optimizers import Optimizer

_SAMPLE_ROWS = 1280


class _State(NamedTuple):
    learner: LearnerState
    corrected: jax.Array  # int [n]


def choose_prototypes(directions: np.ndarray, options: SelfLearning) -> np.ndarray:
    """The rows of one class's unit vectors that are densest, and not close to a denser one."""
    cosines = directions @ directions.T
    density = np.sign(cosines - np.quantile(cosines, 1 - options.close_share)).sum(-1)
    order = np.argsort(-density, kind="stable")
    denser = np.tri(len(order), k=-1, dtype=bool)
    closeness = cosines[np.ix_(order, order)].max(-1, where=denser, initial=-1)
    return order[closeness < options.duplicate_cosine][: options.prototypes]


def correct_labels(
    rng: np.random.Generator,
    features: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    options: SelfLearning,
) -> np.ndarray:
    """For all features [n, m], the class whose prototypes have the highest mean cosine.

    The prototypes come out of `rows`, which have these `labels`.
    """
    directions = features / (np.linalg.norm(features, axis=-1, keepdims=True) + 1e-12)
    classes, centres = np.unique(labels), []
    for label in classes:
        sample = directions[rng.permutation(rows[labels == label])[:_SAMPLE_ROWS]]
        centres.append(sample[choose_prototypes(sample, options)].mean(0))
    return classes[(directions @ np.transpose(centres)).argmax(-1)]


@dataclasses.dataclass(frozen=True)
class SelfLearning(Checked):
    """Trains on the given label and on the class of the nearest prototypes.

    A class that has trusted examples takes its prototypes from those.

    Attributes:
      warm_up: The share of the run on the given labels alone.
      corrected_weight: alpha, the corrected label's share of the loss.
      prototypes: Per class.
      close_share: The share of a class's pairs that count as close, for the density.
      duplicate_cosine: An example this close to a denser one is no prototype.
      corrections: How many, at most one an epoch.
    """

    warm_up: BelowOne = 0.15
    corrected_weight: Share = 0.5
    prototypes: Count = 8
    close_share: Share = 0.4
    duplicate_cosine: Share = 0.95
    corrections: Count = 15

    def build(self, task: Task, encoder: nn.Module, optimizer: Optimizer) -> Method:
        student = Student(task, encoder, optimizer)

        def correct(key: jax.Array, state: _State, reader: Reader) -> _State:
            rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
            features = reader.map(student.embed, state.learner.variables)
            others = np.flatnonzero(~np.isin(reader.labels, reader.trusted_labels))
            rows = np.concatenate([reader.trusted_index, others])
            labels = np.concatenate([reader.trusted_labels, reader.labels[others]])
            corrected = correct_labels(rng, features, rows, labels, self)
            return state._replace(corrected=jnp.asarray(corrected))

        def step(
            key: jax.Array, state: _State, batches: Batches, count: jax.Array
        ) -> tuple[_State, Metrics]:
            batch = batches["train"]

            def loss_fn(log_probs: jax.Array) -> jax.Array:
                given = losses.cross_entropy(log_probs, batch.labels)
                corrected = losses.cross_entropy(log_probs, state.corrected[batch.rows])
                return (given + self.corrected_weight * (corrected - given)).mean()

            return student.update(key, state, batch, loss_fn)

        warm_up, steps = ramps.split_steps(task.steps, self.warm_up)
        rounds = ramps.rounds(steps, task.steps_per_epoch, self.corrections)
        return student.method(
            lambda key, reader: _State(student.init(key), jnp.asarray(reader.labels)),
            [student.phase(warm_up), *(Phase(n, student.streams, step, correct) for n in rounds)],
            uses_trusted=task.num_trusted > 0,
        )
