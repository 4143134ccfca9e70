"""Flax modules that put the whole dual graph on any encoder's embeddings."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from flax.typing import Dtype

from dgjax.graph import equations, iteration, networks
from dgjax.graph.equations import Array
from dgjax.graph.iteration import Graphs, Steps, Support
from dgjax.graph.pairs import Pairs


class Output(NamedTuple):
    """The queries' logits, [..., q, c], at each iteration that Eq. 14 sums, and the graphs."""

    instance_logits: tuple[Array, ...]
    distribution_logits: tuple[Array, ...]
    graphs: Graphs

    @classmethod
    def of(cls, graphs: Graphs, vote: Callable[[Array], Array]) -> Output:
        """`vote` turns one iteration's edges into the queries' logits."""
        # Eq. 14 starts at k = 1, unless there is only k = 0.
        instance_edges = graphs.instance_edges[1:] or graphs.instance_edges
        distribution_edges = graphs.distribution_edges[1:]
        return cls(tuple(map(vote, instance_edges)), tuple(map(vote, distribution_edges)), graphs)

    @property
    def logits(self) -> Array:
        """The prediction: the last instance graph's vote."""
        return self.instance_logits[-1]

    def loss(
        self,
        targets: Array,
        weights: Array | None = None,
        *,
        distribution_weight: float = 0.1,
        axis_name: str | None = None,
    ) -> Array:
        """Eq. 12 to 14 for one-hot or soft `targets` [..., q, c] and `weights` [..., q]."""
        return equations.joint_loss(
            [equations.instance_loss(each, targets) for each in self.instance_logits],
            [equations.distribution_loss(each, targets) for each in self.distribution_logits],
            weights,
            distribution_weight=distribution_weight,
            axis_name=axis_name,
        )


def count_support(nodes: Array, support_labels: Array) -> int:
    """s, once the shapes are found to fit."""
    size = support_labels.shape[-2]
    if nodes.shape[:-2] != support_labels.shape[:-2] or nodes.shape[-2] < size:
        raise ValueError(
            f"nodes {nodes.shape} and support labels {support_labels.shape} must be "
            "[..., p, m] and [..., s, c] with s <= p"
        )
    return size


class GraphHead(nn.Module):
    """What the heads share. A subclass supplies the learned `steps`, and may change `logits`."""

    def __call__(
        self, nodes: Array, support_labels: Array, *, train: bool = False, skip_masked: bool = False
    ) -> Output:
        """Classifies the queries of whole graphs.

        Args:
          nodes: Embeddings [..., p, m]: the s support nodes, and then the queries.
          support_labels: One-hot or soft, [..., s, c].
          train: Use dropout and the batch's statistics.
          skip_masked: Leave 0 on the edges between two queries. It is faster, and changes no logit.
        """
        size = count_support(nodes, support_labels)
        steps = self.steps(support_labels, train, Pairs(size, nodes.shape[-2] - size).num_in_use)
        graphs = iteration.iterate(steps, nodes, support_labels, skip_masked=skip_masked)
        return Output.of(
            graphs, lambda edges: self.logits(edges[..., size:, :size], support_labels)
        )

    def store(self, nodes: Array, support_labels: Array) -> Support:
        """Computes the support side once, from its embeddings [..., s, m], for `predict`."""
        return iteration.store_support(self.steps(support_labels), nodes, support_labels)

    def predict(self, queries: Array, support: Support) -> Output:
        """Classifies any number of queries [..., q, m] against a stored support."""
        graphs = iteration.iterate_queries(self.steps(support.labels), queries, support)
        return Output.of(graphs, lambda edges: self.logits(edges, support.labels))

    def steps(
        self, support_labels: Array, train: bool = False, num_in_use: int | None = None
    ) -> Steps:
        """The learned parts, bound to the support's labels."""
        raise TypeError(f"{type(self).__name__} must define steps()")

    def logits(self, edges_to_support: Array, support_labels: Array) -> Array:
        """The vote of Eq. 11, [..., q, s] -> [..., q, c]."""
        return equations.tally(edges_to_support, support_labels)


class DualGraph(GraphHead):
    """The paper's head.

    Attributes:
      iterations: K. With 0 there is only the instance graph.
      by_class: Average the distribution nodes by class. The weights then fit a support of any
        size and order; otherwise they are tied to both, as in the paper.
      dropout: The share of edges dropped in training.
      dtype: Of the networks' arithmetic. Parameters and edges stay float32.
      axis_name: A `pmap` or `vmap` axis that batch norm should span.
      most_values: An edge network whose distances have more values than this trades time for
        memory.
    """

    iterations: int = 3
    by_class: bool = False
    dropout: float = 0.1
    dtype: Dtype = jnp.float32
    axis_name: str | None = None
    most_values: int = networks.MOST_VALUES

    def setup(self) -> None:
        edge = functools.partial(
            networks.EdgeNetwork, self.dropout, self.dtype, self.axis_name, self.most_values
        )
        rounds = range(self.iterations)
        self.instance_edges = [edge() for _ in range(self.iterations + 1)]
        self.distribution_edges = [edge() for _ in range(self.iterations + 1)]
        self.distribution_nodes = [networks.DistributionNodeNetwork(self.dtype) for _ in rounds]
        self.instance_nodes = [networks.InstanceNodeNetwork(self.dtype) for _ in rounds]

    def steps(
        self, support_labels: Array, train: bool = False, num_in_use: int | None = None
    ) -> Steps:
        mode: dict[str, Any] = {"train": train, "num_in_use": num_in_use}
        steps = Steps(
            [functools.partial(network, **mode) for network in self.instance_edges],
            [functools.partial(network, **mode) for network in self.distribution_edges],
            self.distribution_nodes,
            self.instance_nodes,
            lazy=True,
        )
        if self.by_class:
            return steps._replace(describe=lambda x: equations.class_means(x, support_labels))
        return steps
