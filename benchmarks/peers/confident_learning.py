"""cleanlab on 5-fold logistic regression, the peer of `audit_labels`."""

from collections.abc import Iterable

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

PENALTIES = (1 / 0.3, 1.0, 0.1)
TIMED_PENALTY = 1.0
# On few cores, NumPy's and SciPy's pools of BLAS threads fight, and one thread is much faster.
THREADS = {"cleanlab": None, "cleanlab on one thread": 1}


def prepared(x: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Centred rows of unit length, on which the regression converges quickly."""
    return normalize(x - training.mean(axis=0))


def model(penalty: float) -> LogisticRegression:
    return LogisticRegression(alpha=penalty, max_iter=1000)


def audit(
    x: np.ndarray,
    given: np.ndarray,
    penalty: float = TIMED_PENALTY,
    seed: int = 0,
    threads: int | None = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the flags `[n]` of the default filter, and the held-out probabilities `[n, c]`."""
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    with threadpool_limits(threads):
        probs = cross_val_predict(
            model(penalty), prepared(x, x), given, cv=folds, method="predict_proba"
        )
    # At these sizes one process is faster than cleanlab's default pool.
    return find_label_issues(given, probs, n_jobs=1), probs


def best_scores(
    audits: Iterable[tuple[np.ndarray, np.ndarray]], given: np.ndarray, wrong: np.ndarray
) -> tuple[float, float]:
    """Returns the best F1 and AUROC, in percent, over two filters and four quality scores."""
    flags, qualities = [], []
    for flagged, probs in audits:
        flags += [
            flagged,
            find_label_issues(given, probs, filter_by="predicted_neq_given", n_jobs=1),
        ]
        qualities += [
            get_label_quality_scores(given, probs, method=method, adjust_pred_probs=adjust)
            for method in ("self_confidence", "normalized_margin")
            for adjust in (False, True)
        ]
    return (
        100 * max(f1_score(wrong, flagged) for flagged in flags),
        100 * max(roc_auc_score(wrong, -quality) for quality in qualities),
    )
