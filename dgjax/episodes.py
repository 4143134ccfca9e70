"""Draws rows class by class, for support sets and few-shot episodes."""

import numpy as np

from dgjax.base import Episode


class ClassSampler:
    """Draws row numbers by their labels [n]."""

    def __init__(self, labels: np.ndarray) -> None:
        order = np.argsort(labels, kind="stable")
        self.classes, starts = np.unique(labels[order], return_index=True)
        self._rows = dict(zip(self.classes, np.split(order, starts[1:]), strict=True))

    def of_class(self, rng: np.random.Generator, label: int, count: int) -> np.ndarray:
        """`count` rows with this label, repeated only if there are too few."""
        rows = self._rows[label]
        return np.resize(rng.choice(rows, min(count, len(rows)), replace=False), count)

    def episode(self, rng: np.random.Generator, episode: Episode) -> np.ndarray:
        """One episode's rows. The queries are spread evenly over its classes."""
        classes = np.resize(rng.permutation(self.classes), episode.ways)
        queries = np.bincount(np.arange(episode.queries) % episode.ways, minlength=episode.ways)
        # Shuffled, or the first classes of the support would always have the most queries.
        counts = episode.shots + rng.permutation(queries)
        drawn = [self.of_class(rng, *each) for each in zip(classes, counts.tolist(), strict=True)]
        support = [rows[: episode.shots] for rows in drawn]
        return np.concatenate([*support, *(rows[episode.shots :] for rows in drawn)])
