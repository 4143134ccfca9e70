"""The error that the commands show as one line, and the pieces of its messages."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path


class InputError(ValueError):
    """The user's data, settings or files are at fault, and the message says how."""


def look_up[T](kind: str, name: str, table: Mapping[str, T]) -> T:
    """`table[name]`, or an error that lists the valid names."""
    if name not in table:
        raise InputError(f"Unknown {kind} {name!r}; choose from {', '.join(table)}.")
    return table[name]


def listed(names: Iterable[str], most: int = 8) -> str:
    """The first few names, on one line."""
    shown = [" ".join(name.split()) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" * (len(shown) > most))


@contextlib.contextmanager
def naming_damage(path: Path, kind: str) -> Iterator[None]:
    """Blames the file for what goes wrong while a library reads it."""
    try:
        yield
    except InputError, MemoryError, PermissionError:
        raise
    except Exception as error:  # on a damaged file, zip, XML and Thrift readers raise any kind
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is cut off, damaged or no {kind} file ({cause}).") from error
