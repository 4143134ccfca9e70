"""Writes the ranked list of training labels that a run doubts, and scores it."""

import csv
import re
from pathlib import Path
from typing import Any

import numpy as np

from dgjax import evaluate, files
from dgjax.audit import Audit
from dgjax.runner.problem import Problem
from dgjax.trust import Trust

_FORMULA = re.compile(r"[=@\t\r]|[+-](?!\d*\.?\d+$)")


def report(path: Path, problem: Problem, rows: np.ndarray, trust: Trust) -> dict[str, Any]:
    """Writes these training `rows` to a CSV file, least trusted first, and returns the scores."""
    names = np.array([_as_text(name) for name in problem.classes])
    audit = Audit.from_trust(trust, names)
    columns = {
        "id": [_as_text(each) for each in problem.ids[rows]],
        "label": names[problem.reader.labels[rows]],
        "suggested": audit.suggested,
        "trust": [f"{value:.6g}" for value in audit.trust],
        "wrong": np.where(audit.wrong, "true", "false"),
    }
    table = list(zip(*columns.values(), strict=True))
    with (
        files.replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        ranked = (table[row] for row in np.argsort(audit.trust, kind="stable"))
        csv.writer(file).writerows([list(columns), *ranked])
    f1 = None if problem.wrong is None else evaluate.flag_f1(audit.wrong, problem.wrong[rows])
    return {
        "audited_examples": len(rows),
        "estimated_noise_rate": audit.noise_rate,
        "wrong_label_f1": f1,
    }


def _as_text(cell: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell
