"""Chooses the way from a user's examples to features that suits them and the arguments."""

from argparse import Namespace
from typing import TYPE_CHECKING

import numpy as np

from dgjax import limits
from dgjax.commands.common import note_unreadable
from dgjax.commands.preparation import Arrays, Columns, Embedded, Inputs, Preparation
from dgjax.data.examples import Examples
from dgjax.data.table_encoding import TableEncoding
from dgjax.errors import InputError

if TYPE_CHECKING:
    from dgjax.embedding import Embedder

_ENCODER_OPTIONS = ("encoder", "weights", "image_size")
# An encoder of photos has nothing to add to images as small as scikit-learn's digits.
_SMALLEST_PHOTO = 16


def features_of(
    examples: Examples, arguments: Namespace, notes: list[str]
) -> tuple[Preparation, Inputs]:
    """The features `[n, d]`, and the way to them."""
    preparation: Preparation
    option = next((name for name in _ENCODER_OPTIONS if getattr(arguments, name)), None)
    if option and not examples.are_images:
        raise InputError(
            f"--{option.replace('_', '-')} is for images, and {examples.name} has none."
        )
    if examples.files is not None or option or _are_photos(examples.array):
        preparation = Embedded(embedder_of(arguments))
        notes.append(f"Features: embeddings by {preparation.origin}.")
    elif examples.array is not None:
        preparation = Arrays(examples.array.shape[1:], examples.origin)
        if examples.are_images:
            notes.append("Features: the pixels, since these images are tiny or no 8-bit photos.")
    else:
        return _of_table(examples, arguments, notes)
    inputs = preparation.apply(examples, notes)
    note_unreadable(examples, inputs.readable, notes, "Left out")
    return preparation, inputs


def embedder_of(arguments: Namespace) -> Embedder:
    """The frozen encoder that the options for images choose."""
    if size := arguments.image_size:
        limits.check_image_size(size, size)
    from dgjax import embedding, runtime  # JAX, which the audit of a table never loads

    runtime.tune_process()
    name = arguments.encoder or embedding.DEFAULT
    return embedding.Embedder(name, image_size=size, weights=arguments.weights or None)


def _of_table(examples: Examples, arguments: Namespace, notes: list[str]) -> tuple[Columns, Inputs]:
    table, key = examples.table, examples.id_column
    assert table is not None
    encoding, features = TableEncoding.fit(
        table, examples.columns, notes, chosen=bool(arguments.features), decimal=arguments.decimal
    )
    order = [name for position in examples.columns if (name := table.header[position])]
    columns = Columns(encoding, order, None if key is None else table.header[key])
    return columns, Inputs.of_all(features)


def _are_photos(array: np.ndarray | None) -> bool:
    if array is None or array.ndim != 4 or array.shape[-1] not in (1, 3):
        return False
    return min(array.shape[1:3]) >= _SMALLEST_PHOTO and 0 <= array.min() <= array.max() <= 255
