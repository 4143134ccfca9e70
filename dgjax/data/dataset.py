"""What every data source gives: labelled splits with stable ids."""

import dataclasses

import numpy as np

from dgjax.data.image_files import ImageFiles


@dataclasses.dataclass(frozen=True)
class Split:
    """Labelled examples.

    Attributes:
        inputs: uint8 `[n, h, w, c]` images (perhaps a read-only memory map, or `ImageFiles` in
            an array's place), float32 `[n, h, w, c]` images, or float32 `[n, d]` features.
        labels: int32 `[n]` class indices.
        ids: str `[n]`: the path relative to the source folder, the TFDS id, or the row's number.
    """

    inputs: np.ndarray
    labels: np.ndarray
    ids: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, index: np.ndarray | slice) -> Split:
        """The rows that `index` picks. An index array copies an array's rows into memory."""
        lazy = isinstance(self.inputs, ImageFiles)
        inputs = self.inputs.take(index) if lazy else self.inputs[index]  # type: ignore[arg-type]
        return Split(inputs, self.labels[index], self.ids[index])


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Class names in label order, the training split, and the test split if there is one.

    Attributes:
        validation: The source's own validation split.
        label_set: int32 `[n]`: other labels for the training split, such as a crowd's.
        verified: int32 `[n]`, for a training split whose labels are known to be noisy: a row's
            checked label, or -1 where it has none.
    """

    classes: tuple[str, ...]
    train: Split
    test: Split | None
    validation: Split | None = None
    label_set: np.ndarray | None = None
    verified: np.ndarray | None = None
