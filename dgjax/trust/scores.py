"""Class scores for each example, computed without that example's own label."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from dgjax.trust.arrays import softmax
from dgjax.trust.channel import Channel, Labels, posterior
from dgjax.trust.linear import discriminant, logistic_logits, tuned_ridge
from dgjax.trust.neighbours import neighbour_graph
from dgjax.trust.space import Space

_MAX_NEIGHBOURS = 30
# Where calibration starts, in the order in which the scores are stacked.
LABEL_WEIGHTS = np.array([0.2, 0.0, 0.3, 0.5])
CLASS_WEIGHTS = np.array([0.7, 0.1, 0.4, 1.0, 0.5, -0.2, 0.0])


class Scorer:
    """The graph and the linear models of one data set."""

    def __init__(
        self, space: Space, labels: Labels, num_classes: int, rng: np.random.Generator
    ) -> None:
        self.space, self.labels = space, labels
        # A neighbourhood should fit inside a class.
        k = int(np.clip(len(labels.given) // (2 * num_classes), 3, _MAX_NEIGHBOURS))
        self.graph = neighbour_graph(space.points, k, rng)
        self.one_hot = np.eye(num_classes, dtype=np.float32).take(labels.given, axis=1)
        self.prior = self.one_hot.mean(axis=1, keepdims=True)
        self.ridge = tuned_ridge(space, self.one_hot - self.prior)

    def label_scores(self) -> np.ndarray:
        """Returns `[4, c, n]` leave-one-out scores of the given label. They need no channel."""
        targets = self.one_hot - self.prior
        fitted = self.ridge.held_out(targets)
        return np.stack(
            [
                discriminant(fitted, targets, self.prior[:, 0]),
                fitted / np.sqrt(self.prior / len(self.prior)),
                _log_vote(_average(self.graph, self.one_hot)),
                np.broadcast_to(np.log(self.prior), fitted.shape),
            ]
        )

    def class_scores(self, folds: Sequence[np.ndarray], channel: Channel, steps: int) -> np.ndarray:
        """Returns `[7, c, rows]` scores of the true class, for the folds' rows one after another.

        Each fold has a logistic model that never sees its labels, and every other score of the
        fold is built on that model's posteriors. So a label cannot come back to its own example
        through a neighbour, yet every other label counts.
        """
        ends = np.cumsum([len(rows) for rows in folds])
        scores = np.empty((len(CLASS_WEIGHTS), len(self.prior), ends[-1]), np.float32)
        for rows, end in zip(folds, ends, strict=True):
            for index, score in enumerate(self._fold_scores(rows, channel, steps)):
                scores[index, :, end - len(rows) : end] = score
        return scores

    def _fold_scores(self, rows: np.ndarray, channel: Channel, steps: int) -> list[np.ndarray]:
        others = np.delete(np.arange(len(self.labels.given)), rows)
        logits = logistic_logits(self.space, others, self.labels, channel.transition, steps)
        evidence = softmax(logits)
        belief = posterior(evidence, channel, self.labels)
        surprise = belief - evidence
        neighbours = self.graph[rows]
        vote = _average(neighbours, belief)
        prior = (belief.sum(axis=1, keepdims=True) + 0.5) / belief.shape[1]
        belief -= prior
        return [
            logits[:, rows],
            discriminant(self.ridge.held_out(belief), belief, prior[:, 0])[:, rows],
            _log_vote(vote),
            # What the fold's other labels add to the model that saw none of them.
            len(prior) * self.ridge.subset(rows).held_out(surprise[:, rows]),
            # Where the model errs on the neighbours, it errs on the example.
            3 * _average(neighbours, surprise),
            _average(neighbours, logits),
            np.log(prior),
        ]


def _average(graph: sparse.csr_array, table: np.ndarray) -> np.ndarray:
    """Averages `table` `[c, n]` over the neighbours in each row of `graph`."""
    return (graph @ table.T).T


def _log_vote(vote: np.ndarray) -> np.ndarray:
    return np.log(vote + 0.1 / len(vote))
