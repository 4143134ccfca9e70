"""The noise channel: how a true class turns into a given label."""

from typing import NamedTuple

import numpy as np

from dgjax.trust.arrays import normalise

_DIAGONAL_MARGIN = 1.4


class Labels(NamedTuple):
    """Given labels `[n]` in 0..c-1, and which of them `[n]` are known to be right."""

    given: np.ndarray
    verified: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Labels:
        """Returns the labels of `rows`."""
        return Labels(self.given[rows], self.verified[rows])


class Channel(NamedTuple):
    """P(given j | true i, x), proportional to `transition[i, j] * evidence[j] ** plausibility`.

    Attributes:
        transition: `[c, c]`; rows sum to 1.
        flips: bool `[c, c]`, the cells that may stand far above the rest of their row.
        plausibility: 0 where noise ignores the example; above 0 where a wrong label tends to be
            a class that the example resembles, as with human annotators.
        separated: whether the classes lie so far apart that a stray label must be noise.
    """

    transition: np.ndarray
    flips: np.ndarray
    plausibility: float = 0.0
    separated: bool = False

    @property
    def rate(self) -> float:
        """The mean over the classes of the chance of a wrong label, before any plausibility."""
        return float(1 - self.transition.diagonal().mean())


def uniform_channel(num_classes: int, rate: float) -> Channel:
    """Returns the channel that spreads a share `rate` of each class evenly over the others."""
    transition = np.full((num_classes, num_classes), rate / (num_classes - 1))
    np.fill_diagonal(transition, 1 - rate)
    return Channel(transition, np.zeros(transition.shape, bool))


def with_clear_diagonal(channel: Channel) -> Channel:
    """Makes each right label clearly likelier than any one wrong label.

    Through a tie a model learns nothing, and just past one it learns the classes' names swapped.
    """
    transition = channel.transition.copy()
    np.fill_diagonal(transition, 0)
    kept = np.maximum(channel.transition.diagonal(), _DIAGONAL_MARGIN * transition.max(axis=1))
    np.fill_diagonal(transition, kept)
    return channel._replace(transition=transition / transition.sum(axis=1, keepdims=True))


def with_plausibility(channel: Channel, power: float, evidence: np.ndarray) -> Channel:
    """Makes wrong labels favour plausible classes, and stay about as common on `evidence`."""
    appeal = evidence**power
    right = (evidence * appeal).sum(axis=0)
    wrong = (appeal.sum(axis=0) - right) / (len(evidence) - 1)
    transition = channel.transition.copy()
    np.fill_diagonal(transition, transition.diagonal() * np.mean(wrong / right))
    transition /= transition.sum(axis=1, keepdims=True)
    return with_clear_diagonal(channel._replace(transition=transition, plausibility=power))


def label_likelihood(transition: np.ndarray, labels: Labels) -> np.ndarray:
    """Returns `transition[:, given]`, float32 `[c, n]`, one-hot for verified labels."""
    likelihood = transition.astype(np.float32).take(labels.given, axis=1)
    if len(rows := np.flatnonzero(labels.verified)):
        likelihood[:, rows] = 0
        likelihood[labels.given[rows], rows] = 1
    return likelihood


def posterior(evidence: np.ndarray, channel: Channel, labels: Labels) -> np.ndarray:
    """Applies Bayes' rule to `evidence` `[c, n]`, giving P(true class | x, given label)."""
    joint = evidence * label_likelihood(channel.transition, labels)
    if channel.plausibility:
        joint /= channel.transition.astype(np.float32) @ evidence**channel.plausibility
    return normalise(joint)


def average_transition(belief: np.ndarray, channel: Channel, labels: Labels) -> np.ndarray:
    """Returns P(given | true) `[c, c]` over the unverified rows, from the posterior `[c, n]`."""
    if not channel.plausibility:
        return channel.transition
    rows = ~labels.verified
    counts = channel.transition.copy()
    np.add.at(counts.T, labels.given[rows], belief[:, rows].T)
    return counts / counts.sum(axis=1, keepdims=True)
