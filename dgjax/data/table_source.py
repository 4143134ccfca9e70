"""A table of features or of image paths as a run's data, read as the commands read it."""

import logging
from pathlib import Path

import numpy as np

from dgjax.data import cache
from dgjax.data.dataset import Dataset, Split
from dgjax.data.examples import Reading
from dgjax.data.own_data import open_data
from dgjax.data.table_encoding import TableEncoding
from dgjax.data.tables import EXCEL_SUFFIXES, PARQUET_SUFFIXES
from dgjax.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt", *EXCEL_SUFFIXES, *PARQUET_SUFFIXES)

logger = logging.getLogger(__name__)


def load_table(path: Path, image_size: int | None) -> Dataset:
    """The rows that have a label, all for training. The classes are the sorted labels."""
    notes: list[str] = []
    examples = open_data(path, Reading(), notes)
    rows = np.flatnonzero(examples.labels != "")
    if not len(rows):
        raise InputError(f"No row of {path} has a label.")
    if unlabelled := len(examples) - len(rows):
        notes.append(f"Left out {unlabelled} row(s) of {path} without a label.")
    names = examples.labels[rows].tolist()
    classes = sorted(set(names), key=int if all(map(str.isdecimal, names)) else str)
    index = {name: label for label, name in enumerate(classes)}
    labels, ids = [index[name] for name in names], examples.ids[rows].tolist()
    if examples.files is None:
        assert examples.table is not None
        _, features = TableEncoding.fit(examples.table, examples.columns, notes)
        train = Split(features[rows], np.array(labels, np.int32), np.array(ids))
        dataset = Dataset(tuple(classes), train, None)
    else:
        files = examples.files[rows].tolist()
        splits = {"train": list(map(cache.Example, ids, labels, files, strict=True))}
        fingerprint = cache.fingerprint([str(path), *files])
        dataset = cache.load_decoded(
            str(path.resolve()), fingerprint, classes, lambda: splits, image_size
        )
    for note in notes:
        logger.warning("%s", note)
    return dataset
