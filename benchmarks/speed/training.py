"""Whole runs of the trainer: each method's step, a `dualgraph` epoch, and the input pipelines."""

import functools
import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from benchmarks import timing
from benchmarks.speed import networks
from dgjax import placement, runtime
from dgjax.config import build_trainer, configure
from dgjax.data.batches import Feed, batches
from dgjax.data.image_files import ImageFiles
from dgjax.data.reader import ArrayReader
from dgjax.methods import METHODS
from dgjax.presets import FEATURE_RECIPE, IMAGE_RECIPE, PRESETS
from dgjax.train import Trainer

_CIFAR = (32, 32, 3)
_MAIN_METHODS = ("cross_entropy", "dualgraph", "dualgraph_paper")


def _data(rows: int, shape: tuple[int, ...], classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy copies of a pattern per class, with half of the labels redrawn."""
    rng = np.random.default_rng(0)
    truth = np.arange(rows) % classes
    inputs = rng.integers(0, 24, (classes, *shape), np.uint8)[truth]
    inputs += rng.integers(0, 232, inputs.shape, np.uint8)
    labels = np.where(rng.random(rows) < 0.5, rng.integers(classes, size=rows), truth)
    return inputs if len(shape) > 1 else inputs.astype(np.float32), labels


def _trainer(settings: dict[str, Any], inputs: Any, labels: np.ndarray) -> Trainer:
    runtime.tune_process()
    config = configure(settings)
    trusted = np.arange(100 if getattr(METHODS[config.method], "needs_trusted", False) else 0)
    reader = ArrayReader(inputs, labels, trusted, labels[trusted])
    task = reader.task(labels.max() + 1, config.steps, config.batch_size)
    return build_trainer(config, task, reader)


def _whole_run(trainer: Trainer) -> timing.Work:
    """Every phase, with the work between them, from one initial state."""
    state = jax.device_get(trainer.init())

    def work() -> None:
        *_, last = trainer.run(state)
        jax.block_until_ready(last)

    return work


def _per_step(row: timing.Row, steps: int, **changes: Any) -> timing.Row:
    return timing.Row(**vars(row) | {"seconds": row.seconds / steps} | changes)


def _methods(
    label: str, methods: Iterable[str], settings: dict[str, Any], rows: int, shape: tuple
) -> Iterator[timing.Row]:
    data = _data(rows, shape, 10)
    for method in methods:
        own = {"batch_size": 64} if method == "dualgraph_paper" else {}
        trainer = _trainer(settings | own | {"method": method}, *data)
        row = timing.race(f"{label}_{method}", _whole_run(trainer), rounds=1, warm=False)
        yield _per_step(row, settings["steps"], note="memory is the most of the methods so far")
        jax.clear_caches()


def _epoch(label: str, rows: int, classes: int) -> Iterator[timing.Row]:
    """One epoch each, with one refresh of the trust graph: the most that an epoch ever has."""
    batch_size = 64
    settings = {"encoder.name": "resnet12", "batch_size": batch_size, "steps": rows // batch_size}
    data = _data(rows, _CIFAR, classes)
    ours, plain = (
        _whole_run(_trainer(settings | {"method": method}, *data))
        for method in ("dualgraph", "cross_entropy")
    )
    peer = "two cross-entropy epochs"
    row = timing.race(label, ours, lambda: {peer: plain}, rounds=2, warm=False)
    twice = 2 * row.peers[peer]
    note = f"{row.seconds / twice:.2f} times cross-entropy's cost per view"
    yield _per_step(row, 1, peers={peer: twice}, note=note)


def _c100_step() -> Iterator[timing.Row]:
    """The peers run the backbone on both views, with a dense head and no augmentation."""
    steps = 128 if placement.on_accelerator() else 4
    settings = PRESETS["c100_sym80"] | {"steps": steps}
    ours = _whole_run(_trainer(settings, *_data(10_000, _CIFAR, 100)))

    def peers() -> dict[str, timing.Work]:
        rows = 2 * settings["batch_size"]
        _, variables, *batch = networks.example("resnet12", 64, 32, rows, 100)
        each = networks.torch_steps("resnet12", variables["params"], *batch, compiled=True)
        return {name: functools.partial(_repeat, step, steps) for name, step in each.items()}

    row = timing.race("step_c100_sym80", ours, peers, rounds=3, warm=False)
    per_step = {name: seconds / steps for name, seconds in row.peers.items()}
    yield _per_step(row, steps, peers=per_step, note="the peers run the backbone alone")


def _repeat(work: timing.Work, times: int) -> None:
    for _ in range(times):
        work()


def _pipeline(label: str, settings: dict[str, Any], inputs: Any, labels: Any) -> timing.Row:
    """The host's time to make a step's batch with nothing to overlap it, over the step's time."""
    trainer = _trainer({"method": "cross_entropy"} | settings, inputs, labels)
    phase, per_call = trainer.method.phases[0], trainer.steps_per_call
    devices = jax.local_device_count()
    feeds = {
        name: Feed(name, each, trainer.reader, 0, devices) for name, each in phase.streams.items()
    }

    def read() -> None:
        for _ in batches(feeds, range(phase.num_steps), per_call):
            pass

    row = timing.race(label, read, rounds=3)
    moments = [
        (jax.block_until_ready(progress).done, time.perf_counter())
        for progress in trainer.run(trainer.init())
    ]
    step = statistics.median(np.diff(moments, axis=0)[:, 1]) / per_call
    share = row.seconds / phase.num_steps / step
    return _per_step(row, phase.num_steps, note=f"{share:.1%} of a step of {step * 1e3:.3g} ms")


def _array_pipelines() -> Iterator[timing.Row]:
    features, images = _data(20_000, (384,), 10), _data(5_000, _CIFAR, 10)
    yield _pipeline("input_features", FEATURE_RECIPE | {"steps": 640}, *features)
    yield _pipeline("input_images", IMAGE_RECIPE | {"steps": 96}, *images)
    episodes = {"method": "dualgraph_paper", "batch_size": 64, "steps": 64}
    yield _pipeline("input_episodes", IMAGE_RECIPE | episodes, *images)


def _streamed_pipeline() -> Iterator[timing.Row]:
    """JPEGs of Clothing1M's usual size, for its ResNet-34."""
    settings = PRESETS["clothing1m/noisy"] | {"method": "cross_entropy", "steps": 5}
    inputs, labels = _data(64, (48, 36, 3), 14)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.jpg") for number in range(len(inputs))]
        for path, pixels in zip(paths, inputs, strict=True):
            Image.fromarray(pixels).resize((360, 480), Image.Resampling.BICUBIC).save(path)
        files = ImageFiles(paths, 224, resize=256)
        yield _pipeline("input_streamed", settings | {"encoder.weights": "none"}, files, labels)


def _case(name: str, rows: Any, *arguments: Any, quick: bool) -> timing.Case:
    return timing.Case(name, functools.partial(rows, name, *arguments), quick)


CASES = [
    _case(
        "method_small",
        _methods,
        _MAIN_METHODS,
        FEATURE_RECIPE | {"steps": 64},
        1_024,
        (50,),
        quick=True,
    ),
    _case(
        "method_mlp", _methods, METHODS, FEATURE_RECIPE | {"steps": 64}, 2_048, (384,), quick=False
    ),
    _case(
        "method_cnn", _methods, METHODS, IMAGE_RECIPE | {"steps": 24}, 1_024, _CIFAR, quick=False
    ),
    _case("epoch_dualgraph_resnet12", _epoch, 1_280, 10, quick=False),
    timing.Case("step_c100_sym80", _c100_step, quick=False),
    timing.Case("input_arrays", _array_pipelines),
    timing.Case("input_streamed", _streamed_pipeline, quick=False),
]
