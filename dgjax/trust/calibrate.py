"""Fits the weights of the held-out scores, and the channel, to the given labels."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dgjax.trust.arrays import blocks, normalise, shift_logits, softmax
from dgjax.trust.channel import Channel, Labels, label_likelihood
from dgjax.trust.minimise import minimise

# Standard deviations of the Gaussian priors, on the scale of logits.
_WEIGHT_SD = 1.0
_BIAS_SD = 0.3
_ROW_SD = 0.3
_COLUMN_SD = 0.3
_CELL_SD = 0.3
_FLIP_SD = 3.0
_EXCESS_SD = 0.05
# This many right labels, and as many wrong, keep the rate of a small data set off the extremes.
_IMAGINED_LABELS = 2.0
# Where classes are separate, evidence pays for its entropy, and so leaves the noise to the channel.
# Soft evidence can profit from how little is left of a small class when one example is left out,
# so the price is this many rows over the class size, up to a limit.
_ENTROPY_ROWS = 15.0
_MAX_ENTROPY_PRICE = 0.3
_MAX_STEPS = 40
_NATS_PER_ROW = 2e-5  # a step that gains less ends the search
_CURVATURE_ENTRIES = 30_000
_MAX_LOGIT_RANGE = 12.0
_LEAST_ROWS_PER_CLASS = 40


class Calibration(NamedTuple):
    """Evidence is `softmax(weights @ scores + bias)`; `loss` ranks fits to the same labels."""

    weights: np.ndarray
    bias: np.ndarray
    channel: Channel
    loss: float = np.inf

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Combines `scores` `[m, c, n]` into logits `[c, n]`."""
        logits = self.weights.astype(np.float32) @ scores.swapaxes(0, 1)
        logits += self.bias.astype(np.float32)[:, None]
        return logits

    def through(self, channel: Channel) -> Calibration:
        """Returns the same evidence with another channel."""
        return Calibration(self.weights, self.bias, channel)

    def evidence(self, scores: np.ndarray) -> np.ndarray:
        """Combines `scores` `[m, c, n]` into P(true class | x), `[c, n]`."""
        return softmax(self.logits(scores))


def sample_size(entries: int, num_classes: int) -> int:
    """Returns how many rows make a table of so many entries, or more if the classes need them."""
    return max(entries // num_classes, _LEAST_ROWS_PER_CLASS * num_classes)


def calibrate(
    scores: np.ndarray, labels: Labels, start: Calibration, *, fit_channel: bool = True
) -> Calibration:
    """Maximises sum_n log sum_i evidence[i, n] P(given_n | true i, x_n), plus the log prior.

    The log odds of a wrong label, log(T[i, j] / T[i, i]), are a sum of a common level and of
    effects of the row, the column and the cell. The effects have narrow priors, except on the
    channel's flips. So with little data the noise is uniform, and with much it can be anything.

    Args:
        scores: `[m, c, n]`, each computed without the example's own label.
        labels: the given labels.
        start: where the search starts. Of its channel, only the transition matrix is fitted.
        fit_channel: whether the transition matrix may change.
    """
    problem = _Problem(scores, labels, start, fit_channel)
    best, loss = minimise(
        problem.objective,
        np.zeros(len(problem.scale)),
        max_steps=_MAX_STEPS if fit_channel else _MAX_STEPS // 3,
        tolerance=_NATS_PER_ROW * len(labels.given),
    )
    fit, _ = problem.unpack(best)
    return fit._replace(loss=loss - problem.rate_penalty(fit.channel.transition)[0])


class _Block(NamedTuple):
    """A few rows. `by_label` `[c, n]` sums the unverified ones by their given label."""

    scores: np.ndarray
    labels: Labels
    by_label: sparse.csc_array

    @classmethod
    def of(cls, scores: np.ndarray, labels: Labels) -> _Block:
        _, c, n = scores.shape
        entries = (~labels.verified).astype(np.float32), labels.given, np.arange(n + 1)
        return cls(scores, labels, sparse.csc_array(entries, (c, n)))


class _Problem:
    """The objective of `calibrate`, in variables that start at 0 with a curvature near 1."""

    def __init__(
        self, scores: np.ndarray, labels: Labels, start: Calibration, fit_channel: bool
    ) -> None:
        m, c, n = scores.shape
        weights, bias, channel, _ = start
        self.shape, self.channel, self.fit_channel = (m, c), channel, fit_channel
        self.off_diagonal = 1 - np.eye(c)
        self.blocks = [
            _Block.of(scores[:, :, rows], labels.take(rows)) for rows in blocks(slice(n), c)
        ]
        self.entropy_price = channel.separated * min(_ENTROPY_ROWS * c / n, _MAX_ENTROPY_PRICE)

        # In order: weights, bias, level, rows, columns, cells.
        ends = np.cumsum([0, m, c, 1, c, c, c * c]).tolist()
        self.parts = [slice(*pair) for pair in itertools.pairwise(ends)]
        cell_sd = np.where(channel.flips, _FLIP_SD, _CELL_SD).ravel()
        sizes = np.bincount(labels.given, minlength=c) + 1
        self.shares = sizes / sizes.sum()
        # Noise may pass over a rare label, or pile onto a common one.
        column_sd = _COLUMN_SD + np.abs(np.log(c * self.shares))
        sd = np.repeat([_WEIGHT_SD, _BIAS_SD, np.inf, _ROW_SD], [m, c, 1, c])
        self.precision = np.concatenate([sd, column_sd, cell_sd]) ** -2.0
        odds = np.log(channel.transition / channel.transition.diagonal()[:, None])
        level, rows, columns, cells = _split_effects(odds, channel.flips)
        self.start = np.concatenate([weights, bias, [level], rows, columns, cells.ravel()])

        wrong = 0.4 * sizes[:, None] * channel.transition * self.off_diagonal
        bias = 0.3 * sizes * channel.transition.diagonal()
        effects = [[wrong.sum() / 2 + 1], wrong.sum(axis=1) / 2, wrong.sum(axis=0), wrong.ravel()]
        self.scale = (np.concatenate([np.zeros(m), bias, *effects]) + self.precision) ** -0.5
        self.weight_basis = _weight_basis(scores, weights, channel.transition)

    def unpack(self, step: np.ndarray) -> tuple[Calibration, np.ndarray]:
        """Returns the calibration at `step`, and its parameters as one vector."""
        m, c = self.shape
        change = step * self.scale
        change[:m] = self.weight_basis @ step[:m]
        parameters = self.start + change
        weights, bias, level, rows, columns, cells = (parameters[part] for part in self.parts)
        odds = level + rows[:, None] + columns + cells.reshape(c, c)
        transition = np.exp(np.clip(odds, -20, 10) * self.off_diagonal)
        transition /= transition.sum(axis=1, keepdims=True)
        return Calibration(weights, bias, self.channel._replace(transition=transition)), parameters

    def objective(self, step: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns minus the log posterior, and its gradient."""
        m, c = self.shape
        fit, parameters = self.unpack(step)
        loss, by_odds = self.rate_penalty(fit.channel.transition)
        loss += 0.5 * self.precision @ parameters**2
        by_weights, by_bias = np.zeros(m), np.zeros(c)
        for block in self.blocks:
            logits = shift_logits(fit.logits(block.scores))
            label_loss, by_logit, label_by_odds = _label_loss(logits, fit.channel, block)
            loss += label_loss
            if self.entropy_price:
                entropy, entropy_by_logit = _entropy(logits)
                loss += self.entropy_price * entropy
                by_logit += self.entropy_price * entropy_by_logit
            by_weights += (block.scores.swapaxes(0, 1) @ by_logit[:, :, None]).sum(axis=(0, 2))
            by_bias += by_logit.sum(axis=1)
            by_odds += label_by_odds
        by_odds *= self.off_diagonal
        gradient = self.precision * parameters + np.concatenate(
            [
                by_weights,
                by_bias,
                [by_odds.sum()],
                by_odds.sum(axis=1),
                by_odds.sum(axis=0),
                by_odds.ravel(),
            ]
        )
        gradient[m + c :] *= self.fit_channel
        gradient[:m] = self.weight_basis.T @ gradient[:m]
        gradient[m:] *= self.scale[m:]
        return loss, gradient

    def rate_penalty(self, transition: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns minus the log prior of the noise's size, and its gradient by the log odds."""
        kept = transition.diagonal()
        right = self.shares @ kept
        rate = self.shares @ (transition * self.off_diagonal).sum(axis=1)
        penalty = -_IMAGINED_LABELS * np.log(rate * right)
        by_rate = _IMAGINED_LABELS * (1 / right - 1 / rate)
        # Were a wrong label commoner than the right one, the two classes could swap names.
        excess = np.log(transition / kept[:, None]).clip(min=0) / _EXCESS_SD
        by_odds = by_rate * (self.shares * kept)[:, None] * transition + excess / _EXCESS_SD
        return penalty + 0.5 * (excess**2).sum(), by_odds


def _label_loss(
    logits: np.ndarray, channel: Channel, block: _Block
) -> tuple[float, np.ndarray, np.ndarray]:
    """Returns minus the log likelihood, and its gradients by `logits` and by log T."""
    labels, transition = block.labels, channel.transition.astype(np.float32)
    evidence = normalise(np.exp(logits))
    joint = label_likelihood(transition, labels)
    joint *= evidence
    if channel.plausibility:
        power = np.float32(channel.plausibility) * ~labels.verified
        given = labels.given, np.arange(len(power))
        appeal = np.exp(power * logits)
        norm = transition @ appeal
        joint *= appeal[given] / norm
    likelihood = joint.sum(axis=0)
    joint /= likelihood
    counts = (block.by_label @ joint.T).T
    evidence -= joint
    if channel.plausibility:
        joint *= ~labels.verified / norm
        expected = transition * (joint @ appeal.T)
        by_appeal = (transition.T @ joint) * appeal
        by_appeal[given] -= 1
        evidence += power * by_appeal
    else:
        expected = transition * counts.sum(axis=1, keepdims=True)
    return -np.log(likelihood).sum(dtype=np.float64), evidence, expected - counts


def _entropy(logits: np.ndarray) -> tuple[float, np.ndarray]:
    """Returns the total entropy of `softmax(logits)`, and its gradient `[c, n]`."""
    evidence = softmax(logits)
    surprisal = -np.log(evidence)
    entropy = (evidence * surprisal).sum(axis=0)
    return entropy.sum(dtype=np.float64), evidence * (surprisal - entropy)


def _split_effects(
    odds: np.ndarray, flips: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Writes the off-diagonal of `odds` `[c, c]` as level + row + column + cell effects."""
    off_diagonal = 1 - np.eye(len(odds))
    weight = off_diagonal * np.where(flips, _FLIP_SD, _CELL_SD) ** -2.0
    level = (odds * weight).sum() / weight.sum()
    rest = odds - level
    rows = (rest * weight).sum(axis=1) / (weight.sum(axis=1) + _ROW_SD**-2)
    rest -= rows[:, None]
    columns = (rest * weight).sum(axis=0) / (weight.sum(axis=0) + _COLUMN_SD**-2)
    return level, rows, columns, (rest - columns) * off_diagonal


def _weight_basis(scores: np.ndarray, weights: np.ndarray, transition: np.ndarray) -> np.ndarray:
    """Returns `[m, m]` directions that decorrelate the weights, whose scores are much alike."""
    m, c, n = scores.shape
    sample = scores[:, :, :: 1 + c * n // _CURVATURE_ENTRIES].astype(np.float64)
    logits = np.tensordot(weights, sample, 1)
    # Saturated evidence has no curvature, and would invite a wild first step.
    evidence = softmax(logits / max(np.ptp(logits, axis=0).mean() / _MAX_LOGIT_RANGE, 1))
    centred = sample - (sample * evidence).sum(axis=1, keepdims=True)
    fisher = (centred * evidence).reshape(m, -1) @ centred.reshape(m, -1).T
    share = 0.5 * transition.diagonal().mean() * n / sample.shape[2]
    return np.linalg.inv(np.linalg.cholesky(share * fisher + np.eye(m) / _WEIGHT_SD**2)).T
