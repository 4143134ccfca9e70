"""Linear models on the principal axes: leave-one-out ridge and LDA, and logistic regression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dgjax.trust.arrays import blocks, shift_logits
from dgjax.trust.channel import Labels, label_likelihood
from dgjax.trust.minimise import minimise
from dgjax.trust.space import Space

# Prior variance of a logistic weight when rows have unit length: scikit-learn's C.
_LOGISTIC_PRIOR = 3.0
_INTERCEPT_PRIOR = 4.0
_COLD_STEPS, _WARM_STEPS = 10, 4
_MAX_SEPARATION = 0.95


class Ridge(NamedTuple):
    """Ridge regression with exact leave-one-out predictions.

    Targets `[c, n]` enter through their moments `[c, a]`, which are `targets @ whitened`.

    Attributes:
        whitened: `[n, a]`, as in `Space`.
        gain: `[a]`, each axis's shrinkage over n.
        leverage: `[n]`, the weight of an example's own target in its fitted value.
    """

    whitened: np.ndarray
    gain: np.ndarray
    leverage: np.ndarray

    def held_out(self, moments: np.ndarray, targets: np.ndarray, rows: slice) -> np.ndarray:
        """Predicts the centred `targets` `[c, rows]`, each from all the other examples'."""
        fitted = (moments * self.gain) @ self.whitened[rows].T
        fitted -= self.leverage[rows] * targets
        fitted /= 1 - self.leverage[rows]
        return fitted


def tuned_ridge(space: Space, moments: np.ndarray, total_squares: float) -> Ridge:
    """Returns the ridge with the best generalised cross-validation on some centred targets."""
    n, num_axes = space.whitened.shape
    explained = (moments**2).sum(axis=0) / n
    penalties = np.geomspace(0.01, 100, 9, dtype=np.float32)[:, None] / num_axes
    shrinkage = space.variance / (space.variance + penalties)
    residual = total_squares - (shrinkage * (2 - shrinkage)) @ explained
    freedom = np.maximum(n - 1 - shrinkage.sum(axis=1), 1e-3)
    gain = shrinkage[np.argmin(residual / freedom**2)] / n
    leverage = np.einsum("na,na,a->n", space.whitened, space.whitened, gain)
    return Ridge(space.whitened, gain, leverage)


class Discriminant(NamedTuple):
    """Turns ridge predictions `[c, n]` into the log likelihoods of linear discriminant analysis."""

    slope: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(
        cls, ridge: Ridge, moments: np.ndarray, echo: np.ndarray, prior: np.ndarray
    ) -> Discriminant:
        """Fits it by Woodbury's identity, which leaves only a c x c matrix to invert.

        The within-class covariance is the total one less the class means' own.

        Args:
            ridge: the regression.
            moments: `[c, a]`, of targets that are class probabilities less `prior`.
            echo: `[c, c]`, `(targets * leverage) @ targets.T`: what rows predict of themselves.
            prior: `[c]`, the share of each class.
        """
        outer_root = np.sqrt(np.outer(prior, prior))
        between = ((moments * ridge.gain) @ moments.T - echo) / (1 - ridge.leverage).sum()
        separation, axes = np.linalg.eigh(between / outer_root)
        separation = separation.clip(0, _MAX_SEPARATION)
        slope = (axes / (1 - separation)) @ axes.T / outer_root
        offset = axes**2 @ (separation / (1 - separation)) / prior
        return cls(slope, -0.5 * offset[:, None])

    def __call__(self, fitted: np.ndarray) -> np.ndarray:
        return self.slope @ fitted + self.offset


def logistic_logits(weights: np.ndarray, whitened: np.ndarray) -> np.ndarray:
    """Returns logits `[c, n]`. `weights` `[c, 1 + a]` are an intercept and the leading axes'."""
    logits = weights[:, 1:] @ whitened[:, : weights.shape[1] - 1].T
    logits += weights[:, :1]
    return logits


def fit_logistic(
    space: Space, labels: Labels, parts: Sequence[slice], transition: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Fits the true class by the forward loss -log(softmax(logits) @ T)[given].

    Args:
        space: the inputs.
        labels: the given labels.
        parts: the rows to learn from.
        transition: `[c, c]`, T.
        start: float32 weights, as in `logistic_logits`, from which to improve.
    """
    c, num_axes = len(start), start.shape[1] - 1
    data = [
        (space.whitened[rows, :num_axes], label_likelihood(transition, labels.take(rows)))
        for part in parts
        for rows in blocks(part, c)
    ]
    n = sum(len(x) for x, _ in data)
    precision = 1 / np.hstack([[_INTERCEPT_PRIOR], _LOGISTIC_PRIOR * space.variance[:num_axes]])
    # How much of a clean label's information passes the channel; it sets the curvature.
    information = max(((transition**2 / transition.sum(axis=0)).sum() - 1) / c, 0.01)
    scale = ((information * n / c + precision) ** -0.5).astype(np.float32)
    precision = precision.astype(np.float32)

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scaled.reshape(c, -1) * scale
        gradient = precision * weights
        loss = 0.5 * float(np.vdot(gradient, weights))
        for x, likelihood in data:
            error = shift_logits(logistic_logits(weights, x))
            joint = np.exp(error, out=error) * likelihood
            norm, total = error.sum(axis=0), joint.sum(axis=0)
            error /= norm
            joint /= total
            error -= joint
            loss += float(np.log(norm / total).sum(dtype=np.float64))
            gradient[:, 0] += error.sum(axis=1)
            gradient[:, 1:] += error @ x
        return loss, (gradient * scale).ravel()

    first = (start / scale).ravel()
    steps = _WARM_STEPS if start.any() else _COLD_STEPS
    best, _ = minimise(objective, first, max_steps=steps, tolerance=1e-4 * n)
    return best.reshape(c, -1) * scale
