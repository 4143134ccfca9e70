"""Finds the wrong labels in a table of features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dgjax.errors import InputError
from dgjax.limits import check_classes
from dgjax.scaling import standardise
from dgjax.trust import Trust, infer_trust

_MOST_NEIGHBOURS = 15
_LINEAR_PENALTY = 10.0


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
    def from_trust(cls, trust: Trust, classes: ArrayLike) -> Audit:
        """Names the classes of `trust`: `classes[k]` is the label value of class k."""
        names = np.asarray(classes)
        if names.shape != trust.posterior.shape[1:]:
            raise InputError(
                f"expected {trust.posterior.shape[1]} class names, got shape {names.shape}"
            )
        rows, suggested = np.arange(len(trust.wrong)), trust.posterior.argmax(axis=1)
        # A label can be worth a review while it is still the likeliest class.
        doubted = np.flatnonzero(trust.wrong & (trust.trust >= trust.posterior[rows, suggested]))
        others = trust.posterior[doubted]
        others[np.arange(len(doubted)), suggested[doubted]] = -1
        suggested[doubted] = others.argmax(axis=1)
        return cls(
            wrong=trust.wrong,
            trust=trust.trust,
            suggested=names[suggested],
            classes=names,
            transition=trust.transition,
            noise_rate=trust.noise_rate,
            posterior=trust.posterior,
        )


def audit_labels(
    features: ArrayLike,
    labels: ArrayLike,
    *,
    trusted: ArrayLike | None = None,
    unlabelled: ArrayLike | None = None,
    seed: int = 0,
) -> Audit:
    """Estimates which labels are wrong, what they should be, and how noisy the whole set is.

    Args:
        features: `[n, d]` numbers from NumPy, JAX or pandas. Columns may have any scale.
        labels: `[n]` integers or strings, of at least two classes.
        trusted: bool `[n]`, the labels known to be right. They keep a trust of 1.
        unlabelled: bool `[n]`, the rows whose entry in `labels` means nothing. Each gets a
            suggestion and a trust of 0, and is not `wrong`.
        seed: fixes the folds and the neighbour search.

    Raises:
        InputError: if the features are not a finite numeric table, the labels do not fit it, or
            they name more classes than `dgjax.limits.MOST_CLASSES`.

    >>> x = np.concatenate([np.linspace(0, 1, 30), np.linspace(5, 6, 30)])[:, None]
    >>> labels = ["cat"] * 30 + ["dog"] * 30
    >>> labels[7] = "dog"
    >>> audit = audit_labels(x, labels)
    >>> np.flatnonzero(audit.wrong).tolist(), str(audit.suggested[7])
    ([7], 'cat')
    """
    table = _numeric_table(features)
    verified = as_mask(trusted, len(table), "trusted")
    labelled = ~as_mask(unlabelled, len(table), "unlabelled")
    classes, given = _encode(labels, labelled)
    table, verified = standardise(table), verified[labelled]
    known = table if labelled.all() else table[labelled]
    trust = infer_trust(known, given, len(classes), verified=verified, seed=seed)
    trust = trust._replace(noise_rate=trust.noise_rate * float(1 - verified.mean()))
    if not labelled.all():
        trust = _with_unlabelled(trust, table, labelled)
    return Audit.from_trust(trust, classes)


def as_mask(marks: ArrayLike | None, num_rows: int, name: str) -> np.ndarray:
    """An argument that marks rows, as bool `[n]`. None marks no row."""
    mask = np.zeros(num_rows, bool) if marks is None else np.asarray(marks)
    if mask.shape != (num_rows,) or mask.dtype != bool:
        raise InputError(f"{name} must be {num_rows} booleans, one for each row.")
    return mask


def _with_unlabelled(trust: Trust, table: np.ndarray, labelled: np.ndarray) -> Trust:
    """Adds the other rows, judged by their neighbours and a linear model on the mended labels."""
    # Imported here because scikit-learn takes longer to load than most audits take to run.
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import NearestNeighbors

    def widen(values: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(table), *values.shape[1:]), values.dtype)
        wide[labelled] = values
        return wide

    known, unknown = table[labelled], table[~labelled]
    count = int(np.clip(len(known) // trust.posterior.shape[1] // 2, 1, _MOST_NEIGHBOURS))
    nearest = NearestNeighbors(n_neighbors=count).fit(known).kneighbors(unknown)[1]
    belief: Any = sum(trust.posterior[rows] for rows in nearest.T) / count
    if len(np.unique(mended := trust.posterior.argmax(axis=1))) > 1:
        linear = LogisticRegression(alpha=_LINEAR_PENALTY, tol=1e-3, max_iter=1000)
        linear.fit(known, mended)
        belief[:, linear.classes_] += linear.predict_proba(unknown)
    posterior, evidence = widen(trust.posterior), widen(trust.evidence)
    posterior[~labelled] = evidence[~labelled] = belief / belief.sum(axis=1, keepdims=True)
    return trust._replace(
        posterior=posterior, evidence=evidence, trust=widen(trust.trust), wrong=widen(trust.wrong)
    )


def _numeric_table(features: Any) -> np.ndarray:
    """Returns `features` as a finite, real `[n, d]` array."""
    if sparse.issparse(features):
        raise InputError("features are a sparse matrix: pass `features.toarray()`")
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
    except TypeError, ValueError:
        raise InputError(
            f"feature column {name!r} has text or missing values: encode, fill or drop it"
        ) from None


def _encode(labels: Any, labelled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sorted classes `[c]`, and the index among them of each labelled row's label."""
    num_rows = len(labelled)
    try:
        values = np.asarray(labels)
    except ValueError:
        raise InputError("expected one label per row, got lists of labels") from None
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (num_rows,):
        raise InputError(f"expected one label for each of {num_rows} rows, got {values.shape}")
    if not len(values := values[labelled]):
        raise InputError("an audit needs at least two classes, but no row has a label")
    if values.dtype.kind == "c":
        raise InputError(f"labels must be integers or strings, got {values.dtype}")
    if values.dtype.kind in "mM" and np.isnat(values).any():
        raise InputError("labels must be integers or strings, but some are missing")
    floats = values if values.dtype.kind == "f" else np.zeros(0)
    if values.dtype.kind in "OU":
        # NumPy turns a NaN in a list of strings into the text "nan".
        objects = np.asarray(labels, object).ravel()[labelled]
        floats = np.array([label for label in objects if isinstance(label, float)])
    if not (np.isfinite(floats) & (floats == floats.round())).all():
        raise InputError("labels must be integers or strings, but some are missing or fractional")
    try:
        classes, given = np.unique(values, return_inverse=True)
    except TypeError:
        raise InputError("labels must be all integers or all strings, with none missing") from None
    if len(classes) < 2:
        raise InputError(f"an audit needs at least two classes, but every label is {classes[0]}")
    check_classes(len(classes))
    return classes, given
