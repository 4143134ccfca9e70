"""A trained model, and its folder: JSON and safetensors, so that loading runs no code."""

import contextlib
import json
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np
import safetensors.numpy
from flax import traverse_util
from ml_collections import ConfigDict

from dgjax import files
from dgjax.base import Predictor, Task
from dgjax.config import build_method, configure, essentials
from dgjax.data.image_files import ImageFiles
from dgjax.errors import InputError
from dgjax.inference import RowMapper
from dgjax.nets import ENCODERS
from dgjax.scaling import Scaling

FORMAT_VERSION = 1
_DESCRIPTION, _ARRAYS = "model.json", "arrays.safetensors"
_LITTER = {".DS_Store", "Thumbs.db"}  # left by file browsers


class Model:
    """All that prediction needs.

    Attributes:
      classes: The class names, in the order of the columns of `log_probs`.
      notes, extras: What else is saved with the model, as JSON values and as trees of arrays.
    """

    def __init__(
        self,
        config: ConfigDict,
        task: Task,
        classes: Sequence[Any],
        scaling: Scaling,
        predictor: Predictor,
        encoder: nn.Module | None = None,
    ) -> None:
        self.config, self.task, self.classes = config, task, tuple(classes)
        self.scaling, self.predictor, self.encoder = scaling, predictor, encoder
        self.notes: dict[str, Any] = {}
        self.extras: dict[str, Any] = {}
        self._compile()

    def log_probs(self, inputs: np.ndarray) -> np.ndarray:
        """Log-probabilities [n, c] of inputs [n, ...] that are stored like the training data."""
        if inputs.shape[1:] != self.task.input_shape or not len(inputs):
            raise InputError(
                f"The model takes one or more inputs of shape {self.task.input_shape}, "
                f"but got {len(inputs)} of shape {inputs.shape[1:]}."
            )
        if inputs.dtype.kind == "f" and not np.isfinite(inputs).all():
            raise InputError("The inputs have NaN or infinite values.")
        return self._mapper.map(self._predict, self.predictor, inputs)

    def note_framing(self, inputs: np.ndarray | ImageFiles) -> None:
        """Keeps how training cropped its `inputs`, if they were files, to crop new ones alike."""
        if isinstance(inputs, ImageFiles):
            kept = {
                key: getattr(inputs.framing, key) for key in ("size", "resize", "interpolation")
            }
            self.notes["preparation"] = {"kind": "crops", **kept}

    def settings(self) -> dict[str, Any]:
        """The config's keys that made the model, less those that say where its data lay."""
        kept = essentials(self.config).items()
        return {key: value for key, value in kept if not key.startswith(("data.", "noise."))}

    def save(self, folder: str | os.PathLike) -> None:
        """Writes the folder. It may replace another model's, but never one with other files."""
        folder = Path(folder)
        check_replaceable(folder)
        tree = {
            "predictor": self.predictor,
            "scaling": self.scaling._asdict(),
            "extras": self.extras,
        }
        arrays = traverse_util.flatten_dict(tree, sep="/").items()
        stored = safetensors.numpy.save(
            {name: np.asarray(each, order="C") for name, each in arrays}
        )
        description = {
            "format_version": FORMAT_VERSION,
            "arrays_crc32": zlib.crc32(stored),
            "classes": self.classes,
            "task": self.task._asdict(),
            "config": self.settings(),
            "own_encoder": self.encoder is not None or self.config.encoder.name not in ENCODERS,
            "notes": self.notes,
        }
        with files.replacing_folder(folder) as draft:
            (draft / _DESCRIPTION).write_text(json.dumps(description, indent=2))
            (draft / _ARRAYS).write_bytes(stored)

    @classmethod
    def load(cls, folder: str | os.PathLike, *, encoder: nn.Module | None = None) -> Model:
        """Reads a model. If it was trained on your own Flax module, pass that as `encoder`."""
        folder = files.last_whole(Path(folder))
        if not (folder / _DESCRIPTION).is_file():
            raise FileNotFoundError(f"{folder} is not a model's folder: it has no {_DESCRIPTION}.")
        with _blaming(folder):
            description = json.loads((folder / _DESCRIPTION).read_bytes())
            is_newer = (version := description["format_version"]) > FORMAT_VERSION
        if is_newer:
            raise InputError(
                f"{folder} has model format {version}, and this dgjax reads up to "
                f"{FORMAT_VERSION}; upgrade dgjax."
            )
        with _blaming(folder):
            config = configure(description["config"])
            needs_encoder = description["own_encoder"] or config.encoder.name not in ENCODERS
        # A file never chooses which code is imported.
        if needs_encoder and encoder is None:
            raise InputError(f"The model in {folder} has an encoder of its own; pass `encoder=`.")
        with _blaming(folder):
            tree = _read_arrays(folder / _ARRAYS, description["arrays_crc32"])
            task = Task(**description["task"])
            task = task._replace(input_shape=tuple(task.input_shape))
            if len(classes := description["classes"]) != task.num_classes:
                raise ValueError(f"it names {len(classes)} of its {task.num_classes} classes")
            scaling = Scaling(**tree["scaling"])
            model = cls(config, task, classes, scaling, tree["predictor"], encoder)
            model.notes, model.extras = description["notes"], tree.get("extras", {})
        return model

    def _compile(self) -> None:
        self._predict = build_method(self.config, self.task, self.encoder).predict
        self._mapper = RowMapper(self.scaling)

    # scikit-learn's parallel searches pickle models in memory, and compiled code cannot travel.
    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._compile()


def check_replaceable(folder: Path) -> None:
    """Refuses a place for a model that holds anything but another model."""
    if not folder.exists():
        return
    held = {path.name for path in folder.iterdir()} - _LITTER if folder.is_dir() else None
    if held not in (set(), {_DESCRIPTION, _ARRAYS}):
        raise InputError(f"{folder} exists and is not a model's folder; choose another.")
    if folder.samefile(Path.cwd()):
        raise InputError("A model cannot replace the current folder; name a folder inside it.")


def _read_arrays(path: Path, checksum: int) -> dict[str, Any]:
    # Safetensors alone would accept changed bytes, or the file of another model.
    if zlib.crc32(stored := path.read_bytes()) != checksum:
        raise ValueError(f"{path.name} is cut off, changed or another model's")
    return traverse_util.unflatten_dict(safetensors.numpy.load(stored), sep="/")


@contextlib.contextmanager
def _blaming(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, FileNotFoundError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"The model in {folder} is damaged: {cause}") from error
