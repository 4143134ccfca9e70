"""Image files as an array that decodes the rows it is asked for."""

import copy
import dataclasses
import functools
import logging
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from dgjax import limits
from dgjax.data import images
from dgjax.errors import InputError

Paths = Sequence[str | os.PathLike[str]] | np.ndarray

_GREY = 128
_MAX_NAMED = 10
_MAX_SCALED_ASPECT = 8

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Framing:
    """How an image becomes a square: its short side is scaled to `resize`, and `size` is cut out.

    Attributes:
        interpolation: The name of a Pillow filter.
        to_even: Whether half an odd margin is rounded to even, as torchvision does, or down.
        exact_pixels: Larger JPEGs are decoded at a fraction of their size, which is faster.
    """

    size: int
    resize: int
    interpolation: str = "bicubic"
    to_even: bool = True
    exact_pixels: int = 0

    def __post_init__(self) -> None:
        limits.check_image_size(self.size, self.size)
        if self.resize < self.size:
            raise InputError(f"Cannot crop {self.size} pixels from a side of {self.resize}.")

    def read(self, file: str, place: Sequence[float] | None = None) -> np.ndarray:
        """The file's crop, uint8 `[size, size, 3]`. Raises `images.UnreadableImageError`."""
        image, extent = images.decode(file, 2 * self.resize, exact_pixels=self.exact_pixels)
        return self.crop(image, extent, place)

    def crop(
        self,
        image: Image.Image,
        extent: tuple[float, float] | None = None,
        place: Sequence[float] | None = None,
    ) -> np.ndarray:
        """The crop at the centre, or at `place`: two shares in [0, 1) of the margins."""
        width, height = extent or image.size
        scaled = [int(self.resize * side / min(width, height)) for side in (width, height)]
        margins = [side - self.size for side in scaled]
        if place is None:
            left, top = (round(margin / 2) if self.to_even else margin // 2 for margin in margins)
        else:
            left, top = (int(at * (margin + 1)) for at, margin in zip(place, margins, strict=True))
        box = (left, top, left + self.size, top + self.size)
        resample = Image.Resampling[self.interpolation.upper()]
        if max(scaled) <= _MAX_SCALED_ASPECT * self.resize:
            whole = image.resize((scaled[0], scaled[1]), resample, (0, 0, width, height))
            return np.asarray(whole.crop(box))
        # All of a thin strip would not fit in memory. Scaling the crop alone rounds differently.
        x0, y0, x1, y1 = np.multiply(box, [width, height] * 2) / (scaled * 2)
        return np.asarray(image.resize((self.size, self.size), resample, (x0, y0, x1, y1)))


class ImageFiles:
    """uint8 `[n, size, size, 3]`, decoded on threads whenever it is indexed.

    Indexing with integers of any rank, or a slice, gives centre crops. A file that cannot be read
    gives a grey square, and joins `damaged`; the first few are named in a warning.

    Args:
        paths: The n files. None is opened until it is asked for.
        size: The side of a crop.
        resize: What the short side is scaled to before the crop; by default `size`.
        interpolation: The name of the Pillow filter that scales it.
    """

    ndim = 4
    dtype = np.dtype(np.uint8)

    def __init__(
        self, paths: Paths, size: int, *, resize: int | None = None, interpolation: str = "bicubic"
    ) -> None:
        # As objects, so that one long path does not widen all the rows.
        self.paths = np.fromiter((os.fspath(path) for path in paths), object, len(paths))
        self.framing = Framing(size, size if resize is None else resize, interpolation)
        self.damaged: set[str] = set()  # shared with subsets

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self), self.framing.size, self.framing.size, 3

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.crops_at(index, None)

    def take(self, index: Any) -> ImageFiles:
        """The rows at a vector of indices, a mask or a slice, still undecoded."""
        subset = copy.copy(self)
        subset.paths = self.paths[index].ravel()
        return subset

    def crops_at(self, index: Any, places: np.ndarray | None) -> np.ndarray:
        """Like indexing, but `places` [..., 2] put each crop at shares in [0, 1) of its margins."""
        paths = np.asarray(self.paths[index], object)
        each_place = [None] * paths.size if places is None else places.reshape(-1, 2)
        crops = np.empty((paths.size, *self.shape[1:]), np.uint8)
        for row, crop in enumerate(on_threads(self._read, paths.ravel(), each_place)):
            crops[row] = crop
        return crops.reshape(*paths.shape, *self.shape[1:])

    def _read(self, path: str, place: Sequence[float] | None) -> np.ndarray | int:
        try:
            return self.framing.read(path, place)
        except images.UnreadableImageError as error:
            if path not in self.damaged:
                self.damaged.add(path)
                count = len(self.damaged)
                # After the first few, at each doubling: a missing folder must not flood the log.
                if count <= _MAX_NAMED or count.bit_count() == 1:
                    logger.warning("%s. A grey square stands in (%d so far).", error, count)
            return _GREY


def on_threads(function: Callable[..., Any], *arguments: Any) -> Any:
    """`map` on a thread per core. Pillow and hashlib release the interpreter while they work."""
    return _pool(os.getpid()).map(function, *arguments)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, as a forked child inherits none of the threads."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(min(cores or 1, 32), "dgjax-images")
