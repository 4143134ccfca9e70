"""A folder of class folders, or `train/` and `test/` of them."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from dgjax.data import cache, images
from dgjax.data.dataset import Dataset
from dgjax.errors import InputError

logger = logging.getLogger(__name__)


def load_folder(root: Path, image_size: int | None) -> Dataset:
    """Reads the images under `root` by sorted class, then sorted file name."""
    root = root.resolve()
    class_folders = {name: _subfolders(path) for name, path in _split_folders(root).items()}
    classes = sorted({folder.name for folders in class_folders.values() for folder in folders})
    splits = {name: _examples(root, folders, classes) for name, folders in class_folders.items()}
    if not splits["train"]:
        raise InputError(
            f"{root} has no images in class folders; "
            "the layout is CLASS/IMAGE, or train/CLASS/IMAGE and test/CLASS/IMAGE."
        )
    fingerprint = cache.fingerprint(str(e.file) for split in splits.values() for e in split)
    return cache.load_decoded(str(root), fingerprint, classes, lambda: splits, image_size)


def find_images(folder: Path) -> Iterator[str]:
    """The paths of the image files at any depth under `folder`, sorted, hidden ones aside."""
    for entry in _entries(folder):
        # A link to a folder is not followed, as it may lead back here.
        if entry.is_dir(follow_symlinks=False):
            yield from find_images(Path(entry))
        elif _is_image(entry):
            yield entry.path


def _examples(root: Path, folders: list[Path], classes: list[str]) -> list[cache.Example]:
    prefix = os.fspath(root) + os.sep
    examples = []
    for folder in folders:
        label = classes.index(folder.name)
        for file in find_images(folder):
            relative = file.removeprefix(prefix).replace(os.sep, "/")
            examples.append(cache.Example(relative, label, file))
    return examples


def _split_folders(root: Path) -> dict[str, Path]:
    folders = {folder.name.lower(): folder for folder in _subfolders(root)}
    # "train" is also the name of a class, in CIFAR-100 for one; that folder has no subfolders.
    splits: dict[str, Path]
    if "train" in folders and _subfolders(folders["train"]):
        splits = {name: folders.pop(name) for name in ("train", "test") if name in folders}
        for unused in folders.values():
            logger.warning("Passed over %s: only train/ and test/ are read.", unused)
    else:
        splits = {"train": root}
    for folder in splits.values():
        if _subfolders(root) and (loose := sum(map(_is_image, _entries(folder)))):
            logger.warning("Passed over %d image(s) in %s that are in no class.", loose, folder)
    return splits


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        visible = [e for e in entries if not e.name.startswith((".", "__MACOSX"))]
    return sorted(visible, key=lambda entry: entry.name)


def _subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in _entries(folder) if entry.is_dir()]


def _is_image(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(images.SUFFIXES) and not entry.is_dir()
