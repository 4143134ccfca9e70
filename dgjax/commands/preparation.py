"""The ways from examples to a model's inputs. Each is saved with the model, and replayed."""

import dataclasses
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dgjax.commands import pixels
from dgjax.data import images
from dgjax.data.examples import Examples
from dgjax.data.image_files import Framing, ImageFiles
from dgjax.data.table_columns import Column
from dgjax.data.table_encoding import TableEncoding
from dgjax.data.table_examples import LABEL_COLUMN
from dgjax.data.tables import Table
from dgjax.data.tables.names import plain
from dgjax.errors import InputError, listed

if TYPE_CHECKING:
    from dgjax.embedding import Embedder


class Inputs(NamedTuple):
    """`values` for the examples that the bool `readable` `[n]` marks."""

    values: Any
    readable: np.ndarray

    @classmethod
    def of_all(cls, values: np.ndarray) -> Inputs:
        return cls(values, np.ones(len(values), bool))


@dataclasses.dataclass(frozen=True)
class Columns:
    """A table's columns. `order` names all that could have been features, as the table had them."""

    encoding: TableEncoding
    order: Sequence[str]
    id_column: str | None

    def apply(self, examples: Examples, notes: list[str], decimal: str | None = None) -> Inputs:
        if examples.table is None:
            names = listed(column.name for column in self.encoding.columns)
            raise InputError(f"The model takes a table with {names}, and {examples.name} is none.")
        return Inputs.of_all(self.encoding.apply(examples.table, notes, decimal=decimal))


@dataclasses.dataclass(frozen=True)
class Embedded:
    """Images through a frozen encoder."""

    embedder: Embedder

    @property
    def origin(self) -> str:
        """Names the encoder, its image size and its weights."""
        import jax

        checksum = 0
        for leaf in jax.tree.leaves(self.embedder.variables):
            checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
        return f"{self.embedder.name} at {self.embedder.image_size} px (weights {checksum:08x})"

    def apply(self, examples: Examples, notes: list[str], decimal: str | None = None) -> Inputs:
        if examples.files is not None:
            values, readable = self.embedder.embed_files(examples.files, progress=True)
            return Inputs(values if readable.all() else values[readable], readable)
        if examples.array is not None and examples.are_images:
            return Inputs(*self.embedder.embed_arrays(examples.array, progress=True))
        if examples.array is None or not examples.origin:
            raise InputError(f"The model takes images, and {examples.name} has none.")
        _check_origin(examples, self.origin)
        return Inputs.of_all(examples.array)


@dataclasses.dataclass(frozen=True)
class Arrays:
    """Arrays of one `shape`, each flattened to a row of features."""

    shape: Sequence[int]
    origin: str = ""

    def apply(self, examples: Examples, notes: list[str], decimal: str | None = None) -> Inputs:
        if examples.array is None or examples.array.shape[1:] != tuple(self.shape):
            shape = ", ".join(map(str, self.shape))
            found = "none" if examples.array is None else list(examples.array.shape)
            hint = f" Run dgjax embed first, with {self.origin}." * bool(self.origin)
            raise InputError(
                f"The model takes an array [n, {shape}], and {examples.name} has {found}.{hint}"
            )
        _check_origin(examples, self.origin)
        return Inputs.of_all(
            examples.array.reshape(len(examples), -1).astype(np.float32, copy=False)
        )


@dataclasses.dataclass(frozen=True)
class Crops:
    """Image files as squares, for an encoder that was trained on them. See `ImageFiles`."""

    size: int
    resize: int
    interpolation: str

    def apply(self, examples: Examples, notes: list[str], decimal: str | None = None) -> Inputs:
        if examples.files is None:
            framing = Framing(self.size, self.resize, self.interpolation)
            return Inputs.of_all(
                pixels.redrawn(examples, lambda image: framing.crop(image.convert("RGB")))
            )
        readable = pixels.find_readable(examples.files)
        options: dict[str, Any] = {"resize": self.resize, "interpolation": self.interpolation}
        return Inputs(ImageFiles(examples.files[readable], self.size, **options), readable)


@dataclasses.dataclass(frozen=True)
class AsTrained:
    """Inputs of one `shape`, as `dgjax train` or the classifier took them.

    Attributes:
        centre: Of each feature or channel in training.
        names: Of the features, if they had any.
        takes_bytes: Whether they were grey or RGB images with pixels from 0 to 255.
    """

    shape: Sequence[int]
    centre: np.ndarray
    names: Sequence[str]
    takes_bytes: bool

    def apply(self, examples: Examples, notes: list[str], decimal: str | None = None) -> Inputs:
        if examples.array is not None and examples.array.shape[1:] == tuple(self.shape):
            return Inputs.of_all(examples.array)
        if len(self.shape) == 1 and examples.files is None and examples.table is not None:
            return Inputs.of_all(self._features(examples.table, examples.columns, notes, decimal))
        if not (self.takes_bytes and examples.are_images):
            return Arrays(self.shape).apply(examples, notes)  # which names the two shapes
        shape = images.Shape(*self.shape)
        if examples.files is None:
            return Inputs.of_all(
                pixels.redrawn(examples, lambda image: images.to_array(image, shape))
            )
        readable = pixels.find_readable(examples.files)
        return Inputs(pixels.Decoded(examples.files[readable], shape), readable)

    def _features(
        self, table: Table, free: Sequence[int], notes: list[str], decimal: str | None
    ) -> np.ndarray:
        names = self.names or [
            name for i in free if (name := table.header[i]) and plain(name) != LABEL_COLUMN
        ]
        if len(names) != len(self.centre):
            raise InputError(
                f"The model takes {len(self.centre)} unnamed features, and {table.path} has "
                f"{len(names)} columns besides its id and label; --ignore the others."
            )
        columns = [Column(name, "number", at) for name, at in zip(names, self.centre, strict=True)]
        return TableEncoding(columns).apply(table, notes, decimal=decimal) + self.centre


Preparation = Columns | Embedded | Arrays | Crops | AsTrained


def _check_origin(examples: Examples, origin: str) -> None:
    if origin and examples.origin and examples.origin != origin:
        raise InputError(
            f"The model takes embeddings by {origin}, and those of {examples.name} are by "
            f"{examples.origin}."
        )
