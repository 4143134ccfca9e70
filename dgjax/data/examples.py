"""A user's examples as they lie on disk: named, perhaps labelled, and not yet turned to numbers."""

import dataclasses
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dgjax.data.tables import Table

_CHECKED_ROWS = 2000


class Reading(NamedTuple):
    """How to read a table. The commands' options have the same names."""

    label_column: str | None = None
    id_column: str | None = None
    image_root: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    exact_labels: bool = False
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclasses.dataclass(frozen=True)
class Examples:
    """n examples, which are image `files`, an `array`, or else the `columns` of a `table`.

    Attributes:
        name: Of the source, for messages.
        ids, labels: `[n]` Python strings. A missing label is "".
        files: `[n]` paths.
        array: As `Split.inputs`.
        origin: The encoder that made the array, if `dgjax embed` did.
        table: Where the examples were listed, one to a row.
        columns: The positions in it of the columns that may be features.
        id_column, label_column: The positions of those columns.
        test: The test split.
    """

    name: str
    ids: np.ndarray
    labels: np.ndarray
    files: np.ndarray | None = None
    array: np.ndarray | None = None
    origin: str = ""
    table: Table | None = None
    columns: Sequence[int] = ()
    id_column: int | None = None
    label_column: int | None = None
    test: Examples | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def rows_checksum(self) -> str:
        """Of the contents in their order, less the labels, if the ids are only row numbers."""
        if self.files is not None or self.id_column is not None:
            return ""
        if self.table is None:
            numbered = (self.ids == strings(range(len(self)))).all()
            return f"{zlib.crc32(np.ascontiguousarray(self.array).data):08x}" if numbered else ""
        step = 1 + len(self) // _CHECKED_ROWS
        kept = (cells for i, cells in enumerate(self.table.cells) if i != self.label_column)
        # Sorted, since the columns' order makes no difference.
        columns = sorted(repr(cells[::step].to_pylist()) for cells in kept)
        return f"{zlib.crc32(repr(columns).encode()):08x}"

    @property
    def are_images(self) -> bool:
        return self.files is not None or (self.array is not None and self.array.ndim > 2)


def strings(values: Sequence[object] | np.ndarray) -> np.ndarray:
    """An array of Python strings, in which one long name does not widen all the others."""
    return np.fromiter(map(str, values), object, len(values))
