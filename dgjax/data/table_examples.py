"""Finds the roles of a table's columns: the label, the id, and an image's path or the features."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from dgjax.data import images
from dgjax.data.examples import Examples, Reading, strings
from dgjax.data.tables import Table
from dgjax.data.tables.names import is_blank, is_id_name, plain
from dgjax.errors import InputError, listed

LABEL_COLUMN = "label"
PATH_COLUMNS = ("path", "file", "file_name", "file_path", "image", "image_path")

_LABEL_WORDS = ("label", "class", "target", "category")
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|average|mean):?")
_SAMPLE_ROWS = 200


def table_examples(
    table: Table,
    reading: Reading,
    notes: list[str],
    *,
    labelled: bool | None,
    of_images: bool | None = None,
) -> Examples:
    """A row is an image if a column names image files, and otherwise features.

    Args:
        labelled: Whether to read labels; None reads them if there are any.
        of_images: Which kind of row to expect, if that is known.
    """
    label_name = reading.label_column or LABEL_COLUMN
    if labelled is None:
        labelled = bool(reading.label_column) or table.has(label_name)
    if labelled and not table.has(label_name):
        raise InputError(
            f"{table.path} has no column {label_name!r}; give --label-column one of "
            f"{listed(filter(None, table.header), 30)}."
        )
    label = table.position(label_name) if labelled else None
    table = _without_total(table, label, notes)
    labels = strings([""] * len(table) if label is None else table.texts(label))
    named = table.position(reading.id_column) if reading.id_column else None
    taken = {label, named, *(table.position(name, exact_wins=True) for name in reading.ignore)}
    free = [position for position in range(len(table.header)) if position not in taken]
    path = None if of_images is False or reading.features else _path_column(table, free)
    if path is None and (of_images or reading.image_root):
        raise InputError(
            f"{table.path} has no column of image files, such as cats/1.jpg; its columns are "
            f"{listed(filter(None, table.header), 30)}."
        )
    files = None if path is None else _files(table, path, reading.image_root)
    last_named = max((i for i, name in enumerate(table.header) if name), default=0)
    _check_widths(table, 1 + (last_named if path is None else path))
    key = next((each for each in (named, path) if each is not None), None)
    key = _id_column(table, free, bool(labelled), notes) if key is None else key
    if reading.features:
        free = list(dict.fromkeys(table.position(n, exact_wins=True) for n in reading.features))
        if label in free:
            raise InputError(f"The label column {label_name!r} cannot be one of the --features.")
    elif path is None:
        free = _without_copies(table, [each for each in free if each != key], label, notes)
    return Examples(
        str(table.path),
        strings(range(len(table)) if key is None else table.texts(key)),
        labels,
        files=files,
        table=table,
        columns=free if path is None else (),
        id_column=key,
        label_column=label,
    )


def _without_total(table: Table, label: int | None, notes: list[str]) -> Table:
    last = [column[-1].as_py() for column in table.cells]
    word = next(filter(None, last), "")
    if len(table) < 2 or not _TOTAL.fullmatch(word):
        return table
    is_value = table.cells[last.index(word)][:-1].index(word).as_py() >= 0
    if is_value or (label is not None and last[label] not in ("", word)):
        return table
    notes.append(f"Passed over the last row, {word!r}.")
    return table.head(len(table) - 1)


def _check_widths(table: Table, needed: int) -> None:
    """In a row that lacks cells, nothing says which: the others may be in the wrong columns."""
    if short := np.flatnonzero(table.widths < needed).tolist():
        raise InputError(
            f"{table.place(short[0])} has {table.widths[short[0]]} cell(s) and the header has "
            f"{len(table.header)}; is the file cut off, or is the line no row of the table?"
        )


def _path_column(table: Table, free: Sequence[int]) -> int | None:
    def names_images(position: int) -> bool:
        cells = [cell.lower() for cell in table.cells[position][:_SAMPLE_ROWS].to_pylist()]
        return 2 * sum(cell.endswith(images.SUFFIXES) for cell in cells) > sum(map(bool, cells))

    found = list(filter(names_images, free))
    usual = [each for each in found if plain(table.header[each]) in map(plain, PATH_COLUMNS)]
    if found and table.header[found[0]].lower().endswith(images.SUFFIXES):
        raise InputError(f"{table.path} has no header; add a first line that names its columns.")
    if len(found := usual or found) > 1:
        # A path beside its file name: the longer says more.
        cells = {each: table.cells[each][0].as_py() for each in found}
        longest = max(found, key=lambda each: len(cells[each]))
        if not all(cells[longest].endswith(cell) for cell in cells.values()):
            raise InputError(
                f"{table.path} names images in {listed(table.header[each] for each in found)}; "
                "--ignore all but one."
            )
        return longest
    return found[0] if found else None


def _files(table: Table, position: int, image_root: str | None) -> np.ndarray:
    root = Path(image_root).expanduser() if image_root else table.path.parent
    if not root.is_dir():
        raise InputError(f"The --image-root {root} is not a folder.")
    cells = table.texts(position)
    if "" in cells:
        raise InputError(f"{table.place(cells.index(''))} names no image.")
    files = [_file(root, cell) for cell in cells]
    if len(absent := [file for file in files if not os.path.isfile(file)]) > len(files) / 2:  # noqa: PTH113
        raise InputError(
            f"{len(absent)} of the {len(files)} images of {table.path} do not exist, such as "
            f"{absent[0]}; give their --image-root, or --id-column {table.header[position]!r} if "
            "the other columns are features."
        )
    return strings(files)


def _file(root: Path, cell: str) -> str:
    """The table may come from a system that writes slashes or accents in another way."""
    slashed = cell.replace("\\", "/")
    spellings = (cell, slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")))
    files = [os.path.join(root, each) for each in dict.fromkeys(spellings)]  # noqa: PTH118
    return files[0] if len(files) == 1 else next(filter(os.path.isfile, files), files[0])


def _id_column(table: Table, free: Sequence[int], unique: bool, notes: list[str]) -> int | None:
    """`id`, or else a column like `customer_id` or an unnamed index whose cells all differ."""

    def rank(position: int) -> int:
        name = table.header[position]
        return 0 if plain(name) == "id" else 1 if is_id_name(name) else 2 if is_blank(name) else 3

    for position in sorted((each for each in free if rank(each) < 3), key=rank):
        cells = table.cells[position]
        if len(cells.unique()) == len(table) and cells.index("").as_py() < 0:
            if rank(position) < 2 or position == 0:
                return position
        elif rank(position) == 0 and not unique:
            return position
        elif rank(position) == 0:
            notes.append(f"Some of {table.header[position]!r} are empty or repeated, so not ids.")
    return None


def _without_copies(
    table: Table, free: list[int], label: int | None, notes: list[str]
) -> list[int]:
    """A column like `class_number`, with one value for each label, would hide every wrong one."""
    if label is None:
        return free
    known = pc.not_equal(table.cells[label], "")
    labels = table.cells[label].filter(known)
    words = (*_LABEL_WORDS, plain(table.header[label]))

    def is_copy(position: int) -> bool:
        cells = table.cells[position]
        if not any(word in plain(table.header[position]) for word in words):
            return cells.equals(table.cells[label])
        pairs = pc.binary_join_element_wise(cells := cells.filter(known), labels, "\0")
        return len(pairs.unique()) == len(cells.unique()) == len(labels.unique())

    if copies := list(filter(is_copy, free)):
        notes.append(f"Not features: {listed(table.header[i] for i in copies)} (the label again).")
    return [position for position in free if position not in copies]
