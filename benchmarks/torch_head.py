"""The equations of `dgjax.graph.DualGraph` in PyTorch, on the same weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

Weights = Mapping[str, Any]


def convert(params: Weights) -> dict[str, Any]:
    """Flax parameters as tensors that take gradients."""
    return {
        name: convert(value)
        if isinstance(value, Mapping)
        else torch.tensor(np.asarray(value), requires_grad=True)
        for name, value in params.items()
    }


class Head:
    """The training loss of one shape of graph.

    `packed` computes each unordered pair in use once, as dgjax does. Otherwise the edge networks
    see all p x p pairs by broadcasting, as in published graph heads.
    """

    def __init__(self, support: int, queries: int, iterations: int, *, packed: bool) -> None:
        self.support, self.iterations, self.packed = support, iterations, packed
        size = support + queries
        self.first, self.second = torch.triu_indices(support, size)
        place = torch.zeros(size, size, dtype=torch.long)
        place[self.first, self.second] = place[self.second, self.first] = torch.arange(
            len(self.first)
        )
        self.place = place[:, :support]
        self.in_use = self.first * size + self.second
        self.no_loops = 1 - torch.eye(size, support)

    def loss(self, weights: Weights, nodes: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """From nodes [graphs, p, m] and one-hot labels [graphs, p, c]."""
        size = self.support
        shown, targets = labels[:, :size], labels[:, size:].flatten(0, 1)
        hidden = torch.full((len(nodes), nodes.shape[1] - size, size), 1 / size)
        distribution = torch.cat([shown @ shown.mT, hidden], 1)
        similarity = self._edges(weights["instance_edges_0"], nodes, unit=True)
        agreement = self._edges(weights["distribution_edges_0"], distribution, unit=False)
        loss = torch.zeros(())
        for k in range(1, self.iterations + 1):
            similarity = similarity * self._edges(weights[f"instance_edges_{k}"], nodes, unit=True)
            joined = torch.cat([similarity, distribution], -1)
            distribution = _layers(weights[f"distribution_nodes_{k - 1}"], joined)
            agreement = agreement * self._edges(
                weights[f"distribution_edges_{k}"], distribution, unit=False
            )
            for edges, weight in ((similarity, 1.0), (agreement, 0.1)):
                logits = (edges[:, size:] @ shown).flatten(0, 1)
                loss = loss + weight * F.cross_entropy(logits, targets)
            if k < self.iterations:
                message = F.normalize(agreement * self.no_loops, p=1, dim=-1) @ nodes[:, :size]
                nodes = _layers(weights[f"instance_nodes_{k - 1}"], torch.cat([message, nodes], -1))
        return loss

    def _edges(self, weights: Weights, nodes: torch.Tensor, *, unit: bool) -> torch.Tensor:
        """Edges to the support, [graphs, p, s]."""
        graphs, size, width = nodes.shape
        if self.packed:
            x = nodes.index_select(1, self.first) - nodes.index_select(1, self.second)
        else:
            x = nodes[:, :, None] - nodes[:, None]
        x = x.square().reshape(-1, width)
        x = _dense(weights["Dense_0"], F.normalize(x, dim=-1) if unit else x)
        for name in ("NormalisedDense_0", "NormalisedDense_1"):
            x = _dense(weights[name], self._norm(weights[name], x.relu_(), graphs))
        edges = x.sigmoid().view(graphs, -1)
        if self.packed:
            return edges[:, self.place]
        return edges.view(graphs, size, size)[..., : self.support]

    def _norm(self, weights: Weights, x: torch.Tensor, graphs: int) -> torch.Tensor:
        if self.packed:
            return F.batch_norm(x, None, None, weights["scale"], weights["shift"], training=True)
        used = x.view(graphs, -1, x.shape[-1]).index_select(1, self.in_use).flatten(0, 1)
        mean = used.mean(0)
        gain = weights["scale"] * (used.square().mean(0) - mean.square() + 1e-5).rsqrt()
        return torch.addcmul(weights["shift"] - mean * gain, x, gain)


def _dense(weights: Weights, x: torch.Tensor) -> torch.Tensor:
    return F.linear(x, weights["kernel"].T, weights["bias"])


def _layers(weights: Weights, x: torch.Tensor) -> torch.Tensor:
    for name in sorted(weights):
        x = F.leaky_relu(_dense(weights[name], x))
    return x
