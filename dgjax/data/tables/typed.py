"""Tables whose columns have types: Parquet files and DataFrames."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgjax.data.tables.table import Table
from dgjax.errors import InputError, naming_damage

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def read_parquet(path: Path) -> pa.Table:
    """The file's columns, in their own types."""
    from pyarrow import parquet

    with naming_damage(path, "Parquet"), path.open("rb") as file:
        typed = parquet.ParquetFile(file, page_checksum_verification=True).read()
        typed.validate(full=True)
    return typed


def from_frame(frame: Any) -> Table:
    """A pandas DataFrame as text. Its index is passed over."""
    if not len(frame):
        raise InputError("The DataFrame has no rows.")
    columns = [_of_one_type(series) for _, series in frame.items()]
    return from_arrow(pa.table(columns, list(map(str, frame.columns))), Path("the DataFrame"))


def from_arrow(typed: pa.Table, path: Path) -> Table:
    """Typed columns as text. A column of lists of one length becomes one column for each place."""
    header, cells, opaque = [], [], {}
    for title, whole in zip(typed.column_names, typed.columns, strict=True):
        for name, column in _flattened(title.strip(), whole):
            try:
                cells.append(_as_text(column))
            except pa.ArrowInvalid, pa.ArrowNotImplementedError:
                uneven = " of uneven length" * isinstance(column.type, _LISTS)
                opaque[len(cells)] = f"{column.type}{uneven}"
                cells.append(pa.chunked_array([pa.repeat("", len(column))]))
            header.append(name)
    rows, widths = range(1, len(typed) + 1), np.full(len(typed), len(header))
    return Table(path, header, cells, rows, rows, widths, opaque=opaque)


def _of_one_type(series: Any) -> pa.Array:
    with contextlib.suppress(pa.ArrowException, OverflowError):  # Python objects may mix types
        return pa.array(series)
    return pa.array(series.astype("string"))


def _flattened(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    if isinstance(column.type, _LISTS):
        lengths = pc.list_value_length(column).drop_null().unique().to_pylist()
        if len(lengths) == 1:
            for place in range(lengths[0]):
                yield f"{name}[{place}]", pc.list_element(column, place)
            return
    yield name, column


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")
