"""Finds the wrong labels in a table of features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dgjax.errors import InputError
from dgjax.scaling import standardise
from dgjax.trust import Trust, infer_trust


class Audit(NamedTuple):
    """The verdict on n labels of c classes.

    Attributes:
        wrong: bool `[n]`, the labels to review.
        trust: `[n]`, the probability that the given label is right.
        suggested: `[n]`, in the caller's label values: the likeliest other class where `wrong`,
            and the given label elsewhere.
        classes: `[c]`, the sorted label values, in the order of the two matrices' axes.
        transition: `[c, c]`, P(given j | true i) at `[i, j]`.
        noise_rate: the estimated share of labels that are wrong.
        posterior: `[n, c]`, P(true class | features, given label).
    """

    wrong: np.ndarray
    trust: np.ndarray
    suggested: np.ndarray
    classes: np.ndarray
    transition: np.ndarray
    noise_rate: float
    posterior: np.ndarray

    @classmethod
    def from_trust(cls, trust: Trust, classes: ArrayLike) -> "Audit":
        """Names the classes of `trust`: `classes[k]` is the label value of class k."""
        names = np.asarray(classes)
        if names.shape != trust.posterior.shape[1:]:
            raise InputError(
                f"expected {trust.posterior.shape[1]} class names, got shape {names.shape}"
            )
        rows, best = np.arange(len(trust.wrong)), trust.posterior.argmax(axis=1)
        others = trust.posterior.copy()
        others[rows, best] = -1
        # A label can be worth a review while it is still the likeliest class.
        given_is_best = trust.trust >= trust.posterior[rows, best]
        suggested = np.where(trust.wrong & given_is_best, others.argmax(axis=1), best)
        return cls(
            wrong=trust.wrong,
            trust=trust.trust,
            suggested=names[suggested],
            classes=names,
            transition=trust.transition,
            noise_rate=trust.noise_rate,
            posterior=trust.posterior,
        )


def audit_labels(features: ArrayLike, labels: ArrayLike, *, seed: int = 0) -> Audit:
    """Estimates which labels are wrong, what they should be, and how noisy the whole set is.

    Args:
        features: `[n, d]` numbers from NumPy, JAX or pandas. Columns may have any scale.
        labels: `[n]` integers or strings, of at least two classes.
        seed: fixes the folds and the neighbour search.

    Raises:
        InputError: if the features are not a finite numeric table, or the labels do not fit it.

    >>> x = np.concatenate([np.linspace(0, 1, 30), np.linspace(5, 6, 30)])[:, None]
    >>> labels = ["cat"] * 30 + ["dog"] * 30
    >>> labels[7] = "dog"
    >>> audit = audit_labels(x, labels)
    >>> np.flatnonzero(audit.wrong).tolist(), str(audit.suggested[7])
    ([7], 'cat')
    """
    table = _numeric_table(features)
    classes, given = _encode(labels, len(table))
    trust = infer_trust(standardise(table), given, len(classes), seed=seed)
    return Audit.from_trust(trust, classes)


def _numeric_table(features: Any) -> np.ndarray:
    """Returns `features` as a finite, real `[n, d]` array."""
    try:
        table = np.asarray(features)
    except ValueError:
        raise InputError("features must be a table [n, d], but the rows differ in length") from None
    if table.size == 0 and table.ndim > 0:
        raise InputError(f"features are empty: shape {table.shape}")
    if table.ndim != 2:
        raise InputError(f"features must be a table [n, d], got shape {table.shape}")
    names = list(getattr(features, "columns", range(table.shape[1])))
    if table.dtype.kind in "cmM":
        raise InputError(f"features must be real numbers, got {table.dtype}")
    if table.dtype.kind not in "biuf":
        table = np.column_stack(
            [_numeric_column(column, name) for column, name in zip(table.T, names, strict=True)]
        )
    finite = np.isfinite(table)
    if not finite.all():
        row, column = np.unravel_index(finite.argmin(), table.shape)
        raise InputError(
            f"features must be finite, but row {row} of column {names[column]!r} "
            f"is {table[row, column]}"
        )
    return table


def _numeric_column(column: np.ndarray, name: Any) -> np.ndarray:
    try:
        return column.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"feature column {name!r} has text or missing values: encode, fill or drop it"
        ) from None


def _encode(labels: Any, num_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sorted classes `[c]`, and each label's index among them `[n]`."""
    try:
        values = np.asarray(labels)
    except ValueError:
        raise InputError("expected one label per row, got lists of labels") from None
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (num_rows,):
        raise InputError(f"expected one label for each of {num_rows} rows, got {values.shape}")
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == values.round())).all():
        raise InputError("labels must be integers or strings, but some are missing or fractional")
    if values.dtype.kind in "OU":
        # NumPy turns a NaN in a list of strings into the text "nan".
        objects = np.asarray(labels, object).ravel()
        if any(isinstance(label, float) and np.isnan(label) for label in objects):
            raise InputError("labels must be integers or strings, but some are missing")
    try:
        classes, given = np.unique(values, return_inverse=True)
    except TypeError:
        raise InputError("labels must be all integers or all strings, with none missing") from None
    if len(classes) < 2:
        raise InputError(f"an audit needs at least two classes, but every label is {classes[0]}")
    return classes, given
