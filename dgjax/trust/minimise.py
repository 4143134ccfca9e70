"""L-BFGS for objectives whose variables are scaled to a curvature of about 1."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


def minimise(
    objective: Objective, start: np.ndarray, *, max_steps: int, tolerance: float
) -> tuple[np.ndarray, float]:
    """Returns the best point found and its value.

    Args:
        objective: maps a vector to its value and gradient.
        start: the first point.
        max_steps: the most L-BFGS iterations.
        tolerance: the search stops once an iteration lowers the value by less than this.
    """
    first, first_gradient = objective(start)
    # SciPy's first step has length 1. In these units that is the Newton step, which saves a
    # line search; a large share of the work when there are only a dozen steps.
    unit = float(np.linalg.norm(first_gradient)) + 1e-12

    def scaled(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(start + unit * step) if step.any() else (first, first_gradient)
        return (value - first) / unit**2, gradient / unit

    result = optimize.minimize(
        scaled,
        np.zeros(len(start)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": max_steps, "maxls": 6, "ftol": tolerance / unit**2, "gtol": 0},
    )
    return start + unit * result.x, first + unit**2 * result.fun
