"""A model together with the way from a user's files to its inputs."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from tqdm import tqdm

from dgjax.commands.preparation import Arrays, AsTrained, Columns, Crops, Embedded, Preparation
from dgjax.data.arrays import as_inputs
from dgjax.data.examples import Examples, Reading, strings
from dgjax.data.own_data import file_examples, open_data
from dgjax.data.table_encoding import TableEncoding
from dgjax.data.table_examples import table_examples
from dgjax.data.tables import from_frame
from dgjax.embedding import Embedder
from dgjax.errors import InputError, listed
from dgjax.model import Model

_VALUES_AT_ONCE = 2**24
# Pixels from 0 to 1, or standardised ones, spread less than this; pixels from 0 to 255 more.
_LEAST_BYTE_SPREAD = 2.0

logger = logging.getLogger(__name__)


class Predictions(NamedTuple):
    """The verdict on n examples. An unreadable image has the label "" and NaN for its numbers.

    Attributes:
        ids, labels: `[n]` strings.
        confidence: `[n]`, the probability of that label.
        probabilities: `[n, c]`, in the order of the model's `classes`.
    """

    ids: np.ndarray
    labels: np.ndarray
    confidence: np.ndarray
    probabilities: np.ndarray


@dataclasses.dataclass(frozen=True)
class FittedModel:
    """What `dgjax fit` saves. It needs neither the network nor the training data."""

    model: Model
    preparation: Preparation

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names."""
        return tuple(map(str, self.model.classes))

    def predict(self, data: Any, **options: Any) -> Predictions:
        """Labels examples, and logs what it had to assume about them.

        Args:
            data: The path of any DATA of `dgjax predict`; a list of image paths; a pandas
                DataFrame; or an array of features, of images, or of a table's columns in order.
            options: For a table, those of the command: `image_root`, `id_column`, `decimal`...
        """
        notes: list[str] = []
        reading = Reading(**options)
        predictions = self.predict_examples(self.open(data, reading, notes), notes, reading.decimal)
        for note in notes:
            logger.warning("%s", note)
        return predictions

    def open(self, data: Any, reading: Reading, notes: list[str]) -> Examples:
        """The examples in any `data` of `predict`."""
        way = self.preparation
        of_images = isinstance(way, Embedded) or len(self.model.task.input_shape) > 1
        names = way.order if isinstance(way, Columns) else getattr(way, "names", ())
        if isinstance(data, str | os.PathLike):
            examples = open_data(
                Path(data), reading, notes, labelled=False, of_images=of_images, header_names=names
            )
        elif isinstance(data, pd.DataFrame):
            table = from_frame(data)
            examples = table_examples(table, reading, notes, labelled=False, of_images=of_images)
        elif not len(data):
            raise InputError("There is nothing to predict: the data is empty.")
        elif isinstance(next(iter(data)), str | os.PathLike):
            return file_examples(list(data))
        elif isinstance(way, Columns):
            return self.open(_frame(data, names), reading, notes)
        else:
            array = as_inputs(np.asarray(data), "The array")
            ids = strings(range(len(array)))
            return Examples("the array", ids, strings([""] * len(ids)), array=array)
        key, table_read = getattr(way, "id_column", None), examples.table
        if key and table_read and table_read.has(key) and not reading.id_column:
            return dataclasses.replace(examples, ids=strings(table_read.column(key)))
        return examples

    def predict_examples(
        self, examples: Examples, notes: list[str], decimal: str | None = None
    ) -> Predictions:
        """Labels examples that are already open."""
        inputs, readable = self.preparation.apply(examples, notes, decimal)
        probabilities = np.full((len(examples), len(self.classes)), np.nan, np.float32)
        rows = np.flatnonzero(readable)
        size = max(_VALUES_AT_ONCE // int(np.prod(self.model.task.input_shape)), 1)
        with tqdm(desc="Predicting", total=len(rows), leave=False, disable=None, delay=1) as bar:
            for start in range(0, len(rows), size):
                log_probs = self.model.log_probs(inputs[start : start + size])
                probabilities[rows[start : start + size]] = softmax(log_probs, axis=1)
                bar.update(len(log_probs))
        labels = np.where(readable, strings(self.classes)[probabilities.argmax(axis=1)], "")
        return Predictions(examples.ids, labels, probabilities.max(axis=1), probabilities)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the model's folder, with the preparation among its notes and arrays."""
        saved = self.model.notes.get("preparation")  # crops are noted by the model itself
        match way := self.preparation:
            case Columns():
                saved = {"kind": "columns", **vars(way), "encoding": way.encoding.to_json()}
            case Embedded(embedder):
                saved = {
                    "kind": "embedded",
                    "name": embedder.name,
                    "image_size": embedder.image_size,
                }
                self.model.extras["embedder"] = embedder.variables
            case Arrays():
                saved = {"kind": "arrays", **vars(way)}
        self.model.notes["preparation"] = saved
        self.model.save(folder)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> FittedModel:
        """Reads what `dgjax fit`, `dgjax train` or `DualGraphClassifier.save` wrote."""
        folder = Path(folder).expanduser()
        if (folder / "config.json").is_file():  # a run's workdir
            folder /= "model"
        model = Model.load(folder)
        try:
            return cls(model, _preparation(model))
        except (KeyError, TypeError) as error:
            raise InputError(f"The model in {folder} is damaged: {error!r}") from error


def _preparation(model: Model) -> Preparation:
    if not (saved := dict(model.notes.get("preparation") or {})):
        shape, scaling = model.task.input_shape, model.scaling
        takes_bytes = shape[2:] in ((1,), (3,)) and bool(scaling.spread.max() > _LEAST_BYTE_SPREAD)
        return AsTrained(shape, scaling.centre, model.notes.get("feature_names") or (), takes_bytes)
    kind = saved.pop("kind")
    if kind == "columns":
        return Columns(TableEncoding.from_json(saved.pop("encoding")), **saved)
    if kind == "embedded":
        return Embedded(Embedder(**saved, variables=model.extras["embedder"]))
    return Crops(**saved) if kind == "crops" else Arrays(**saved)


def _frame(rows: Any, names: Sequence[str]) -> pd.DataFrame:
    frame = pd.DataFrame(rows)
    if not isinstance(frame.columns, pd.RangeIndex):  # records, with names of their own
        return frame
    if frame.shape[1] != len(names):
        raise InputError(
            f"The model takes the {len(names)} columns {listed(names)}, not {frame.shape[1]}."
        )
    return frame.set_axis(list(names), axis=1)
