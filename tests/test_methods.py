"""What every method must do."""

import functools
import itertools

import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dgjax.methods import METHODS
from tests import toy

SHAPE = (4, 4, 2)
INPUTS, TRUTH = toy.blobs(120, SHAPE, gap=1.0)
LABELS = toy.corrupt(TRUTH, 0.2)
TEST_INPUTS, TEST_LABELS = toy.blobs(60, SHAPE, seed=1, gap=1.0)
STILL = {"augment.shift": 0.0, "augment.flip": False}

pytestmark = pytest.mark.parametrize("name", METHODS)


@functools.cache
def trained(name):
    trainer, traces = toy.trainer(name, INPUTS, LABELS, **STILL), []

    @functools.cache
    def counted(step):
        return lambda *arguments: traces.append(step) or step(*arguments)

    phases = tuple(phase._replace(step=counted(phase.step)) for phase in trainer.method.phases)
    trainer.method = trainer.method._replace(phases=phases)
    return trainer, toy.states(trainer), traces


def test_the_loss_falls_and_the_classes_are_learned(name):
    trainer, progress, _ = trained(name)
    losses = [each.metrics["loss"] for each in progress]
    assert len(losses) == toy.SETTINGS["steps"]
    assert np.mean(losses[-10:]) < 0.9 * np.mean(losses[:3])
    log_probs = toy.log_probs(trainer, progress[-1].state, TEST_INPUTS)
    assert_allclose(np.exp(log_probs).sum(-1), 1, rtol=1e-5)
    assert np.mean(log_probs.argmax(-1) == TEST_LABELS) > 0.85


def test_each_step_function_is_traced_once(name):
    *_, traces = trained(name)
    assert len(traces) == len(set(traces)) > 0


def test_resuming_is_exact_inside_a_phase_and_between_phases(name):
    trainer, progress, _ = trained(name)
    first_end = next(itertools.accumulate(phase.num_steps for phase in trainer.method.phases))
    for done in {7, 41, first_end} - {0, len(progress)}:
        resumed = toy.states(trainer, progress[done - 1].state, done)
        chex.assert_trees_all_equal(resumed[-1], progress[-1])


def test_a_prediction_ignores_its_batch_mates_and_their_order(name):
    trainer, progress, _ = trained(name)
    predict = functools.partial(toy.log_probs, trainer, progress[-1].state)
    together = predict(TEST_INPUTS)
    for rows in ([3], np.flatnonzero(TEST_LABELS == 1), np.random.default_rng(0).permutation(60)):
        assert_allclose(predict(TEST_INPUTS[rows]), together[rows], atol=1e-5)


def test_one_device_and_four_agree_on_the_same_global_batch(name, devices):
    # Batch norm, augmentation and dropout are on. Adam or large steps would amplify rounding.
    settings = {"encoder.name": "cnn", "encoder.width": 2, "augment.shift": 0.25, "steps": 12}
    settings |= {"optimizer.name": "sgd", "optimizer.learning_rate": 1e-5}
    ends = []
    for count in (1, 4):
        devices(count)
        trainer = toy.trainer(name, INPUTS, LABELS, **settings)
        ends.append(toy.states(trainer)[-1].state)
    # Momentum is part of the state, so this compares the gradients too.
    for one, four in zip(*map(jax.tree.leaves, ends), strict=True):
        one, four = np.float32(one), np.float32(four)
        assert np.linalg.norm(one - four) <= 0.02 * np.linalg.norm(one) + 1e-4


def test_a_class_without_examples_keeps_its_column_in_bfloat16(name):
    inputs, labels = toy.blobs(7)
    settings = {"precision": "bfloat16", "steps": 5}
    trainer = toy.trainer(name, inputs, labels, num_classes=4, **settings)
    log_probs = toy.log_probs(trainer, toy.states(trainer)[-1].state, inputs)
    assert log_probs.shape == (7, 4) and np.isfinite(log_probs).all()
