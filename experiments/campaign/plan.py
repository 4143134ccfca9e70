"""Which runs make up each campaign, and the budget that each gets."""

from typing import NamedTuple

from dgjax.presets import PRESETS

CEILING = "clean labels"
EQUAL_STEPS, EQUAL_TIME = "cross_entropy, equal steps", "cross_entropy, equal time"

# The steps that fit in the time of one of `dualgraph`'s, with its trust graph, on one core.
_PACE = {
    "cross_entropy": 2.6,
    "dualgraph_paper": 1.7,
    "forward": 2.55,
    "co_teaching": 1.2,
    "co_teaching_plus": 1.3,
    "joint_optimization": 2.65,
    "pencil": 2.7,
    "learn_q": 2.65,
}
_SETTINGS = {
    # Two graphs of the paper's 64 nodes hold as many images as the others' batch.
    "dualgraph_paper": ",batch_size=64,graphs=2,width=32,dropout=0,evaluations=3",
    # Ten epochs, in round figures.
    "co_teaching": ",ramp=0.33",
}
_WITH_ALL_METHODS = ("cpu/c10_sym80", "cpu/c10_asym40")
_REPEATED, _SEEDS = "cpu/c10_sym80", (1, 2)


class Run(NamedTuple):
    config: str  # a preset
    label: str  # the row on the results page
    method: str  # as `dgjax compare --methods` takes it
    seed: int = 0

    @property
    def name(self) -> str:
        label = self.label.replace(", ", "_").replace(" ", "_")
        return f"{self.config}/{label}-seed{self.seed}"


def cells(campaign: str) -> list[str]:
    return [name for name in PRESETS if name.startswith(f"{campaign}/")]


def ceiling_cell(cell: str) -> str:
    """The config under which this one's data set runs on clean labels."""
    return "cpu/c100_sym20" if "c100" in cell else "cpu/c10_sym20"


def runs(campaign: str) -> list[Run]:
    """The headline runs come first, so that a table stands early."""
    plan = [Run(cell, "dualgraph", "dualgraph") for cell in cells(campaign)]
    plan += [Run(cell, EQUAL_STEPS, "cross_entropy") for cell in cells(campaign)]
    if campaign == "record":
        return plan
    # In this cell equal steps are the better budget for cross-entropy.
    repeated = [run for run in plan if run.config == _REPEATED]
    plan += [Run(cell, EQUAL_TIME, _for_equal_time(cell, "cross_entropy")) for cell in cells("cpu")]
    for cell in dict.fromkeys(map(ceiling_cell, cells("cpu"))):
        plan.append(Run(cell, CEILING, _for_equal_time(cell, "cross_entropy")))
    plan += [
        Run(cell, method, _for_equal_time(cell, method))
        for cell in _WITH_ALL_METHODS
        for method in _PACE
        if method != "cross_entropy"
    ]
    return plan + [run._replace(seed=seed) for seed in _SEEDS for run in repeated]


def _for_equal_time(cell: str, method: str) -> str:
    steps = round(PRESETS[cell]["steps"] * _PACE[method])
    return f"{method}:steps={steps}{_SETTINGS.get(method, '')}"
