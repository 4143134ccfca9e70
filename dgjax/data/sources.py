"""One function that opens any data source."""

from pathlib import Path

from dgjax.data import arrays, folders, images
from dgjax.data.dataset import Dataset
from dgjax.errors import InputError

_SOURCES = "digits, tfds:NAME, an .npz file or a folder of class folders"


def load(source: str, *, image_size: int | None = None, data_dir: str | None = None) -> Dataset:
    """Reads a data set with at least two classes.

    Args:
        source: `digits`, `tfds:NAME`, or the path of an `.npz` file or a folder of class folders.
        image_size: Scales and crops images to squares of this side. By default arrays and small
            images of one size stay as they are.
        data_dir: Where TFDS keeps its data, if not in its usual place.

    Raises:
        InputError: The source is missing or cannot be used.
    """
    if image_size is not None and not 1 <= image_size <= images.MAX_SIZE:
        raise InputError(f"The image size must be from 1 to {images.MAX_SIZE}, not {image_size}.")
    try:
        dataset = _open(source, image_size, data_dir)
    except PermissionError as error:
        raise InputError(f"No permission to use {error.filename}.") from error
    if (dataset.train.labels == dataset.train.labels[0]).all():
        only = dataset.classes[dataset.train.labels[0]]
        raise InputError(f"{source} has training examples of one class, {only!r}; it needs two.")
    return dataset


def _open(source: str, image_size: int | None, data_dir: str | None) -> Dataset:
    if source == "digits":
        return arrays.load_digits(image_size)
    if source.startswith("tfds:"):
        from dgjax.data import tfds_source  # TFDS and Grain take seconds to import

        return tfds_source.load_tfds(source.removeprefix("tfds:"), image_size, data_dir)
    path = Path(source).expanduser()
    if not source or not path.exists():
        raise InputError(f"The data source {source!r} does not exist; give {_SOURCES}.")
    if path.is_dir():
        return folders.load_folder(path, image_size)
    if path.suffix.lower() == ".npz":
        return arrays.load_npz(path, image_size)
    raise InputError(f"Cannot read {source} as a data source; give {_SOURCES}.")
