"""DualGraph's layers: a pure function per equation, and thin Flax modules over them."""

from dgjax.graph.cosine import CosineGraph, unit_length
from dgjax.graph.equations import (
    class_means,
    distribution_distance,
    distribution_edges,
    distribution_loss,
    distribution_nodes,
    incoming,
    initial_distribution_nodes,
    initial_instance_nodes,
    instance_distance,
    instance_edges,
    instance_loss,
    instance_nodes,
    joint_loss,
    normalise_rows,
    tally,
    vote,
    weighted_loss,
)
from dgjax.graph.heads import DualGraph, GraphHead, Output
from dgjax.graph.iteration import Graphs, Steps, Support, iterate, iterate_queries, store_support
from dgjax.graph.networks import DistributionNodeNetwork, EdgeNetwork, InstanceNodeNetwork
from dgjax.graph.pairs import Pairs

__all__ = [
    "CosineGraph",
    "DistributionNodeNetwork",
    "DualGraph",
    "EdgeNetwork",
    "GraphHead",
    "Graphs",
    "InstanceNodeNetwork",
    "Output",
    "Pairs",
    "Steps",
    "Support",
    "class_means",
    "distribution_distance",
    "distribution_edges",
    "distribution_loss",
    "distribution_nodes",
    "incoming",
    "initial_distribution_nodes",
    "initial_instance_nodes",
    "instance_distance",
    "instance_edges",
    "instance_loss",
    "instance_nodes",
    "iterate",
    "iterate_queries",
    "joint_loss",
    "normalise_rows",
    "store_support",
    "tally",
    "unit_length",
    "vote",
    "weighted_loss",
]
