"""Puts the parts of the trust graph together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dgjax.errors import InputError
from dgjax.trust.calibrate import Calibration, calibrate
from dgjax.trust.channel import Channel, Labels, count_channels, posterior, uniform_channel
from dgjax.trust.scores import CLASS_WEIGHTS, LABEL_WEIGHTS, Scorer
from dgjax.trust.space import find_originals, principal_space

_NUM_FOLDS = 3
_PILOT_ROWS = 3000
_PILOT_STEPS = 10
_FINAL_STEPS = 12
_FIRST_LOOK_ROWS = 3000
_NATS_PER_FLIP = 3.0
_HUMAN_PLAUSIBILITY = 0.25
_PROBE_PLAUSIBILITY = 0.05
_PROBE_NATS = 1.5
_MIN_FLAG_DOUBT = 0.25
_MIN_ROWS = 6


class Trust(NamedTuple):
    """What the trust graph believes about n labels of c classes.

    Attributes:
        posterior: `[n, c]`, P(true class | x, given label).
        evidence: `[n, c]`, P(true class | x), computed without the example's own label.
        trust: `[n]`, the posterior at the given label.
        wrong: bool `[n]`, the labels to doubt, chosen for the best expected F1.
        transition: `[c, c]`, P(given j | true i) at `[i, j]`, for the unverified rows.
        noise_rate: the expected share of wrong labels among the unverified rows.
    """

    posterior: np.ndarray
    evidence: np.ndarray
    trust: np.ndarray
    wrong: np.ndarray
    transition: np.ndarray
    noise_rate: float


def infer_trust(
    embeddings: ArrayLike,
    labels: ArrayLike,
    num_classes: int,
    *,
    verified: ArrayLike | None = None,
    seed: int = 0,
) -> Trust:
    """Infers the true classes behind noisy labels, and the noise itself.

    Args:
        embeddings: `[n, d]`, finite, with columns on comparable scales.
        labels: `[n]` integers in `0..num_classes - 1`. A class with no example gets probability 0
            and an identity row in the transition matrix.
        num_classes: c.
        verified: bool `[n]`, labels known to be right. Their posterior is one-hot.
        seed: fixes the folds and the neighbour search.

    Raises:
        InputError: if shapes disagree, a label is out of range or an embedding is not finite.
    """
    x, all_labels = _checked(embeddings, labels, num_classes, verified)
    present, given = np.unique(all_labels.given, return_inverse=True)
    compact = Labels(given, all_labels.verified)
    originals = find_originals(x, 2 * given + compact.verified)
    distinct, position = np.unique(originals, return_inverse=True)
    if len(distinct) < len(x):
        x = x[distinct]
    evidence, channel = _explain(x, compact.take(distinct), len(present), seed)
    evidence = evidence.take(position, axis=1)
    belief = posterior(evidence, channel, compact)

    def widen(table: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(given), num_classes), np.float32)
        wide[:, present] = table.T
        return wide

    trust = belief[given, np.arange(len(given))].clip(0, 1)
    doubt = 1 - trust.astype(np.float64)
    transition = np.eye(num_classes)
    transition[np.ix_(present, present)] = _realised_transition(belief, channel, compact)
    noise_rate = float(doubt.sum() / max((~compact.verified).sum(), 1))
    return Trust(widen(belief), widen(evidence), trust, _flag(doubt), transition, noise_rate)


def _checked(
    embeddings: ArrayLike, labels: ArrayLike, num_classes: int, verified: ArrayLike | None
) -> tuple[np.ndarray, Labels]:
    x, given = np.ascontiguousarray(embeddings, np.float32), np.asarray(labels)
    known = np.zeros(given.shape, bool) if verified is None else np.asarray(verified, bool)
    if x.ndim != 2 or x.size == 0 or not given.shape == known.shape == x.shape[:1]:
        raise InputError(
            "expected embeddings [n, d], labels [n] and verified [n] with n, d > 0, "
            f"got shapes {x.shape}, {given.shape} and {known.shape}"
        )
    if given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= num_classes:
        raise InputError(f"labels must be integers from 0 to {num_classes - 1}")
    if not np.isfinite(x).all():
        raise InputError("the embeddings contain NaN or infinity")
    return x, Labels(given, known)


def _explain(x: np.ndarray, labels: Labels, c: int, seed: int) -> tuple[np.ndarray, Channel]:
    """Returns the evidence `[c, n]` and the channel that together explain the labels best."""
    n = len(x)
    if c == 1 or n < _MIN_ROWS or (x == x[0]).all():
        # Nothing can speak against a label.
        shares = np.bincount(labels.given).astype(np.float32) / n
        return np.repeat(shares[:, None], n, axis=1), Channel(np.eye(c), np.zeros((c, c), bool))

    rng = np.random.default_rng(seed)
    order = rng.permutation(n)
    folds = [np.sort(rows) for rows in np.array_split(order, _NUM_FOLDS)]
    scorer = Scorer(principal_space(x, seed), labels, c, rng)
    candidates = _first_look(scorer, order[:_FIRST_LOOK_ROWS])
    pilot_folds = folds[: -(-_PILOT_ROWS // len(folds[0]))]
    pilot = min(
        (_pilot(scorer, pilot_folds, channel) for channel in candidates),
        key=lambda fit: fit.loss + _NATS_PER_FLIP * fit.channel.flips.sum(),
    )

    rows = np.concatenate(folds)
    scores = scorer.class_scores(folds, pilot.channel, _FINAL_STEPS)
    fit = calibrate(scores, labels.take(rows), pilot.weights, pilot.channel)
    if fit.channel.flips.any():
        fit = _allow_plausible_errors(scores, labels.take(rows), fit)
    return fit.evidence(scores).take(rows.argsort(), axis=1), fit.channel


def _first_look(scorer: Scorer, sample: np.ndarray) -> list[Channel]:
    """Proposes channels from a model that takes the given labels at face value."""
    scores = scorer.label_scores()
    nearly_clean = uniform_channel(scores.shape[1], 0.01)
    labels = scorer.labels.take(sample)
    fit = calibrate(scores.take(sample, 2), labels, LABEL_WEIGHTS, nearly_clean, fit_channel=False)
    return count_channels(fit.evidence(scores), scorer.labels)


def _pilot(scorer: Scorer, folds: list[np.ndarray], channel: Channel) -> Calibration:
    """Learns the classes through `channel`, and refits it to the labels of `folds`."""
    scores = scorer.class_scores(folds, channel, _PILOT_STEPS)
    return calibrate(scores, scorer.labels.take(np.concatenate(folds)), CLASS_WEIGHTS, channel)


def _allow_plausible_errors(scores: np.ndarray, labels: Labels, fit: Calibration) -> Calibration:
    """Switches to a channel like a human annotator's if wrong labels favour plausible classes.

    The labels can show that they do, but not by how much: the scores were learned from the same
    labels and have absorbed most of the effect. So its size is a fixed prior.
    """

    def refit(plausibility: float) -> Calibration:
        channel = fit.channel._replace(plausibility=plausibility)
        return calibrate(scores, labels, fit.weights, channel)

    if refit(_PROBE_PLAUSIBILITY).loss < fit.loss - _PROBE_NATS:
        return refit(_HUMAN_PLAUSIBILITY)
    return fit


def _realised_transition(belief: np.ndarray, channel: Channel, labels: Labels) -> np.ndarray:
    """Returns P(given | true) averaged over the unverified examples."""
    if not channel.plausibility:
        return channel.transition
    rows = ~labels.verified
    counts = channel.transition.copy()
    np.add.at(counts.T, labels.given[rows], belief[:, rows].T)
    return counts / counts.sum(axis=1, keepdims=True)


def _flag(doubt: np.ndarray) -> np.ndarray:
    """Flags the labels whose P(wrong) is above half the best expected F1, which attains it."""
    hits = np.sort(doubt)[::-1].cumsum()
    best_f1 = (2 * hits / (np.arange(1, len(doubt) + 1) + hits[-1])).max()
    # Where few labels are wrong the best F1 is poor, and chasing it would flag right ones.
    return doubt > max(best_f1 / 2, _MIN_FLAG_DOUBT)
