"""The noise channel: how a true class turns into a given label."""

from typing import NamedTuple

import numpy as np
from scipy import special

from dgjax.trust.arrays import normalise

_FLIP_SIGNIFICANCE = 1e-3
# A cell must beat the background by this share, since the evidence makes mistakes of its own.
_FLIP_MARGIN = 0.02


class Labels(NamedTuple):
    """Given labels `[n]` in 0..c-1, and which of them `[n]` are known to be right."""

    given: np.ndarray
    verified: np.ndarray

    def take(self, rows: np.ndarray) -> "Labels":
        """Returns the labels of `rows`."""
        return Labels(self.given[rows], self.verified[rows])


class Channel(NamedTuple):
    """P(given j | true i, x), proportional to `transition[i, j] * evidence[j] ** plausibility`.

    Attributes:
        transition: `[c, c]`; rows sum to 1.
        flips: bool `[c, c]`, the cells that may stand far above the rest of their row.
        plausibility: 0 where noise ignores the example; above 0 where a wrong label tends to be
            a class that the example resembles, as with human annotators.
    """

    transition: np.ndarray
    flips: np.ndarray
    plausibility: float = 0.0


def uniform_channel(num_classes: int, rate: float) -> Channel:
    """Returns the channel that spreads a share `rate` of each class evenly over the others."""
    transition = np.full((num_classes, num_classes), rate / (num_classes - 1))
    np.fill_diagonal(transition, 1 - rate)
    return Channel(transition, np.zeros(transition.shape, bool))


def label_likelihood(transition: np.ndarray, labels: Labels) -> np.ndarray:
    """Returns `transition[:, given]`, float32 `[c, n]`, one-hot for verified labels."""
    c = len(transition)
    table = np.concatenate([transition, np.eye(c)], axis=1, dtype=np.float32)
    return table.take(labels.given + c * labels.verified, axis=1)


def posterior(evidence: np.ndarray, channel: Channel, labels: Labels) -> np.ndarray:
    """Applies Bayes' rule to `evidence` `[c, n]`, giving P(true class | x, given label)."""
    joint = evidence * label_likelihood(channel.transition, labels)
    if channel.plausibility:
        joint /= channel.transition.astype(np.float32) @ evidence**channel.plausibility
    return normalise(joint)


def count_channels(evidence: np.ndarray, labels: Labels) -> list[Channel]:
    """Proposes channels from the labels of each class's more confident half.

    Likelihood alone cannot find a flip: a model of the given labels explains it as well as noise
    does. Counting finds flips, but also mistakes look-alike classes for them. So both readings go
    forward, to be compared on held-out labels.

    Returns:
        A uniform channel and, where some counts stand out, a channel with those cells as flips.
    """
    c = len(evidence)
    best, confidence = evidence.argmax(axis=0), evidence.max(axis=0)
    counts = np.zeros((c, c), np.int64)
    for cls in range(c):
        rows = np.flatnonzero((best == cls) & ~labels.verified)
        confident = rows[np.argsort(confidence[rows])[len(rows) // 2 :]]
        counts[cls] = np.bincount(labels.given[confident], minlength=c)
    totals = counts.sum(axis=1, keepdims=True)
    off_diagonal = ~np.eye(c, dtype=bool)

    def mean_share(cells: np.ndarray) -> float:
        # A wrong label stays rarer than the right one, or the classes could swap names.
        return min(((counts * cells).sum() + 0.5) / ((totals * cells).sum() + c), 0.95 / c)

    background = mean_share(off_diagonal)
    channels = [uniform_channel(c, background * (c - 1))]
    for _ in range(3):
        chance = special.bdtrc(counts - 1, totals, background + _FLIP_MARGIN)
        flips = (chance < _FLIP_SIGNIFICANCE) & off_diagonal
        background = mean_share(off_diagonal & ~flips)
    if flips.any():
        transition = np.where(flips, counts / (totals + 1), background) * off_diagonal
        kept = np.maximum(1 - transition.sum(axis=1), 1.1 * transition.max(axis=1))
        transition += np.diag(kept)
        channels.append(Channel(transition / transition.sum(axis=1, keepdims=True), flips))
    return channels
