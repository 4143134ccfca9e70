"""Linear models on the principal axes: leave-one-out ridge and LDA, and logistic regression."""

from typing import NamedTuple

import numpy as np

from dgjax.trust.arrays import softmax
from dgjax.trust.channel import Labels, label_likelihood
from dgjax.trust.minimise import minimise
from dgjax.trust.space import Space

# Prior variance of a logistic weight when rows have unit length: scikit-learn's C.
_LOGISTIC_PRIOR = 3.0
_INTERCEPT_PRIOR = 4.0
_MAX_SEPARATION = 0.95


class Ridge(NamedTuple):
    """Ridge regression with exact leave-one-out predictions.

    Attributes:
        whitened: `[n, a]`, as in `Space`.
        gain: `[a]`, each axis's shrinkage over n.
        leverage: `[n]`, the weight of an example's own target in its fitted value.
    """

    whitened: np.ndarray
    gain: np.ndarray
    leverage: np.ndarray

    def held_out(self, targets: np.ndarray) -> np.ndarray:
        """Predicts each column of centred `targets` `[c, n]` from all the other columns."""
        fitted = (targets @ self.whitened * self.gain) @ self.whitened.T
        return (fitted - self.leverage * targets) / (1 - self.leverage)

    def subset(self, rows: np.ndarray) -> "Ridge":
        """Returns the same regression for targets that are zero outside `rows`."""
        return Ridge(self.whitened[rows], self.gain, self.leverage[rows])


def tuned_ridge(space: Space, targets: np.ndarray) -> Ridge:
    """Returns the ridge with the best generalised cross-validation on centred `targets`."""
    n, num_axes = space.whitened.shape
    explained = ((targets @ space.whitened) ** 2).sum(axis=0) / n
    penalties = np.geomspace(0.01, 100, 9, dtype=np.float32)[:, None] / num_axes
    shrinkage = space.variance / (space.variance + penalties)
    residual = np.vdot(targets, targets) - (shrinkage * (2 - shrinkage)) @ explained
    freedom = np.maximum(n - 1 - shrinkage.sum(axis=1), 1e-3)
    gain = shrinkage[np.argmin(residual / freedom**2)] / n
    leverage = np.einsum("na,na,a->n", space.whitened, space.whitened, gain)
    return Ridge(space.whitened, gain, leverage)


def discriminant(fitted: np.ndarray, targets: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Turns ridge predictions into the log likelihoods of linear discriminant analysis.

    The within-class covariance is the total one less the class means' own, so by Woodbury's
    identity only a c x c matrix is inverted.

    Args:
        fitted: `[c, n]`, held-out predictions of `targets`.
        targets: `[c, n]`, class probabilities less `prior`.
        prior: `[c]`, the share of each class.
    """
    outer_root = np.sqrt(np.outer(prior, prior))
    between = targets @ fitted.T / (fitted.shape[1] * outer_root)
    separation, axes = np.linalg.eigh((between + between.T) / 2)
    separation = separation.clip(0, _MAX_SEPARATION)
    slope = (axes / (1 - separation)) @ axes.T / outer_root
    offset = axes**2 @ (separation / (1 - separation)) / prior
    return slope @ fitted - 0.5 * offset[:, None]


def logistic_logits(
    space: Space, rows: np.ndarray, labels: Labels, transition: np.ndarray, steps: int
) -> np.ndarray:
    """Fits logistic regression to `rows` by the forward loss -log(softmax(logits) @ T)[given].

    Returns:
        Logits `[c, n]` of the true class, for every example.
    """
    c = len(transition)
    x = space.whitened[rows]
    likelihood = label_likelihood(transition, labels.take(rows))
    precision = 1 / np.append(_LOGISTIC_PRIOR * space.variance, _INTERCEPT_PRIOR)
    # How much of a clean label's information passes the channel; it sets the curvature.
    information = max(((transition**2 / transition.sum(axis=0)).sum() - 1) / c, 0.01)
    scale = (0.4 * information * len(x) / c + precision) ** -0.5

    def apply(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        logits = weights[:, :-1].astype(np.float32) @ inputs.T
        logits += weights[:, -1:].astype(np.float32)
        return logits

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scaled.reshape(c, -1) * scale
        error = softmax(apply(weights, x))
        joint = error * likelihood
        total = joint.sum(axis=0)
        joint /= total
        error -= joint
        loss = 0.5 * (precision * weights**2).sum() - np.log(total).sum(dtype=np.float64)
        gradient = np.column_stack([error @ x, error.sum(axis=1)]) + precision * weights
        return loss, (gradient * scale).ravel()

    start = np.zeros(c * len(scale))
    best, _ = minimise(objective, start, max_steps=steps, tolerance=1e-4 * len(x))
    return apply(best.reshape(c, -1) * scale, space.whitened)
