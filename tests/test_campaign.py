import json

import pytest

from dgjax.compare import grid
from dgjax.presets import PRESETS
from experiments.campaign import page, plan
from experiments.campaign.__main__ import main
from tests import toy

RUNS = [*plan.runs("cpu"), *plan.runs("record")]


def test_the_page_is_what_the_kept_results_give():
    assert page.PAGE.read_text() == page.text(page.read(page.RESULTS))


def test_the_lead_and_the_gap_are_taken_from_the_better_cross_entropy():
    accuracies = {"dualgraph": 0.8, plan.EQUAL_STEPS: 0.6, plan.EQUAL_TIME: 0.7, plan.CEILING: 0.95}
    groups = {
        ("cpu/c10_sym20", label): [{"result": {"test_accuracy": accuracy}}]
        for label, accuracy in accuracies.items()
    }
    assert "| 80.0 | 60.0 | 70.0 | 95.0 | +10.0 | 40% |" in page._summary(groups)


def test_every_kept_result_is_of_a_planned_run_with_its_present_budget_and_settings():
    planned = {page.RESULTS / f"{run.name}.json": run for run in RUNS}
    assert len(planned) == len(RUNS)
    steps = {}
    for path, run in planned.items():
        (cell,) = grid.cells(PRESETS[run.config], [run.method], None, None)
        steps[path] = cell.config.steps
    for path in page.RESULTS.rglob("*.json"):
        record = json.loads(path.read_text())
        assert (record["method"], record["result"]["steps"]) == (planned[path].method, steps[path])


def test_one_recipe_serves_all_the_cells_of_a_data_set():
    def recipe(cell):
        return {k: v for k, v in PRESETS[cell].items() if not k.startswith(("noise.", "data."))}

    for cell in plan.cells("cpu"):
        assert recipe(cell) == recipe(plan.ceiling_cell(cell))


@pytest.mark.slow
def test_a_rehearsal_of_a_record_recipe_resumes_and_writes_its_own_table(tmp_path):
    before = page.PAGE.read_bytes()
    data = toy.write_npz(tmp_path / "images.npz", shape=(8, 8, 3))
    words = ["record", f"--cifar10={data}", "--only=c10_sym80/dualgraph", f"--out={tmp_path}"]
    words += ["--config.steps=24", "--config.batch_size=16", "--config.encoder.width=4"]
    kept = tmp_path / "results/record/c10_sym80/dualgraph-seed0.json"
    assert main([*words, "--config.time_limit=1e-6"]) == 0 and not kept.exists()
    assert main(words) == 0
    record = json.loads(kept.read_text())
    assert "CIFAR10_DIR" in record["command"] and str(tmp_path) not in record["command"]
    row = f"| `record/c10_sym80` | {100 * record['result']['test_accuracy']:.1f} | 95.5 |"
    assert row in (tmp_path / "cifar.md").read_text()
    assert page.PAGE.read_bytes() == before
