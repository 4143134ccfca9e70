"""Tells whether the classes are clusters, which the labels alone cannot.

In a small set, soft evidence explains uniform noise as well as a noisy channel does. But classes
that overlap leave the features in one cloud, and noise leaves them in their clusters.
"""

from typing import NamedTuple

import numpy as np

from dgjax.trust.space import Space

_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLASS = 2000, 20
_MAX_AXES = 96
_STEPS = 12
_NUM_CLOUDS = 4
_MOST_SCATTER = 0.91  # of the clouds'


class Clusters(NamedTuple):
    """k-means from the classes' means, on the first rows and the leading axes.

    Attributes:
        given: those rows' labels.
        members: their clusters, each named after the class at which it started.
        distinct: whether the clusters are tighter than those of a Gaussian cloud of the same shape.
    """

    given: np.ndarray
    members: np.ndarray
    distinct: bool

    @classmethod
    def of(cls, space: Space, given: np.ndarray, c: int) -> Clusters:
        """Clusters a sample of `space`, whose rows are in random order and labelled `given`."""
        given = given[: max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLASS * c)]
        width = min(c + 1, _MAX_AXES)
        deviation = np.sqrt(space.variance[:width])
        points = space.whitened[: len(given), :width] * deviation
        members, scatter = _k_means(points, given, c)

        draws = np.random.default_rng(0).standard_normal((_NUM_CLOUDS, *points.shape), np.float32)
        clouds = np.linalg.qr(draws - draws.mean(axis=1, keepdims=True)).Q * deviation
        usual = np.mean([_k_means(cloud, given, c)[1] for cloud in clouds])
        return cls(given, members, bool(scatter < _MOST_SCATTER * usual))

    def are_the_classes(self, predicted: np.ndarray) -> bool:
        """Whether they fit the labels beyond chance, and about as well as a model's `predicted`."""
        n, c = len(self.given), self.given.max() + 1
        share = (self.members == self.given).mean()
        rival = (predicted[:n] == self.given).mean()
        chance = np.bincount(self.given) @ np.bincount(self.members, minlength=c)[:c] / n**2
        beats_chance = share - chance > 3 * np.sqrt(chance * (1 - chance) / n)
        matches_rival = rival - share < 2 * np.sqrt(rival * (1 - rival) / n)
        return bool(self.distinct and beats_chance and matches_rival)


def _k_means(points: np.ndarray, members: np.ndarray, c: int) -> tuple[np.ndarray, float]:
    """Returns each point's cluster, and the share of the scatter that is left within clusters."""
    for _ in range(_STEPS):
        one_hot = (members == np.arange(c)[:, None]).astype(np.float32)
        centres = one_hot @ points / one_hot.sum(axis=1, keepdims=True).clip(min=1)
        members = (points @ centres.T - 0.5 * (centres**2).sum(axis=1)).argmax(axis=1)
    return members, float(((points - centres[members]) ** 2).sum() / ((points**2).sum() + 1e-20))
