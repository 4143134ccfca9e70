"""The paper's equations, loop by loop in NumPy, for one graph."""

import numpy as np


def weighted_loss(losses, weights):
    return sum(w * loss for w, loss in zip(weights, losses, strict=True)) / sum(weights)


def instance_distance(a, b):
    squares = np.array([(x - y) ** 2 for x, y in zip(a, b, strict=True)])
    return squares / max(np.sqrt(sum(square**2 for square in squares)), 1e-12)


def distribution_distance(a, b):
    return np.array([(x - y) ** 2 for x, y in zip(a, b, strict=True)])


def edges(edge_fn, distance, nodes, previous=None):
    result = np.zeros((len(nodes), len(nodes)))
    for i, j in np.ndindex(result.shape):
        result[i, j] = edge_fn(distance(nodes[i], nodes[j]))
        if previous is not None:
            result[i, j] *= previous[i, j]
    return result


def initial_distribution_nodes(labels, size):
    nodes = np.zeros((size, len(labels)))
    for i, j in np.ndindex(nodes.shape):
        nodes[i, j] = labels[i] == labels[j] if i < len(labels) else 1 / len(labels)
    return nodes


def distribution_nodes(node_fn, instance_edges, previous):
    support = previous.shape[1]
    rows = zip(instance_edges, previous, strict=True)
    return np.array([node_fn(np.array([*row[:support], *node])) for row, node in rows])


def instance_nodes(node_fn, distribution_edges, nodes, support):
    result = []
    for i, node in enumerate(nodes):
        senders = [j for j in range(support) if j != i]
        total = sum(distribution_edges[i, j] for j in senders)
        message = sum(distribution_edges[i, j] * nodes[j] for j in senders) / total
        result.append(node_fn(np.array([*message, *node])))
    return np.array(result)


def vote(edges, labels, num_classes):
    scores = np.zeros((len(edges), num_classes))
    for i in range(len(edges)):
        for j, label in enumerate(labels):
            if j != i:
                scores[i, label] += edges[i, j]
    return np.array([np.exp(row) / np.exp(row).sum() for row in scores])


def cross_entropy(probabilities, labels):
    return np.array([-np.log(row[y]) for row, y in zip(probabilities, labels, strict=True)])


def _dense(weights, x):
    return x @ np.float64(weights["kernel"]) + weights["bias"]


def _node_network(weights):
    def apply(x):
        for name in sorted(weights):
            x = _dense(weights[name], x)
            x = np.where(x > 0, x, 0.01 * x)
        return x

    return apply


def _edge_network(weights, distances_in_use):
    """Dense, ReLU and batch norm twice, with the statistics of the pairs in use; a sigmoid."""
    statistics = []

    def layers(x):
        x = _dense(weights["Dense_0"], x)
        for number, (mean, variance) in enumerate(statistics):
            layer = weights[f"NormalisedDense_{number}"]
            x = (np.maximum(x, 0) - mean) / np.sqrt(variance + 1e-5)
            x = _dense(layer, x * layer["scale"] + layer["shift"])
        return x

    for _ in range(2):
        hidden = np.array([np.maximum(layers(distance), 0) for distance in distances_in_use])
        statistics.append((hidden.mean(0), hidden.var(0)))
    return lambda distance: 1 / (1 + np.exp(-layers(distance)[0]))


def head(params, nodes, labels, support, iterations, weights):
    """Algorithm 1 in training: the last instance and distribution edges, the nodes, and Eq. 14."""

    def learned_edges(name, distance, nodes, previous):
        in_use = [
            distance(nodes[i], nodes[j]) for i in range(support) for j in range(i, len(nodes))
        ]
        return edges(_edge_network(params[name], in_use), distance, nodes, previous)

    def losses(edges):
        votes = vote(edges, labels[:support], labels.max() + 1)
        return cross_entropy(votes[support:], labels[support:])

    distribution = initial_distribution_nodes(labels[:support], len(nodes))
    similarity = learned_edges("instance_edges_0", instance_distance, nodes, None)
    if iterations == 0:
        return similarity, None, nodes, weighted_loss(losses(similarity), weights)
    agreement = learned_edges("distribution_edges_0", distribution_distance, distribution, None)
    total = 0
    for k in range(1, iterations + 1):
        similarity = learned_edges(f"instance_edges_{k}", instance_distance, nodes, similarity)
        node_fn = _node_network(params[f"distribution_nodes_{k - 1}"])
        distribution = distribution_nodes(node_fn, similarity, distribution)
        agreement = learned_edges(
            f"distribution_edges_{k}", distribution_distance, distribution, agreement
        )
        node_fn = _node_network(params[f"instance_nodes_{k - 1}"])
        nodes = instance_nodes(node_fn, agreement, nodes, support)
        total = total + 1.0 * losses(similarity) + 0.1 * losses(agreement)
    return similarity, agreement, nodes, weighted_loss(total, weights)
