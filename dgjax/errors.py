"""The error that the commands show as one line."""

from collections.abc import Mapping
from typing import TypeVar

_T = TypeVar("_T")


class InputError(ValueError):
    """The user's data, settings or files are at fault, and the message says how."""


def look_up(kind: str, name: str, table: Mapping[str, _T]) -> _T:
    """`table[name]`, or an error that lists the valid names."""
    if name not in table:
        raise InputError(f"Unknown {kind} {name!r}; choose from {', '.join(table)}.")
    return table[name]
