"""What every data source gives: labelled splits with stable ids."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Split:
    """Labelled examples.

    Attributes:
        inputs: uint8 `[n, h, w, c]` images (perhaps a read-only memory map), float32
            `[n, h, w, c]` images, or float32 `[n, d]` features.
        labels: int32 `[n]` class indices.
        ids: str `[n]`: the path relative to the source folder, the TFDS id, or the row's number.
    """

    inputs: np.ndarray
    labels: np.ndarray
    ids: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, index: np.ndarray | slice) -> "Split":
        """The rows that `index` picks. An index array copies them into memory; a slice does not."""
        return Split(self.inputs[index], self.labels[index], self.ids[index])


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Class names in label order, the training split, and the test split if there is one."""

    classes: tuple[str, ...]
    train: Split
    test: Split | None
