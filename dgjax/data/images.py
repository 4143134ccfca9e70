"""Image files to uint8 arrays of one shape."""

import contextlib
import statistics
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from dgjax.errors import InputError
from dgjax.limits import MOST_FILE_PIXELS

# Pillow reads HEIC only with a plugin, but such photos should be reported, not passed over.
SUFFIXES = tuple(
    f".{suffix}"
    for suffix in "avif bmp gif heic heif jfif jpe jpeg jpg pbm pgm png ppm tif tiff webp".split()  # noqa: SIM905
)
MAX_DEFAULT_SIZE = 128

_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width


class UnreadableImageError(InputError):
    """The file is missing, damaged, in an unknown format, or past Pillow's limit on pixels."""


class Shape(NamedTuple):
    """An image's shape, with 1 channel for grey and 3 for colour."""

    height: int
    width: int
    channels: int


def admit_large_photos() -> None:
    """Raises Pillow's limit for the whole process, which is for a command to do, not a library."""
    Image.MAX_IMAGE_PIXELS = MOST_FILE_PIXELS // 2  # it warns from here, and refuses from twice
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)


def read_shape(file: str | Path | BinaryIO) -> Shape:
    """The upright shape of an image, from its header. Raises `UnreadableImageError`."""
    with _opened(file) as image:
        width, height = image.size
        with contextlib.suppress(Exception):  # broken EXIF data does not spoil the pixels
            # PngImageFile.getexif decodes all the pixels; the base method reads the header alone.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
            if orientation in _QUARTER_TURNS and image.format != "TIFF":  # Pillow turns TIFFs
                width, height = height, width
        is_grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
        return Shape(height, width, 1 if is_grey else 3)


def common_shape(shapes: Iterable[Shape], image_size: int | None) -> Shape:
    """The shape to store a set of images in: grey only if they all are, `image_size` if given.

    Otherwise small images of one size keep it, and others become squares of their median shorter
    side, at most `MAX_DEFAULT_SIZE`.
    """
    heights, widths, channels = zip(*shapes, strict=True)
    if image_size is None:
        sizes = set(zip(heights, widths, strict=True))
        if len(sizes) == 1 and heights[0] * widths[0] <= MAX_DEFAULT_SIZE**2:
            return Shape(heights[0], widths[0], max(channels))
        shorter_sides = map(min, heights, widths, strict=True)
        image_size = min(statistics.median_low(shorter_sides), MAX_DEFAULT_SIZE)
    return Shape(image_size, image_size, max(channels))


def read_image(file: str | Path | BinaryIO, shape: Shape) -> np.ndarray:
    """Decodes an image, upright, to uint8 `[h, w, c]`. Raises `UnreadableImageError`."""
    image, _ = decode(file, 2 * max(shape.height, shape.width), shape.channels)
    return to_array(image, shape)


def decode(
    file: str | Path | BinaryIO, least_side: int, channels: int = 3, *, exact_pixels: int = 0
) -> tuple[Image.Image, tuple[float, float]]:
    """An upright, opaque 8-bit image. Raises `UnreadableImageError`.

    A JPEG of more than `exact_pixels` is decoded at a half, a quarter or an eighth of its size, in
    a fraction of the time and memory, if that leaves `least_side` pixels a side. The second result
    is the width and height that the picture then covers, which may end inside the last pixel.
    """
    with _opened(file) as image:
        is_large = image.width * image.height > exact_pixels
        draft = image.draft(None, (least_side, least_side)) if is_large else None
        image.load()
        stored = image.size
        with contextlib.suppress(Exception):  # broken EXIF data again
            ImageOps.exif_transpose(image, in_place=True)
        width, height = draft[1][2:] if draft else stored
        extent = (width, height) if image.size == stored else (height, width)
        return flatten(image, channels), extent


def to_array(image: Image.Image, shape: Shape) -> np.ndarray:
    """uint8 `[h, w, c]`: transparency laid on white, scaled to cover `shape`, centre cropped."""
    image = flatten(image, shape.channels)
    if image.size != (shape.width, shape.height):
        image = ImageOps.fit(image, (shape.width, shape.height), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(shape)


def flatten(image: Image.Image, channels: int) -> Image.Image:
    """An image of any mode as 8-bit grey or RGB, with transparency laid on white."""
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip 16-bit values at 255, and floats to black.
        white = 1.0 if image.mode == "F" else 65535.0
        grey = np.nan_to_num(np.asarray(image, np.float32)) * (255 / white)
        image = Image.fromarray(grey.clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "L" if channels == 1 else "RGB"
    return image if image.mode == mode else image.convert(mode)


@contextlib.contextmanager
def _opened(file: str | Path | BinaryIO) -> Iterator[Image.Image]:
    try:
        with Image.open(file) as image:
            yield image
    except MemoryError:
        raise
    except Exception as error:  # on a damaged file, Pillow's decoders raise nearly any kind
        raise UnreadableImageError(f"Cannot read the image {file}: {error}") from error
