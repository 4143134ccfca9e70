"""Data that is already in arrays: `.npz` files and scikit-learn's digits."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from dgjax.data import images
from dgjax.data.dataset import Dataset, Split
from dgjax.errors import InputError

_KEYS = ("x", "y", "x_test", "y_test")


def load_digits(image_size: int | None) -> Dataset:
    """1,797 digits as uint8 `[n, 8, 8, 1]`; every fifth of each class is in the test split."""
    from sklearn import datasets

    digits = datasets.load_digits()
    pixels = np.round(digits.images * (255 / 16)).astype(np.uint8)
    everything = _split(_resized(pixels[..., None], image_size, "digits"), digits.target)
    is_test = np.zeros(len(everything), bool)
    is_test[np.argsort(digits.target, kind="stable")[::5]] = True
    return Dataset(tuple("0123456789"), everything.take(~is_test), everything.take(is_test))


def load_npz(path: Path, image_size: int | None) -> Dataset:
    """Reads `x`, `y` and perhaps `x_test`, `y_test`. The classes are the sorted distinct labels."""
    arrays = _read_arrays(path)
    inputs, labels = [], []
    for x, y in [("x", "y"), ("x_test", "y_test")][: len(arrays) // 2]:
        inputs.append(_as_inputs(arrays[x], f"{x} in {path}"))
        labels.append(_as_labels(arrays[y], f"{y} in {path}"))
        if len(inputs[-1]) != len(labels[-1]):
            raise InputError(
                f"{path} has {len(inputs[-1])} rows in {x} and {len(labels[-1])} in {y}."
            )
    if (inputs[0].shape[1:], inputs[0].dtype) != (inputs[-1].shape[1:], inputs[-1].dtype):
        found = [f"{key} is {arrays[key].dtype} {arrays[key].shape}" for key in ("x", "x_test")]
        raise InputError(f"The splits of {path} differ in kind: {' and '.join(found)}.")
    if labels[0].dtype.kind != labels[-1].dtype.kind:
        raise InputError(f"{path} has names in one of y and y_test, and numbers in the other.")
    classes = np.unique(np.concatenate(labels))
    train, *test = (
        _split(_resized(x, image_size, str(path)), np.searchsorted(classes, y))
        for x, y in zip(inputs, labels, strict=True)
    )
    return Dataset(tuple(map(str, classes)), train, test[0] if test else None)


def _split(inputs: np.ndarray, labels: np.ndarray) -> Split:
    return Split(inputs, labels.astype(np.int32), np.array([str(i) for i in range(len(labels))]))


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            held = archive.files
            arrays = {key: np.asarray(archive[key]) for key in _KEYS if key in held}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds pickled objects, which are never loaded; "
                "save arrays of numbers or text, as with y.astype(str)."
            ) from error
        raise InputError(f"{path} is cut off, damaged or not an .npz file ({error}).") from error
    if tuple(arrays) not in (_KEYS[:2], _KEYS):
        raise InputError(
            f"{path} must hold x and y, and may hold both x_test and y_test; "
            f"it holds {', '.join(held) or 'nothing'}."
        )
    return arrays


def _as_inputs(x: np.ndarray, name: str) -> np.ndarray:
    if x.dtype.kind not in "buif":
        raise InputError(f"{name} must hold real numbers, not {x.dtype}.")
    if x.ndim not in (2, 3, 4) or x.size == 0:
        raise InputError(f"{name} has shape {x.shape}; give [n, d], [n, h, w] or [n, h, w, c].")
    if x.ndim == 4 and x.shape[1] in (1, 3) and min(x.shape[2:]) > 4:
        raise InputError(
            f"{name} has shape {x.shape}, with channels first; save x.transpose(0, 2, 3, 1)."
        )
    if x.ndim == 3:
        x = x[..., None]
    if x.ndim == 4 and x.dtype.kind in "ui" and x.min() >= 0 and x.max() <= 255:
        return x.astype(np.uint8, copy=False)
    with np.errstate(over="ignore"):
        x = x.astype(np.float32, copy=False)
    bad_rows = np.flatnonzero(~np.isfinite(x).reshape(len(x), -1).all(axis=1))
    if len(bad_rows):
        raise InputError(
            f"{name} has NaN or infinite values in {len(bad_rows)} row(s), "
            f"first in row {bad_rows[0]}."
        )
    return x


def _as_labels(y: np.ndarray, name: str) -> np.ndarray:
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim != 1:
        raise InputError(f"{name} has shape {y.shape}; give one label per row, not one-hot rows.")
    if y.dtype.kind == "S":
        return np.char.decode(y, "utf-8", "backslashreplace")
    if y.dtype.kind == "U":
        return y
    if y.dtype.kind not in "buif":
        raise InputError(f"{name} must hold whole numbers or text, not {y.dtype}.")
    if len(bad_rows := np.flatnonzero(~np.isfinite(y) | (y != np.round(y)))):
        raise InputError(
            f"{name} must hold whole numbers or text; row {bad_rows[0]} is {y[bad_rows[0]]}."
        )
    return y.astype(np.int64)


def _resized(inputs: np.ndarray, image_size: int | None, source: str) -> np.ndarray:
    if image_size is None or inputs.shape[1:3] == (image_size, image_size):
        return inputs
    if inputs.dtype != np.uint8 or inputs.shape[-1] not in (1, 3):
        raise InputError(f"An image size applies to 8-bit grey or RGB images; {source} has none.")
    shape = images.Shape(image_size, image_size, inputs.shape[-1])
    resized = np.empty((len(inputs), *shape), np.uint8)
    for row, pixels in enumerate(inputs[..., 0] if shape.channels == 1 else inputs):
        resized[row] = images.to_array(Image.fromarray(pixels), shape)
    return resized
