"""The CSV files that dgjax writes: UTF-8, whole or not at all, and safe to open as a sheet."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dgjax import files

if TYPE_CHECKING:
    from dgjax.audit import Audit

ISSUE_COLUMNS = ("id", "label", "suggested", "trust", "wrong")

_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d*\.?\d+$))")


def write_csv(path: Path, columns: Mapping[str, Iterable[str]]) -> None:
    """Writes columns of one length under their names."""
    with (
        files.replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(*(map(as_text, cells) for cells in columns.values()), strict=True))


def write_issues(
    path: Path, ids: Sequence[str] | np.ndarray, labels: np.ndarray, audit: Audit
) -> None:
    """Writes every example's id, named label and verdict, least trusted first."""
    order = np.argsort(audit.trust, kind="stable")
    columns = (
        (ids[row] for row in order),
        labels[order],
        audit.suggested[order],
        (f"{value:.6g}" for value in audit.trust[order]),
        np.where(audit.wrong[order], "true", "false"),
    )
    write_csv(path, dict(zip(ISSUE_COLUMNS, columns, strict=True)))


def as_text(cell: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
