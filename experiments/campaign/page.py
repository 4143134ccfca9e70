"""Fills `template.md` with tables, and draws the curves, from the kept result files."""

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from dgjax import files
from dgjax.runner.workdir import read_json
from experiments.campaign import plan
from experiments.campaign.published import PUBLISHED

RESULTS = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[2] / "docs" / "cifar.md"

Record = dict[str, Any]
Groups = dict[tuple[str, str], list[Record]]  # the seeds' records, by config and label

_MISSING = "not measured"


def read(results: Path) -> Groups:
    groups: Groups = {}
    for run in (*plan.runs("cpu"), *plan.runs("record")):
        if (path := results / f"{run.name}.json").exists():
            groups.setdefault((run.config, run.label), []).append(read_json(path))
    return groups


def text(groups: Groups) -> str:
    kept = sum(len(records) for (config, _), records in groups.items() if config.startswith("cpu/"))
    template = Path(__file__).with_name("template.md").read_text()
    return template.format(
        kept=kept,
        planned=len(plan.runs("cpu")),
        summary=_summary(groups),
        runs=_runs(groups),
        record=_record(groups),
        published=_published(),
    )


def write(results: Path, target: Path) -> None:
    groups = read(results)
    with files.replacing(target) as draft:
        draft.write_text(text(groups))
    with files.replacing(target.with_suffix(".png")) as draft:
        _curves(groups).savefig(draft, dpi=90)


def _summary(groups: Groups) -> str:
    rows = []
    for cell in plan.cells("cpu"):
        ours = groups.get((cell, "dualgraph"))
        plain = [groups.get((cell, label)) for label in (plan.EQUAL_STEPS, plan.EQUAL_TIME)]
        ceiling = groups.get((plan.ceiling_cell(cell), plan.CEILING))
        floor = max((_mean(records) for records in plain if records), default=None)
        lead = closed = ""
        if ours and floor is not None:
            gain = _mean(ours) - floor
            lead, closed = (
                f"{gain:+.1f}",
                f"{gain / (_mean(ceiling) - floor):.0%}" if ceiling else "",
            )
        claimed = PUBLISHED["DualGraph"].get(Path(cell).name, "")
        rows.append([f"`{cell}`", *map(_percent, (ours, *plain, ceiling)), lead, closed, claimed])
    titles = ["`dualgraph`", "Cross-entropy, equal steps", "Cross-entropy, equal time"]
    titles += ["Clean labels", "Lead", "Gap closed", "DualGraph, as published"]
    return _table(["Config", *titles], rows)


def _runs(groups: Groups) -> str:
    rows = []
    for (config, label), records in sorted(groups.items(), key=_by_cell_and_rank):
        results = [record["result"] for record in records]
        rows.append(
            [
                f"`{config}`",
                label,
                _percent(records),
                _percent(records, "best_test_accuracy"),
                f"{_percent(records, 'episodic_accuracy')} ({results[0]['episodic_ways']}-way)",
                _percent(records, "wrong_label_f1") if results[0].get("wrong_label_f1") else "",
                f"{results[0]['steps']:,}",
                f"{statistics.fmean(result['train_seconds'] for result in results):.0f}",
                ", ".join(str(record["seed"]) for record in records),
                "; ".join(dict.fromkeys(record["hardware"] for record in records)),
            ]
        )
    scores = ["Last", "Best", "Episodic", "Flags' F1"]
    return _table(["Config", "Method", *scores, "Steps", "Seconds", "Seeds", "Hardware"], rows)


def _by_cell_and_rank(item: tuple[tuple[str, str], list[Record]]) -> tuple[int, float]:
    (config, _), records = item
    return [*plan.cells("cpu"), *plan.cells("record")].index(config), -_mean(records)


def _record(groups: Groups) -> str:
    rows = []
    for cell in plan.cells("record"):
        records, best = groups.get((cell, "dualgraph")), PUBLISHED["ProMix"][Path(cell).name]
        distance = f"{_mean(records) - best:+.1f}" if records else ""
        rows.append([f"`{cell}`", _percent(records), best, distance])
    return _table(["Config", "`dualgraph`", "ProMix, as published", "Distance"], rows)


def _published() -> str:
    cells = [Path(cell).name for cell in plan.cells("cpu")]
    rows = ([name, *(row.get(cell, "") for cell in cells)] for name, row in PUBLISHED.items())
    return _table(["As published", *cells], rows)


def _curves(groups: Groups) -> Figure:
    """Test accuracy along the first seed's run, in a panel for each cell that has a result."""
    shown = {key: records[0] for key, records in groups.items() if key[1] != plan.CEILING}
    cells = list(dict.fromkeys(config for config, _ in shown))
    labels = list(dict.fromkeys(label for _, label in shown))
    columns = max(1, min(len(cells), 4))
    rows = max(1, -(-len(cells) // columns))
    figure, lines = Figure(figsize=(3.2 * columns + 2.6, 3 * rows), layout="constrained"), {}
    for number, cell in enumerate(cells, 1):
        axes = figure.add_subplot(rows, columns, number, title=cell)
        for colour, label in enumerate(labels):
            if record := shown.get((cell, label)):
                curve, steps = record["test_accuracy_by_step"], record["result"]["steps"]
                points = [(int(step) / steps, 100 * value) for step, value in curve.items()]
                (lines[label],) = axes.plot(*zip(*points, strict=True), f".-C{colour}")
        axes.set(xlabel="share of the run", ylabel="test accuracy (%)")
        axes.grid(alpha=0.3)
    figure.legend(lines.values(), lines, loc="outside right center")
    return figure


def _percents(records: Sequence[Record], key: str) -> list[float]:
    return [100 * record["result"][key] for record in records]


def _mean(records: Sequence[Record]) -> float:
    return statistics.fmean(_percents(records, "test_accuracy"))


def _percent(records: Sequence[Record] | None, key: str = "test_accuracy") -> str:
    if not records:
        return _MISSING
    values = _percents(records, key)
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.1f}{spread}"


def _table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (titles, ["---"] * len(titles), *rows)
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
