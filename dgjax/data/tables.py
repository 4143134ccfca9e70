"""Delimited text tables as people and spreadsheets save them."""

import csv
import dataclasses
import io
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from dgjax.errors import InputError

_SEPARATORS = ",;\t|"
_MAX_ROWS_ABOVE_HEADER = 50


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells as text, without outer spaces, and the line of the file on which each row ends."""

    path: Path
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]

    def has(self, name: str) -> bool:
        """Whether a column has this name, whatever its case and spacing."""
        return _plain(name) in map(_plain, self.header)

    def names_other_than(self, names: Sequence[str]) -> list[str]:
        """The names of the remaining columns."""
        known = {"", *map(_plain, names)}
        return [title for title in self.header if _plain(title) not in known]

    def column(self, name: str) -> list[str]:
        """The cells of the one column with this name."""
        found = [i for i, title in enumerate(self.header) if _plain(title) == _plain(name)]
        if len(found) != 1:
            raise InputError(
                f"{self.path} has {len(found) or 'no'} columns named {name!r}; "
                f"its columns are {', '.join(filter(None, self.header))}."
            )
        return [row[found[0]] for row in self.rows]


def read_table(path: Path, header_names: Sequence[str]) -> Table:
    """Reads a UTF-8 table of two or more columns, passing over a title and empty rows.

    The header is the first row that holds one of `header_names`, and the separator is whichever of
    comma, semicolon, tab and bar makes it so.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'.") from error
    if not text.strip():
        raise InputError(f"{path} is empty.")
    header_line, separator, header = _find_header(path, text, header_names)
    rows, lines = [], []
    for line, cells in _rows(path, text, separator):
        if line <= header_line or not any(cells):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"Line {line} of {path} has {len(cells)} cells and the header has {len(header)}; "
                f"put quotes around a cell that holds {separator!r}."
            )
        rows.append(cells + [""] * (len(header) - len(cells)))
        lines.append(line)
    if not rows:
        raise InputError(f"{path} has no rows below its header.")
    return Table(path, header, rows, lines)


def _find_header(path: Path, text: str, names: Sequence[str]) -> tuple[int, str, list[str]]:
    wanted = set(map(_plain, names))
    top = "".join(itertools.islice(io.StringIO(text), _MAX_ROWS_ABOVE_HEADER + 1))
    headers = [
        (line, separator, cells)
        for separator in _SEPARATORS
        for line, cells in _rows(path, top, separator)
        if sum(map(bool, cells)) > 1 and wanted.intersection(map(_plain, cells))
    ]
    if not headers:
        raise InputError(
            f"{path} has no header: a row of two or more column names, separated by commas, "
            f"semicolons, tabs or bars, with one of {', '.join(names)}."
        )
    return min(headers, key=lambda found: (found[0], -len(found[2])))


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(
            f"Cannot read {path} at line {reader.line_num}; is a quote left open? ({error})"
        ) from error


def _plain(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())
