"""Test accuracy of `DualGraphClassifier` and its variants, as means over seeds.

    python -m benchmarks.accuracy DATA --noise symmetric:0.5 none --variants default cross_entropy

DATA is any data source with a test split. A seed sets both the noise and the training.
"""

import argparse
import statistics
import time
from typing import Any

from dgjax import DualGraphClassifier, noise, runtime
from dgjax.data.dataset import Split
from dgjax.data.sources import load


def _options(**options: Any) -> dict[str, Any]:
    return {"settings": {f"options.dualgraph.{name}": value for name, value in options.items()}}


VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "cross_entropy": {"method": "cross_entropy"},
    **{f"k{k}": _options(iterations=k) for k in (0, 1, 3, 4, 5)},
    "width48": _options(width=48),
    "no_distribution_loss": _options(distribution_weight=0.0),
    "no_reweighting": _options(reweight=False),
    "no_trust_graph": _options(trust_graph=False),
}


def measure(
    train: Split, test: Split, setting: str, seed: int, **options: Any
) -> tuple[float, float]:
    """The accuracy in percent, and the seconds that fitting took."""
    kind, _, rate = setting.partition(":")
    transition = noise.transition_matrix(kind, float(rate or 0), int(train.labels.max()) + 1)
    given = noise.corrupt(train.labels, transition, seed)
    start = time.perf_counter()
    classifier = DualGraphClassifier(random_state=seed, **options).fit(train.inputs, given)
    seconds = time.perf_counter() - start
    return 100 * classifier.score(test.inputs, test.labels), seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--noise", nargs="+", required=True, metavar="KIND:RATE")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--encoder", default="auto")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    data = load(args.data)
    if data.test is None:
        parser.error(f"{args.data} has no test split")
    runtime.tune_process()
    print("| Noise | Variant | Accuracy | By seed | Longest fit |\n|---|---|---|---|---|")
    for setting in args.noise:
        for variant in args.variants:
            options = {"encoder": args.encoder, **VARIANTS[variant]}
            runs = [measure(data.train, data.test, setting, seed, **options) for seed in args.seeds]
            scores, seconds = zip(*runs, strict=True)
            each = ", ".join(f"{score:.1f}" for score in scores)
            cells = f"{statistics.mean(scores):.1f} | {each} | {max(seconds):.0f} s"
            print(f"| {setting} | {variant} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
