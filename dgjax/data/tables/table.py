"""A table of any format, as columns of text."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from dgjax.data.csv_files import from_text
from dgjax.data.tables.names import plain
from dgjax.errors import InputError, listed


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells as text, without outer spaces. An empty cell is the empty text.

    Attributes:
        path: The file, or a name for a table that is in none.
        header, cells: The name and the cells of each column.
        lines: The line of the file on which each row ends.
        first_lines: Where each begins, which is earlier if a cell holds a line break.
        widths: How many cells each row had before it was filled up.
        separator, encoding: Of a text file.
        sheet: Of a workbook.
        modified: When the file had last been written, in nanoseconds.
        opaque: By position, the types of the columns that cannot be text. Their cells are empty.
    """

    path: Path
    header: Sequence[str]
    cells: Sequence[pa.ChunkedArray]
    lines: Sequence[int]
    first_lines: Sequence[int]
    widths: np.ndarray
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    modified: int = 0
    opaque: Mapping[int, str] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def has(self, name: str) -> bool:
        """Whether a column has this name, whatever its case and spacing."""
        return plain(name) in map(plain, self.header)

    def names_other_than(self, names: Sequence[str]) -> list[str]:
        """The names of the remaining columns."""
        known = {"", *map(plain, names)}
        return [title for title in self.header if plain(title) not in known]

    def position(self, name: str, *, exact_wins: bool = False) -> int:
        """The place of the one column with this name. `exact_wins` tells `x` from `X`."""
        if exact_wins and self.header.count(name) == 1:
            return self.header.index(name)
        found = [i for i, title in enumerate(self.header) if plain(title) == plain(name)]
        if len(found) != 1:
            raise InputError(
                f"{self.path} has {len(found) or 'no'} columns named {name!r}; "
                f"its columns are {listed(filter(None, self.header), 30)}."
            )
        return found[0]

    def column(self, name: str) -> list[str]:
        """The cells of the one column with this name."""
        return self.texts(self.position(name))

    def texts(self, position: int) -> list[str]:
        """The cells of a column, less the mark that kept one from running as a formula."""
        self.check_readable(position)
        return [from_text(cell) for cell in self.cells[position].to_pylist()]

    def check_readable(self, position: int) -> None:
        """Refuses a column of bytes, records or uneven lists."""
        if position in self.opaque:
            raise InputError(
                f"The column {self.header[position]!r} of {self.path} is of type "
                f"{self.opaque[position]}; it must hold numbers, dates or text."
            )

    def head(self, rows: int) -> Table:
        """The first rows."""
        cells = [column[:rows] for column in self.cells]
        by_row = {name: getattr(self, name)[:rows] for name in ("lines", "first_lines", "widths")}
        return dataclasses.replace(self, cells=cells, **by_row)

    def place(self, row: int) -> str:
        """Where a row is, for the start of a message."""
        return f"{'Line' if self.separator else 'Row'} {self.lines[row]} of {self.path}"
