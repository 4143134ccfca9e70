"""`python -m benchmarks.graph_head`: the graph head on the CPU, beside PyTorch."""

import argparse
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks import timing, torch_head
from dgjax import graph, runtime

WIDTH, ITERATIONS = 128, 3
# Graphs, ways, shots and queries: 4 graphs of 64 nodes, 1 of 128, and 40 of 30.
SIZES = ((4, 10, 4, 24), (1, 10, 8, 48), (40, 5, 5, 5))
HEAD = graph.DualGraph(ITERATIONS, dropout=0.0)


def _example(graphs: int, ways: int, shots: int, queries: int) -> tuple[Any, jax.Array, jax.Array]:
    rng = np.random.default_rng(0)
    classes = np.concatenate([np.arange(ways).repeat(shots), np.arange(queries) % ways])
    labels = jnp.broadcast_to(jnp.eye(ways)[classes], (graphs, len(classes), ways))
    nodes = jnp.asarray(rng.normal(size=(graphs, len(classes), WIDTH)), jnp.float32)
    return jax.jit(HEAD.init)(jax.random.key(0), nodes, labels[:, : ways * shots]), nodes, labels


def training(graphs: int, ways: int, shots: int, queries: int, rounds: int) -> str:
    """Forward and backward, with gradients for the weights and the nodes."""
    variables, nodes, labels = _example(graphs, ways, shots, queries)
    support = ways * shots

    @jax.jit
    @functools.partial(jax.value_and_grad, argnums=(0, 1), has_aux=True)
    def gradients(params: Any, nodes: jax.Array, labels: jax.Array) -> Any:
        output, stats = HEAD.apply(
            {**variables, "params": params},
            nodes,
            labels[:, :support],
            train=True,
            skip_masked=True,
            mutable="batch_stats",
        )
        return output.loss(labels[:, support:]), stats

    def ours() -> Any:
        return jax.block_until_ready(gradients(variables["params"], nodes, labels))

    weights = torch_head.convert(variables["params"])
    tensors = [torch.tensor(np.asarray(nodes), requires_grad=True), *jax.tree.leaves(weights)]
    torch_labels = torch.tensor(np.asarray(labels))

    def peer(head: torch_head.Head) -> Any:
        loss = head.loss(weights, tensors[0], torch_labels)
        return loss.item(), torch.autograd.grad(loss, tensors, allow_unused=True)[0].numpy()

    rivals = {"dgjax": ours}
    (loss, _), (_, node_gradients) = ours()
    for name, packed in (("dense", False), ("packed", True)):
        head = torch_head.Head(support, queries, ITERATIONS, packed=packed)
        rivals[name] = functools.partial(peer, head)
        peer_loss, peer_gradients = rivals[name]()
        np.testing.assert_allclose(peer_loss, loss, rtol=1e-4)
        error = np.linalg.norm(peer_gradients - node_gradients) / np.linalg.norm(peer_gradients)
        np.testing.assert_array_less(error, 1e-2)
    times = timing.medians(rivals, rounds)
    cells = [
        f"{times[name] * 1e3:.0f} ms ({times[name] / times['dgjax']:.1f}x)"
        for name in ("dense", "packed")
    ]
    size = f"{graphs} of {support + queries}"
    return f"| {size} | {times['dgjax'] * 1e3:.0f} ms | {' | '.join(cells)} |"


def prediction(ways: int, shots: int, queries: int, rounds: int) -> str:
    """Queries against a stored support, and against a whole graph built for each."""
    variables, nodes, labels = _example(1, ways, shots, queries)
    size = ways * shots
    shown, support, asked = labels[0, :size], nodes[0, :size], nodes[0, size:]
    stored = HEAD.apply(variables, support, shown, method="store")

    @jax.jit
    def from_store(variables: Any, asked: jax.Array, stored: graph.Support) -> jax.Array:
        return HEAD.apply(variables, asked, stored, method="predict").logits

    @jax.jit
    def rebuilt(variables: Any, asked: jax.Array, support: jax.Array) -> jax.Array:
        def one(query: jax.Array) -> jax.Array:
            return HEAD.apply(variables, jnp.vstack([support, query]), shown).logits[0]

        return jax.lax.map(one, asked)

    rivals = {
        "stored": lambda: from_store(variables, asked, stored).block_until_ready(),
        "rebuilt": lambda: rebuilt(variables, asked, support).block_until_ready(),
    }
    np.testing.assert_allclose(rivals["stored"](), rivals["rebuilt"](), atol=1e-4)
    times = timing.medians(rivals, rounds)
    return (
        f"| {size} support nodes, {queries} queries | {times['stored'] * 1e3:.0f} ms "
        f"| {times['rebuilt'] * 1e3:.0f} ms ({times['rebuilt'] / times['stored']:.1f}x) |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    jax.config.update("jax_platforms", "cpu")
    # The allocator's settings are the process's, so PyTorch gains from them too.
    runtime.tune_process()
    print("| Graphs | dgjax | PyTorch, all pairs | PyTorch, packed pairs |\n|---|---|---|---|")
    for size in SIZES:
        print(training(*size, rounds), flush=True)
    print("\n| Prediction | Stored support | A graph per query |\n|---|---|---|")
    for ways, shots in ((10, 4), (5, 5), (10, 8)):
        print(prediction(ways, shots, 128, rounds), flush=True)


if __name__ == "__main__":
    main()
