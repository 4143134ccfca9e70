"""Turns a table's columns into features, and later tables' columns into the same features."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dgjax.data.cells import read_categories
from dgjax.data.table_columns import Column, ColumnReader
from dgjax.data.tables import Table
from dgjax.data.tables.names import is_blank, is_id_name, plain
from dgjax.errors import InputError, listed


@dataclasses.dataclass(frozen=True)
class TableEncoding:
    """The columns that are features, sorted by name so that their order in a file is nothing."""

    columns: Sequence[Column]

    @classmethod
    def fit(
        cls,
        table: Table,
        positions: Sequence[int],
        notes: list[str],
        *,
        chosen: bool = False,
        decimal: str | None = None,
    ) -> tuple[TableEncoding, np.ndarray]:
        """Learns the columns at `positions`, and returns their features too.

        Ids and columns that say nothing are left out and named in `notes`. If the
        user has `chosen` the columns, they are kept wherever that is possible.
        """
        reader = ColumnReader(table, positions, decimal)
        columns, left_out = [], collections.defaultdict(list)
        for position in positions:
            name = table.header[position]
            if not name and not _has_text(table.cells[position]):
                continue  # after a separator at the end of each line
            if not chosen and (is_blank(name) or is_id_name(name)):
                found: Column | str = "ids" if name else "unnamed"
            else:
                found = reader.describe(position, chosen)
            if isinstance(found, Column):
                table.position(name, exact_wins=True)  # refuses two of one name
                columns.append(found)
            else:
                left_out[found].append(name or f"column {position + 1}")
        reasons = "; ".join(f"{listed(names)} ({why})" for why, names in left_out.items())
        if not columns:
            raise InputError(
                f"{table.path} has no column of image files, and none that can be a feature"
                + (f": {reasons}." if reasons else ".")
            )
        encoding = cls(sorted(columns, key=lambda column: (plain(column.name), column.name)))
        notes += encoding._summary()
        if reasons:
            notes.append(f"Not features: {reasons}.")
        return encoding, encoding._encode(reader, notes)

    def apply(self, table: Table, notes: list[str], *, decimal: str | None = None) -> np.ndarray:
        """The features, float32 `[n, d]`, of a table that has these columns in any order."""
        present = set(map(plain, table.header))
        if absent := [each.name for each in self.columns if plain(each.name) not in present]:
            raise InputError(f"{table.path} lacks columns that the model needs: {listed(absent)}.")
        positions = [table.position(each.name, exact_wins=True) for each in self.columns]
        return self._encode(ColumnReader(table, positions, decimal), notes)

    def to_json(self) -> list[dict[str, Any]]:
        return [column._asdict() for column in self.columns]

    @classmethod
    def from_json(cls, columns: Sequence[Mapping[str, Any]]) -> TableEncoding:
        return cls([Column(**column) for column in columns])

    def _summary(self) -> list[str]:
        def named(kind: str) -> list[str]:
            return [column.name for column in self.columns if column.kind == kind]

        kinds = {
            "numbers": named("number"),
            "dates": named("date"),
            "categories": named("category"),
        }
        parts = [f"{listed(names)} ({kind})" for kind, names in kinds.items() if names]
        return [f"Features: {'; '.join(parts)}."]

    def _encode(self, reader: ColumnReader, notes: list[str]) -> np.ndarray:
        table = reader.table
        # Filled a feature at a time, which is quick only along rows.
        features = np.zeros((sum(each.width for each in self.columns), len(table)), np.float32)
        start, empty, other = 0, [], []
        for column in self.columns:
            position = table.position(column.name, exact_wins=True)
            table.check_readable(position)
            if column.kind == "category":
                values, codes = read_categories(table.cells[position])
                known = {value: index for index, value in enumerate(column.values)}
                index = np.array([known.get(value, -1) for value in values])[codes]
                rows = np.flatnonzero(index >= 0)
                features[start + index[rows], rows] = 1
                if count := len(table) - len(rows):
                    other.append(f"{column.name} ({count})")
            else:
                numbers = reader.quantities(position, column)
                gaps = np.isnan(numbers)
                features[start] = np.where(gaps, 0, numbers - column.centre)
                if column.gaps:
                    features[start + 1] = gaps
                if count := int(gaps.sum()):
                    empty.append(f"{column.name} ({count})")
            start += column.width
        if empty:
            notes.append(f"Missing values count as the column's median: {listed(empty)}.")
        if other:
            notes.append(f"Rare or new categories count as 'other': {listed(other)}.")
        return np.ascontiguousarray(features.T)


def _has_text(cells: pa.ChunkedArray) -> bool:
    return cells.unique().to_pylist() != [""]
