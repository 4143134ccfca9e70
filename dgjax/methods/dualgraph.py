"""The default method: the dual graph, with targets, weights and support from the trust graph."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from dgjax import graph, losses, parallel, ramps
from dgjax.augment import mixup, perturbation_strength
from dgjax.base import Batch, Beliefs, Method, Metrics, Phase, Predictor, Reader, Stream, Task, View
from dgjax.learner import Learner, LearnerState
from dgjax.methods.parts.options import Checked, Count, Share
from dgjax.methods.parts.student import dtype_of
from dgjax.nets.dense import as_features, sees_images
from dgjax.nets.prototypes import PrototypeNetwork, PrototypeOutput
from dgjax.optimizers import Optimizer
from dgjax.trust import Trust, infer_trust

_WARM_UP = 0.25
# A longer one would learn the wrong labels by heart, and its embeddings would vouch for them.
_LONGEST_WARM_UP_EPOCHS = 7
_SETTLING = 0.05
_FIRST_SHARE, _LAST_SHARE = 0.6, 0.95
_SHARPNESS = 3
_FLAT_MIXING = 0.4
# Labels that add no more than this to the evidence leave the full perturbation in force.
_FEW_NATS = 0.1
_CENTRE_RATE = 0.01


class _State(NamedTuple):
    learner: LearnerState
    centres: jax.Array  # [c, m] running class means, weighted by the posterior
    posterior: jax.Array  # [n, c]
    transition: jax.Array  # [c, c]
    verified: jax.Array  # bool [n]
    strength: jax.Array | None  # of an image's perturbation, from 0 to 1


@dataclasses.dataclass(frozen=True)
class DualGraph(Checked):
    """See `docs/dualgraph.md`.

    Attributes:
      iterations: K.
      width: Of the graphs' nodes.
      distribution_weight: lambda_D of Eq. 14.
      reweight: Weight each posterior (Eq. 2) by its confidence.
      trust_graph: Without it, the targets stay the given labels.
      refreshes: How often the trust graph reads an image encoder's embeddings: by default twice
        the root of the epochs, and never more than once an epoch.
      contrastive_weight: Of the loss that pairs an image's two views.
      mixup: The largest share of another example in a strong view.
      schedule: Takes the place of `optimizer.schedule`, unless it is empty. The paper's step decay
        leaves no learning rate for the time after the warm-up.
    """

    iterations: int = 2
    width: Count = 16
    distribution_weight: float = 0.1
    reweight: bool = True
    trust_graph: bool = True
    refreshes: int | None = None
    contrastive_weight: float = 0.5
    mixup: Share = 0.5
    schedule: str = "cosine"

    def build(self, task: Task, encoder: nn.Module, optimizer: Optimizer) -> Method:
        optimizer = dataclasses.replace(optimizer, schedule=self.schedule or optimizer.schedule)
        return _DualGraph(self, task, encoder, optimizer).method()


class _DualGraph:
    def __init__(
        self, options: DualGraph, task: Task, encoder: nn.Module, optimizer: Optimizer
    ) -> None:
        self.options, self.task = options, task
        head = graph.CosineGraph(options.iterations, options.width, dtype_of(encoder))
        self.network = PrototypeNetwork(encoder, head, task.num_classes)
        self.learner = Learner(self.network, optimizer.build(task.steps))
        self.on_images = sees_images(encoder, task.input_shape)
        self.on_flat_pixels = len(task.input_shape) > 1 and not self.on_images
        self.mixing = (
            _FLAT_MIXING if self.on_flat_pixels else perturbation_strength(task.input_shape)
        )
        # A refresh is a pass over all the data, which a run shorter than an epoch must not pay for.
        epochs = task.steps // task.steps_per_epoch if options.trust_graph else 0
        # Features need one: no embedding learned from the same wrong labels judges them better.
        wanted = options.refreshes or round(2 * math.sqrt(epochs))
        self.refreshes = min(epochs, wanted if self.on_images else 1)
        longest = _LONGEST_WARM_UP_EPOCHS * task.steps_per_epoch
        warm_up = min(int(_WARM_UP * task.steps), longest) if self.on_images else 0
        self.warm_up = warm_up if self.refreshes else task.steps

    def method(self) -> Method:
        # Zoom and colour jitter only confuse an encoder that takes each pixel for a feature.
        second: View = "standard" if self.on_flat_pixels else "strong"
        views: tuple[View, ...] = ("standard", second, "standard")
        streams = {"train": Stream(self.task.batch_size, views=views[: 2 + self.on_images])}
        ends = np.linspace(self.warm_up, self.task.steps, self.refreshes + 1).astype(int)
        phases = (
            Phase(self.warm_up, streams, self.step),
            *(Phase(int(steps), streams, self.step, self.refresh) for steps in np.diff(ends)),
        )
        uses_trusted = self.task.num_trusted > 0
        return Method(
            self.init,
            phases,
            self.export,
            self.predict,
            uses_trusted,
            audit=self.audit,
            beliefs=lambda state: Beliefs(transition=state.transition),
        )

    def init(self, key: jax.Array, reader: Reader) -> _State:
        learner = self.learner.init(key, self.task.blank())
        labels, verified = _best_labels(reader)
        identity = np.eye(self.task.num_classes, dtype=np.float32)
        centres = np.zeros_like(learner.params["offsets"])
        strength = np.float32(1) if self.on_images else None
        arrays = (centres, identity[labels], identity, verified, strength)
        return _State(learner, *jax.tree.map(jnp.asarray, arrays))

    def refresh(self, key: jax.Array, state: _State, reader: Reader) -> _State:
        trust = self.audit(state, reader, np.arange(self.task.num_examples))
        return state._replace(
            posterior=jnp.asarray(trust.posterior),
            transition=jnp.asarray(trust.transition.astype(np.float32)),
            strength=jnp.float32(_strength(trust)) if self.on_images else None,
        )

    def audit(self, state: _State, reader: Reader, rows: np.ndarray) -> Trust:
        labels, verified = (each[rows] for each in _best_labels(reader))
        embeddings = reader.map(
            self.embed if self.on_images else as_features, state.learner.variables, rows
        )
        trust = infer_trust(embeddings, labels, self.task.num_classes, verified=verified)
        # The trust graph saw a trusted row's true label, but the verdict is on the given one.
        overruled = labels != reader.labels[rows]
        unverified_share = 1 - verified.mean()
        return trust._replace(
            trust=trust.trust * ~overruled,
            wrong=trust.wrong | overruled,
            noise_rate=float(trust.noise_rate * unverified_share + overruled.mean()),
        )

    def embed(self, variables: Any, inputs: jax.Array) -> Any:
        return self.network.apply(variables, inputs, method="embed")

    def step(
        self, key: jax.Array, state: _State, batches: Mapping[str, Batch], count: jax.Array
    ) -> tuple[_State, Metrics]:
        batch, options = batches["train"], self.options
        size, (mix_key, key) = len(batch.labels), jax.random.split(key)
        # At the end there are only ordinary views, so that batch norm settles on what it will meet.
        perturbing = count < (1 - _SETTLING) * self.task.steps
        strength = perturbing * (1.0 if state.strength is None else state.strength)
        blend = mixup(mix_key, size, options.mixup * self.mixing * strength)
        strong = parallel.row_numbers(size) < strength * self.task.batch_size
        strong = strong.reshape(-1, *[1] * len(self.task.input_shape))
        views = [blend(jnp.where(strong, batch.views[1], batch.views[2 if self.on_images else 0]))]
        if self.on_images:
            views.insert(0, batch.views[0])
        posterior = state.posterior[batch.rows]

        def loss_fn(output: PrototypeOutput) -> tuple[jax.Array, Metrics, jax.Array]:
            log_probs = output.votes.logits[:size]
            masses = self._target_masses(state, batch, log_probs, count)
            masses = jnp.concatenate([masses, blend(masses)][-len(views) :])
            loss = output.votes.loss(
                graph.normalise_rows(masses),
                masses.sum(-1),
                distribution_weight=options.distribution_weight,
                axis_name=parallel.AXIS,
            ) / len(output.votes.instance_logits)
            if self.on_images:
                # During the warm-up the posterior is only the given labels, which make no kin.
                classes = _sharpened(posterior) * (count >= self.warm_up)
                twins = losses.contrastive(*jnp.split(output.projections, 2), classes=classes)
                loss += options.contrastive_weight * perturbing * (1 + strength) / 2 * twins.mean()
            accuracy = (log_probs.argmax(-1) == batch.labels).mean()
            return loss, {"train_accuracy": accuracy}, output.nodes[:size]

        inputs = jnp.concatenate(views)
        learner, metrics, nodes = self.learner.update_keeping(
            key, state.learner, loss_fn, inputs, state.centres
        )
        sums = parallel.mean(posterior.T @ graph.unit_length(nodes) / size)
        centres = state.centres + _CENTRE_RATE * (sums - state.centres)
        return state._replace(learner=learner, centres=centres), metrics

    def _target_masses(
        self, state: _State, batch: Batch, log_probs: jax.Array, count: jax.Array
    ) -> jax.Array:
        """Targets [b, c] whose sums are the examples' weights.

        For features they are the trust graph's posterior. Flat pixels are poor features, so there
        the network's own posterior gains an equal say. For images, whose embeddings start weak,
        one part keeps the given label in the loss, through the transition matrix, so that early
        mistakes can still be undone; the other, growing part is the sharpened posterior.
        """
        posterior = state.posterior[batch.rows]
        verified = state.verified[batch.rows, None]
        likelihood = jnp.where(verified, posterior, state.transition.T[batch.labels])
        own = losses.class_posterior(log_probs, likelihood)
        if self.on_flat_pixels:
            say = ramps.linear(count, _WARM_UP * self.task.steps)
            joint = losses.class_posterior(say * jnp.log(own + 1e-20), posterior)
            return self._confidence(joint) * joint
        if not self.on_images:
            return self._confidence(posterior) * posterior
        progress = (count - self.warm_up) / max(self.task.steps - self.warm_up, 1)
        share = jnp.where(progress < 0, 0, _FIRST_SHARE + (_LAST_SHARE - _FIRST_SHARE) * progress)
        return (1 - share) * own + share * self._confidence(posterior) * _sharpened(posterior)

    def _confidence(self, posterior: jax.Array) -> jax.Array | int:
        return posterior.max(-1, keepdims=True) if self.options.reweight else 1

    def export(self, key: jax.Array, state: _State, reader: Reader) -> Predictor:
        return {"network": state.learner.variables, "centres": state.centres}

    def predict(self, predictor: Predictor, inputs: jax.Array) -> jax.Array:
        output: Any = self.network.apply(predictor["network"], inputs, predictor["centres"])
        return output.votes.logits


def _sharpened(posterior: jax.Array) -> jax.Array:
    return jax.nn.softmax(_SHARPNESS * jnp.log(posterior + 1e-20))


def _strength(trust: Trust) -> float:
    """Perturbation slows the learning of labels, so it eases while they have much left to teach.

    They have little where most are wrong, and where the encoder has learned them already.
    """
    nats = special.rel_entr(trust.posterior, trust.evidence + 1e-12).sum(-1).mean()
    return _FEW_NATS / max(float(nats), _FEW_NATS)


def _best_labels(reader: Reader) -> tuple[np.ndarray, np.ndarray]:
    """The given labels with the trusted ones in their place, and which rows are trusted."""
    labels, verified = reader.labels.copy(), np.zeros(len(reader.labels), bool)
    labels[reader.trusted_index], verified[reader.trusted_index] = reader.trusted_labels, True
    return labels, verified
