"""The ranges of a method's options, declared in their types."""

import dataclasses
import math
import typing
from collections.abc import Callable
from typing import Annotated, NamedTuple

from dgjax.errors import InputError


class _Range(NamedTuple):
    words: str
    holds: Callable[[float], bool]


_FROM_ZERO = _Range("at least 0 and finite", lambda value: 0 <= value < math.inf)
_ABOVE_ZERO = _Range("above 0 and finite", lambda value: 0 < value < math.inf)
_BELOW_ONE = _Range("from 0 to below 1 (0.2 is 20%)", lambda value: 0 <= value < 1)
_UP_TO_ONE = _Range("from 0 to 1 (0.2 is 20%)", lambda value: 0 <= value <= 1)

Share = Annotated[float, _UP_TO_ONE]
ShareOrUnset = Annotated[float | None, _UP_TO_ONE]
BelowOne = Annotated[float, _BELOW_ONE]
BelowOneOrUnset = Annotated[float | None, _BELOW_ONE]
Positive = Annotated[float, _ABOVE_ZERO]
PositiveOrUnset = Annotated[float | None, _ABOVE_ZERO]
Count = Annotated[int, _ABOVE_ZERO]


@dataclasses.dataclass(frozen=True)
class Checked:
    """Refuses a number outside the range of its field's type, and any negative one."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            declared = [each for each in typing.get_args(field.type) if isinstance(each, _Range)]
            (allowed,) = declared or [_FROM_ZERO]
            if isinstance(value, int | float) and not allowed.holds(value):
                raise InputError(f"The option {field.name} must be {allowed.words}, not {value}.")
