"""A scikit-learn classifier over the trainer."""

import itertools
import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm import tqdm

from dgjax import limits
from dgjax.audit import Audit, as_mask
from dgjax.config import build_encoder, build_trainer, configure
from dgjax.data.arrays import with_channels_last
from dgjax.data.image_files import ImageFiles
from dgjax.data.reader import ArrayReader
from dgjax.errors import InputError
from dgjax.model import Model
from dgjax.nets import fixed_scaling
from dgjax.nets.pretrained import PRETRAINED
from dgjax.presets import FEATURE_RECIPE, IMAGE_RECIPE

_EPOCHS = 25
_FEWEST_STEPS = 500
# Safe for unknown images: a mirror turns some classes, such as digits and letters, into others.
_GENTLE_AUGMENTATION = {"augment.flip": False, "augment.shift": 0.07}
# Half the time of the runner's width: 10,000 small images take about two minutes on a CPU.
_CNN_WIDTH = 16
# Small steps, so that a pretrained encoder keeps what it knows. A transformer needs the smallest.
_FINE_TUNING_RECIPE = FEATURE_RECIPE | {"optimizer.learning_rate": 3e-4}
_TRANSFORMER_RATE = {"optimizer.learning_rate": 2e-5}
# `pmap` never frees a compiled program, and hundreds of fits, as in a grid search, would use up the
# process's memory maps.
_FITS_BETWEEN_CLEARS = 25
_fit_numbers = itertools.count(1)
_STORED_DTYPES = (np.float32, np.uint8)


class DualGraphClassifier(ClassifierMixin, BaseEstimator):
    """Learns from labels that may be wrong, on features [n, d] or images [n, h, w, channels].

    Images may also be `dgjax.data.image_files.ImageFiles`, which are read from disk as needed.

    Args:
      method: Any name in `dgjax.methods.METHODS`.
      encoder: Any name in `dgjax.nets.ENCODERS`, or a Flax module. `auto` is `cnn` for images and
        `mlp` for features. A pretrained encoder is fine-tuned.
      steps: Training steps; by default 25 epochs, and at least 500 steps.
      batch_size: Rows per step.
      settings: Any other config keys, such as `{"augment.flip": True}`.
      random_state: The seed. The same seed gives the same model.
      verbose: Show a progress bar.

    Attributes:
      classes_: The sorted labels, in the order of `predict_proba`'s columns.
      audit_: A `dgjax.Audit` of the training labels, or None if the method makes none.
      beliefs_: The noise rate, transition matrix or selection that the method worked with, as a
        `dgjax.base.Beliefs`. It is not saved.
      model_: The trained `dgjax.Model`.
    """

    def __init__(
        self,
        method: str = "dualgraph",
        encoder: str | nn.Module = "auto",
        *,
        steps: int | None = None,
        batch_size: int = 128,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.encoder = encoder
        self.steps = steps
        self.batch_size = batch_size
        self.settings = settings
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: ArrayLike | ImageFiles, y: ArrayLike, *, trusted: ArrayLike | None = None
    ) -> DualGraphClassifier:
        """Trains a new model. `trusted` marks, as bool [n], the labels known to be right."""
        inputs: Any
        if isinstance(X, ImageFiles):
            inputs, given = X, validate_data(self, y=y)
            check_consistent_length(X.paths, given)
            self.n_features_in_ = X.shape[1]
        else:
            inputs, given = validate_data(self, X, y, allow_nd=True, dtype=_STORED_DTYPES)
        inputs = with_channels_last(inputs, "X")
        if inputs.ndim == 4:
            limits.check_image_size(*inputs.shape[1:3])
        check_classification_targets(given)
        classes, labels = np.unique(given, return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"Training needs two classes or more, but got one class: {classes[0]}."
            )
        limits.check_classes(len(classes))
        known = np.flatnonzero(as_mask(trusted, len(labels), "trusted"))
        config = self._config(inputs)
        module = None if isinstance(self.encoder, str) else self.encoder
        scaling = fixed_scaling(build_encoder(config, module), inputs)
        reader = ArrayReader(inputs, labels, known, labels[known], scaling=scaling)
        task = reader.task(len(classes), config.steps, config.batch_size)
        if next(_fit_numbers) % _FITS_BETWEEN_CLEARS == 0:
            jax.clear_caches()
        trainer = build_trainer(config, task, reader, module)
        method = trainer.method
        with tqdm(total=config.steps, unit="step", disable=not self.verbose) as bar:
            for last in trainer.run(trainer.init()):
                bar.update(last.done - bar.n)
        predictor = trainer.export(last.state)
        self.classes_ = classes
        self.model_ = Model(
            config, task, classes.tolist(), reader.mapper.scaling, predictor, module
        )
        self.model_.note_framing(inputs)
        self.beliefs_ = jax.device_get(method.beliefs(last.state))
        self.audit_: Audit | None = None
        if method.audit:
            trust = method.audit(last.state, reader, np.arange(len(labels)))
            self.audit_ = Audit.from_trust(trust, classes)
        return self

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The log-probability of each true class, [n, c]."""
        check_is_fitted(self, "model_")
        inputs: Any = X
        if not isinstance(X, ImageFiles):
            inputs = validate_data(self, X, reset=False, allow_nd=True, dtype=_STORED_DTYPES)
        log_probs = self.model_.log_probs(with_channels_last(inputs, "X"))
        return log_softmax(log_probs.astype(float), axis=1)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each true class, [n, c]."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class of each row, [n]."""
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def save(self, folder: str | os.PathLike) -> None:
        """Writes the fitted classifier and its audit, as JSON and safetensors."""
        check_is_fitted(self, "model_")
        names = getattr(self, "feature_names_in_", None)
        notes = {"feature_names": None if names is None else names.tolist()}
        arrays = {}
        if self.audit_:
            arrays = self.audit_._asdict()
            arrays["suggested"] = np.searchsorted(arrays.pop("classes"), arrays["suggested"])
        self.model_.notes |= notes
        self.model_.extras |= arrays
        self.model_.save(folder)

    @classmethod
    def load(
        cls, folder: str | os.PathLike, *, encoder: nn.Module | None = None
    ) -> DualGraphClassifier:
        """Reads what `save` or a run wrote. Pass `encoder` if it was a module of your own."""
        model = Model.load(folder, encoder=encoder)
        config, settings = model.config, model.settings()
        for key in ("method", "encoder.name", "steps", "batch_size", "seed"):
            del settings[key]
        loaded = cls(
            config.method,
            encoder or config.encoder.name,
            steps=config.steps,
            batch_size=config.batch_size,
            settings=settings,
            random_state=config.seed,
        )
        loaded.model_, loaded.classes_, loaded.audit_ = model, np.array(model.classes), None
        loaded.n_features_in_ = model.task.input_shape[0]
        if names := model.notes.get("feature_names"):
            loaded.feature_names_in_ = np.array(names, object)
        if arrays := {name: model.extras[name] for name in Audit._fields if name in model.extras}:
            named: dict[str, Any] = {
                "classes": loaded.classes_,
                "suggested": loaded.classes_[arrays["suggested"]],
                "noise_rate": arrays["noise_rate"].item(),
            }
            loaded.audit_ = Audit(**{**arrays, **named})
        return loaded

    def _config(self, inputs: Any) -> ConfigDict:
        recipe = FEATURE_RECIPE if inputs.ndim == 2 else IMAGE_RECIPE
        if isinstance(self.encoder, str) and self.encoder in PRETRAINED:
            recipe = _FINE_TUNING_RECIPE | (_TRANSFORMER_RATE if self.encoder == "dinov2" else {})
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        steps = self.steps
        if steps is None:
            steps = max(_FEWEST_STEPS, _EPOCHS * len(inputs) // max(self.batch_size, 1))
        own = {"method": self.method, "steps": steps, "batch_size": self.batch_size, "seed": seed}
        if isinstance(self.encoder, str) and self.encoder != "auto":
            own["encoder.name"] = self.encoder
        if inputs.ndim > 2 and self.encoder in ("auto", "cnn"):
            own["encoder.width"] = _CNN_WIDTH
        return configure(recipe | _GENTLE_AUGMENTATION | own | dict(self.settings or {}))
