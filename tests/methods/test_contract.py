"""What every method must do."""

import functools
import itertools

import chex
import flax.linen as nn
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dgjax import DualGraphClassifier
from dgjax.methods import METHODS
from tests import toy

SHAPE = (4, 4, 2)
INPUTS, TRUTH = toy.blobs(120, SHAPE, gap=1.0)
LABELS = toy.corrupt(TRUTH, 0.2)
TEST_INPUTS, TEST_LABELS = toy.blobs(60, SHAPE, seed=1, gap=1.0)
STILL = {"augment.shift": 0.0, "augment.flip": False}

every_method = pytest.mark.parametrize("name", METHODS)


def every_method_but_quickly(*quick):
    """Compiling is what takes long, so only these few run unless `slow` is asked for."""
    marks = {name: () if name in quick else pytest.mark.slow for name in METHODS}
    return pytest.mark.parametrize("name", [pytest.param(n, marks=m) for n, m in marks.items()])


class Normed(nn.Module):
    """The smallest encoder with statistics that span devices."""

    axis_name: str | None = None

    @nn.compact
    def __call__(self, x, *, train):
        x = nn.Dense(8, use_bias=False)(x.reshape(len(x), -1))
        return nn.tanh(nn.BatchNorm(not train, axis_name=self.axis_name)(x))


def trainer_for(name, **settings):
    rows = np.arange(12 if getattr(METHODS[name], "needs_trusted", False) else 0)
    return toy.trainer(name, INPUTS, LABELS, trusted=(rows, TRUTH[rows]), **settings)


@functools.cache
def trained(name):
    trainer, traces = trainer_for(name, **STILL), []

    @functools.cache
    def counted(step):
        return lambda *arguments: traces.append(step) or step(*arguments)

    phases = tuple(phase._replace(step=counted(phase.step)) for phase in trainer.method.phases)
    trainer.method = trainer.method._replace(phases=phases)
    return trainer, toy.states(trainer), traces


@every_method
def test_the_loss_falls_and_the_classes_are_learned(name):
    trainer, progress, _ = trained(name)
    losses = [each.metrics["loss"] for each in progress]
    assert len(losses) == toy.SETTINGS["steps"]
    assert np.mean(losses[-10:]) < 0.9 * np.mean(losses[:3])
    log_probs = toy.log_probs(trainer, progress[-1].state, TEST_INPUTS)
    assert_allclose(np.exp(log_probs).sum(-1), 1, rtol=1e-5)
    assert np.mean(log_probs.argmax(-1) == TEST_LABELS) > 0.85


@every_method
def test_each_step_function_is_traced_once_and_the_state_keeps_its_form(name):
    trainer, progress, traces = trained(name)
    assert len(traces) == len(set(traces)) > 0
    # A step that met new dtypes would be compiled again, and a checkpoint would not fit.
    chex.assert_trees_all_equal_shapes_and_dtypes(progress[0].state, progress[-1].state)
    assert trainer.method.uses_trusted == getattr(METHODS[name], "needs_trusted", False)


@every_method
def test_resuming_is_exact_inside_a_phase_and_between_phases(name):
    trainer, progress, _ = trained(name)
    ends = list(itertools.accumulate(phase.num_steps for phase in trainer.method.phases))
    for done in {7, 41, ends[0], *ends[-2:]} - {0, len(progress)}:
        resumed = toy.states(trainer, progress[done - 1].state, done)
        chex.assert_trees_all_equal(resumed[-1], progress[-1])


@every_method
def test_a_prediction_ignores_its_batch_mates_and_their_order(name):
    trainer, progress, _ = trained(name)
    predict = functools.partial(toy.log_probs, trainer, progress[-1].state)
    together = predict(TEST_INPUTS)
    for rows in ([3], np.flatnonzero(TEST_LABELS == 1), np.random.default_rng(0).permutation(60)):
        assert_allclose(predict(TEST_INPUTS[rows]), together[rows], atol=1e-5)


@every_method_but_quickly("co_teaching", "meta_weight_net")
def test_one_device_and_two_agree_on_the_same_global_batch(name, devices):
    # Batch norm and augmentation are on. Adam or large steps would amplify rounding.
    settings = {"encoder.name": f"{__name__}:Normed", "encoder.width": None, "steps": 20}
    settings |= {"augment.shift": 0.25, "optimizer.name": "sgd", "optimizer.learning_rate": 1e-4}
    ends = []
    for count in (1, 2):
        devices(count)
        ends.append(toy.states(trainer_for(name, **settings))[-1].state)
    # Momentum is part of the state, so this compares the gradients too.
    for (path, one), two in zip(
        jax.tree.leaves_with_path(ends[0]), jax.tree.leaves(ends[1]), strict=True
    ):
        one, two = np.float32(one), np.float32(two)
        assert np.linalg.norm(one - two) <= 0.02 * np.linalg.norm(one) + 1e-4, path


@every_method_but_quickly("dualgraph", "lccn_plus")
def test_a_few_rows_and_a_class_without_examples_in_bfloat16(name):
    inputs, labels = toy.blobs(7)
    settings = {"precision": "bfloat16", "steps": 5}
    trainer = toy.trainer(name, inputs, labels, num_classes=4, **settings)
    log_probs = toy.log_probs(trainer, toy.states(trainer)[-1].state, inputs)
    assert log_probs.shape == (7, 4) and np.isfinite(log_probs).all()


@every_method_but_quickly("co_teaching_plus")
def test_equal_losses_and_no_disagreement_in_batches_of_seven(name):
    """Blank inputs with one label leave a method nothing to tell rows or networks apart by."""
    inputs, labels = np.zeros((21, 5), np.float32), np.zeros(21, np.int32)
    trainer = toy.trainer(name, inputs, labels, batch_size=7, steps=12)
    progress = toy.states(trainer)
    chex.assert_tree_all_finite([(each.state, each.metrics) for each in progress])
    log_probs = toy.log_probs(trainer, progress[-1].state, inputs)
    assert log_probs.shape == (21, 3) and (log_probs.argmax(-1) == 0).all()


@every_method_but_quickly("dividemix")
def test_the_same_seed_twice_gives_the_same_run(name):
    trainer, progress, _ = trained(name)
    chex.assert_trees_all_equal(toy.states(trainer)[-1], progress[-1])


@every_method_but_quickly("learning_to_reweight")
def test_the_classifier_fits_features_with_no_help_and_loads_again(name, tmp_path):
    (inputs, truth), (test_inputs, test_labels) = toy.blobs(300), toy.blobs(60, seed=1)
    settings = {key: value for key, value in toy.SETTINGS.items() if "options" in key}
    classifier = DualGraphClassifier(name, steps=150, batch_size=24, settings=settings)
    classifier.fit(inputs, toy.corrupt(truth, 0.2)).save(tmp_path / "model")
    assert classifier.score(test_inputs, test_labels) > 0.85
    loaded = DualGraphClassifier.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(test_inputs), classifier.predict_proba(test_inputs))
