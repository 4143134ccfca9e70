"""Fits the weights of the held-out scores, and the channel, to the given labels."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dgjax.trust.arrays import normalise, shift_logits, softmax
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
_CURVATURE_ENTRIES = 100_000
_MAX_LOGIT_RANGE = 12.0


class Calibration(NamedTuple):
    """Evidence is `softmax(weights @ scores + bias)`; `loss` ranks fits to the same labels."""

    weights: np.ndarray
    bias: np.ndarray
    channel: Channel
    loss: float = np.inf

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Combines `scores` `[m, c, n]` into logits `[c, n]`."""
        logits = np.tensordot(self.weights.astype(np.float32), scores, 1)
        logits += self.bias.astype(np.float32)[:, None]
        return logits

    def evidence(self, scores: np.ndarray) -> np.ndarray:
        """Combines `scores` `[m, c, n]` into P(true class | x), `[c, n]`."""
        return softmax(self.logits(scores))


def calibrate(
    scores: np.ndarray,
    labels: Labels,
    weights: np.ndarray,
    channel: Channel,
    *,
    fit_channel: bool = True,
) -> Calibration:
    """Maximises sum_n log sum_i evidence[i, n] P(given_n | true i, x_n), plus the log prior.

    The log odds of a wrong label, log(T[i, j] / T[i, i]), are a sum of a common level and of
    effects of the row, the column and the cell. The effects have narrow priors, except on the
    channel's flips. So with little data the noise is uniform, and with much it can be anything.

    Args:
        scores: `[m, c, n]`, each computed without the example's own label.
        labels: the given labels.
        weights: `[m]`, where the search starts.
        channel: where the search starts. Only its transition matrix is fitted.
        fit_channel: whether the transition matrix may change.
    """
    problem = _Problem(scores, labels, weights, channel, fit_channel)
    best, loss = minimise(
        problem.objective,
        np.zeros(len(problem.scale)),
        max_steps=_MAX_STEPS if fit_channel else _MAX_STEPS // 3,
        tolerance=5e-6 * len(labels.given),
    )
    fit, _ = problem.unpack(best)
    return fit._replace(loss=loss - problem.rate_penalty(fit.channel.transition)[0])


class _Problem:
    """The objective of `calibrate`, in variables that start at 0 with a curvature near 1."""

    def __init__(
        self,
        scores: np.ndarray,
        labels: Labels,
        weights: np.ndarray,
        channel: Channel,
        fit_channel: bool,
    ) -> None:
        m, c, n = scores.shape
        self.scores, self.labels, self.channel = scores, labels, channel
        self.fit_channel = fit_channel
        self.off_diagonal = 1 - np.eye(c)
        self.unverified = (~labels.verified).astype(np.float32)
        self.by_label = sparse.csc_array((self.unverified, labels.given, np.arange(n + 1)), (c, n))

        # In order: weights, bias, level, rows, columns, cells.
        self.splits = np.cumsum([m, c, 1, c, c])
        cell_sd = np.where(channel.flips, _FLIP_SD, _CELL_SD).ravel()
        sizes = np.bincount(labels.given, minlength=c) + 1
        self.shares = sizes / sizes.sum()
        # Noise may pass over a rare label, or pile onto a common one.
        column_sd = _COLUMN_SD + np.abs(np.log(c * self.shares))
        sd = np.repeat([_WEIGHT_SD, _BIAS_SD, np.inf, _ROW_SD], [m, c, 1, c])
        self.precision = np.concatenate([sd, column_sd, cell_sd]) ** -2.0
        odds = np.log(channel.transition / channel.transition.diagonal()[:, None])
        level, rows, columns, cells = _split_effects(odds, channel.flips)
        self.start = np.concatenate([weights, np.zeros(c), [level], rows, columns, cells.ravel()])

        wrong = 0.4 * sizes[:, None] * channel.transition * self.off_diagonal
        bias = 0.3 * sizes * channel.transition.diagonal()
        effects = [[wrong.sum() / 2 + 1], wrong.sum(axis=1) / 2, wrong.sum(axis=0), wrong.ravel()]
        self.scale = (np.concatenate([np.zeros(m), bias, *effects]) + self.precision) ** -0.5
        self.weight_basis = _weight_basis(scores, weights, channel.transition)

    def unpack(self, step: np.ndarray) -> tuple[Calibration, np.ndarray]:
        """Returns the calibration at `step`, and its parameters as one vector."""
        m, c, _ = self.scores.shape
        change = step * self.scale
        change[:m] = self.weight_basis @ step[:m]
        parameters = self.start + change
        weights, bias, level, rows, columns, cells = np.split(parameters, self.splits)
        odds = level + rows[:, None] + columns + cells.reshape(c, c)
        transition = np.exp(np.clip(odds, -20, 10) * self.off_diagonal)
        transition /= transition.sum(axis=1, keepdims=True)
        return Calibration(weights, bias, self.channel._replace(transition=transition)), parameters

    def objective(self, step: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns minus the log posterior, and its gradient."""
        m, c, n = self.scores.shape
        fit, parameters = self.unpack(step)
        transition = fit.channel.transition
        logits = shift_logits(fit.logits(self.scores))
        loss, by_logit, by_odds = self._label_loss(logits, transition)
        if self.channel.separated:
            entropy, entropy_by_logit = _entropy(logits)
            price = min(_ENTROPY_ROWS * c / n, _MAX_ENTROPY_PRICE)
            loss += price * entropy
            by_logit += price * entropy_by_logit
        penalty, penalty_by_odds = self.rate_penalty(transition)
        loss += penalty + 0.5 * self.precision @ parameters**2
        by_odds = (by_odds + penalty_by_odds) * self.off_diagonal
        gradient = self.precision * parameters + np.concatenate(
            [
                self.scores.reshape(m, -1) @ by_logit.ravel(),
                by_logit.sum(axis=1),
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
        self, logits: np.ndarray, transition: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Returns minus the log likelihood, and its gradients by `logits` and by log T."""
        evidence = normalise(np.exp(logits))
        joint = label_likelihood(transition, self.labels)
        joint *= evidence
        if self.channel.plausibility:
            power = np.float32(self.channel.plausibility) * self.unverified
            given = self.labels.given, np.arange(len(power))
            appeal = np.exp(power * logits)
            norm = transition.astype(np.float32) @ appeal
            joint *= appeal[given] / norm
        likelihood = joint.sum(axis=0)
        joint /= likelihood
        counts = (self.by_label @ joint.T).T
        evidence -= joint
        if self.channel.plausibility:
            joint *= self.unverified / norm
            expected = transition * (joint @ appeal.T)
            by_appeal = (transition.T.astype(np.float32) @ joint) * appeal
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
