"""The methods by name. Each is a frozen dataclass of options that builds a `Method`."""

from typing import Any, ClassVar, Protocol

import flax.linen as nn

from dgjax.base import Method, Task
from dgjax.methods.cross_entropy import CrossEntropy
from dgjax.methods.dualgraph import DualGraph
from dgjax.methods.dualgraph_paper import DualGraphPaper
from dgjax.optimizers import Optimizer


class Options(Protocol):
    """A method's settings, which appear in a config under `options.<method>`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def build(self, task: Task, encoder: nn.Module, optimizer: Optimizer) -> Method: ...


METHODS: dict[str, type[Options]] = {
    "dualgraph": DualGraph,
    "dualgraph_paper": DualGraphPaper,
    "cross_entropy": CrossEntropy,
}
