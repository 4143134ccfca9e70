"""Decoded images, written once and memory-mapped from then on."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from dgjax import limits
from dgjax.data import images
from dgjax.data.dataset import Dataset, Split
from dgjax.errors import InputError
from dgjax.files import cache_dir, replacing_folder

# Raise it when the layout or the decoding changes, and older entries are written again.
_VERSION = 1

logger = logging.getLogger(__name__)


class Example(NamedTuple):
    """An image that is still encoded."""

    id: str
    label: int
    file: str | BinaryIO


Splits = Mapping[str, Sequence[Example]]  # "train", and perhaps "test"


def load_decoded(
    source: str,
    fingerprint: str,
    classes: Sequence[str],
    examples: Callable[[], Splits],
    image_size: int | None,
) -> Dataset:
    """The decoded images of a source, from the cache where it has them.

    Args:
        source: Names the source, in messages and in the cache. It has one entry per image size.
        fingerprint: Any text that changes when the source does, upon which the entry is replaced.
        classes: The class names.
        examples: Called only if the images have to be decoded.
        image_size: The side of the stored squares, or None for `images.common_shape` to choose.
    """
    limits.check_classes(len(classes))
    entry = cache_dir() / "images" / _digest(f"{source}\n{image_size}")
    stamp = _digest(f"{_VERSION}\n{classes}\n{fingerprint}")
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_suffix(".lock")):
        try:
            splits, damaged = _read(entry, stamp)
        except FileNotFoundError, ValueError:  # absent, cut off or out of date
            shutil.rmtree(entry, ignore_errors=True)  # the disk may not have room for both
            with replacing_folder(entry) as draft:
                _write(draft, stamp, source, examples(), image_size)
            splits, damaged = _read(entry, stamp)
    if damaged:
        logger.warning(
            "Left out %d unreadable image(s) of %s: %s%s",
            len(damaged),
            source,
            ", ".join(damaged[:10]),
            f", ... (all are listed in {entry / 'index.json'})" if len(damaged) > 10 else "",
        )
    return Dataset(tuple(classes), splits["train"], splits.get("test"))


def fingerprint(files: Iterable[str]) -> str:
    """Text that changes when one of the files is added, removed, renamed or written to."""
    lines = []
    for file in files:
        try:
            status = os.stat(file)  # noqa: PTH116 - making a Path for each file doubles the time
        except FileNotFoundError:  # a broken link, which is reported with the damaged images
            lines.append(file)
        else:
            lines.append(f"{file} {status.st_size} {status.st_mtime_ns} {status.st_mode}")
    return "\n".join(lines)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:24]


def _read(entry: Path, stamp: str) -> tuple[dict[str, Split], list[str]]:
    index = json.loads((entry / "index.json").read_bytes())
    if index["stamp"] != stamp:
        raise ValueError(f"{entry} is out of date.")
    splits = {
        name: Split(
            np.memmap(entry / name, np.uint8, "r", shape=(len(split["ids"]), *index["shape"])),
            np.array(split["labels"], np.int32),
            np.array(split["ids"], str),
        )
        for name, split in index["splits"].items()
    }
    return splits, index["damaged"]


def _write(entry: Path, stamp: str, source: str, splits: Splits, image_size: int | None) -> None:
    shapes = list(_readable_shapes(splits["train"]))
    if not shapes:
        raise InputError(f"None of the training images of {source} can be read.")
    shape = images.common_shape(shapes, image_size)
    kept: dict[str, dict[str, list]] = {}
    damaged = []
    for name, examples in splits.items():
        ids, labels = [], []
        # Appended one by one, so that memory does not grow with the set.
        with (entry / name).open("wb") as pixels:
            for example in _progress(examples, f"Decoding {name} images"):
                try:
                    image = images.read_image(example.file, shape)
                except images.UnreadableImageError:
                    damaged.append(example.id)
                    continue
                pixels.write(image.tobytes())
                ids.append(example.id)
                labels.append(example.label)
        if ids:
            kept[name] = {"ids": ids, "labels": labels}
    if "train" not in kept:
        raise InputError(f"None of the training images of {source} can be read.")
    index = {"source": source, "stamp": stamp, "damaged": damaged, "shape": shape, "splits": kept}
    (entry / "index.json").write_text(json.dumps(index))


def _readable_shapes(examples: Sequence[Example]) -> Iterable[images.Shape]:
    for example in _progress(examples, "Reading image sizes"):
        try:
            yield images.read_shape(example.file)
        except images.UnreadableImageError:
            continue  # reported when it fails to decode


def _progress(examples: Sequence[Example], title: str) -> Iterable[Example]:
    return tqdm(examples, title, unit=" images", leave=False, disable=None, delay=1)
