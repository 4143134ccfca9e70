"""What is particular to the default method."""

import csv
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dgjax import cli, evaluate, graph, losses, parallel, runtime
from dgjax.augment import mixup
from tests import toy

STILL = {"augment.shift": 0.0, "augment.flip": False}


@pytest.mark.parametrize("shape", [(12,), (3, 4, 1)], ids=["features", "images"])
def test_it_finds_flipped_labels_and_beats_cross_entropy(shape):
    (inputs, truth), (test_inputs, test_labels) = (toy.blobs(600, shape, seed=k) for k in (0, 1))
    labels, scores = toy.corrupt(truth, 0.42, "pair"), {}
    for name in ("cross_entropy", "dualgraph"):
        trainer = toy.trainer(name, inputs, labels, steps=500, **STILL)
        *_, last = trainer.run(trainer.init())
        scores[name] = evaluate.accuracy(
            toy.log_probs(trainer, last.state, test_inputs), test_labels
        )
    assert scores["dualgraph"] > max(0.97, scores["cross_entropy"] + 0.05)
    trust = trainer.method.audit(last.state, trainer.reader, np.arange(600))
    assert evaluate.flag_f1(trust.wrong, labels != truth) > 0.95
    assert abs(trust.noise_rate - np.mean(labels != truth)) < 0.03


def test_trusted_labels_overrule_the_given_ones():
    inputs, truth = toy.blobs(90)
    # The features agree with the given labels, so only the trusted split can doubt them.
    rows, corrected = np.array([3, 50]), (truth[[3, 50]] + 1) % 3
    trainer = toy.trainer("dualgraph", inputs, truth, trusted=(rows, corrected), steps=8)
    state = toy.states(trainer)[-1].state
    assert trainer.method.uses_trusted
    assert_array_equal(state.posterior[rows], np.eye(3)[corrected])
    trust = trainer.method.audit(state, trainer.reader, np.arange(90))
    assert_array_equal(np.flatnonzero(trust.wrong), rows)
    assert not trust.trust[rows].any()


@pytest.mark.slow
def test_perturbation_eases_only_while_the_labels_have_much_to_teach():
    def strength(gap):
        inputs, labels = toy.blobs(600, (4, 4, 1), gap=gap)
        trainer = toy.trainer("dualgraph", inputs, labels, **STILL, **{"encoder.name": "cnn"})
        *_, last = trainer.run(trainer.init())
        return last.state.strength

    assert strength(gap=0.3) < 0.5 and strength(gap=3.0) == 1


@pytest.mark.slow
def test_a_run_shorter_than_an_epoch_reads_no_more_than_its_batches():
    trainer = toy.trainer("dualgraph", *toy.blobs(2000, (2, 2, 1)), steps=20)
    trainer.reader.map = None
    assert len(toy.states(trainer)) == 20


@pytest.mark.parametrize(("steps", "audited"), [(60, 300), (5, 120)])
def test_a_run_ranks_its_doubts_and_names_stay_text(tmp_path, monkeypatch, steps, audited):
    monkeypatch.setattr(runtime, "tune_process", lambda: None)
    inputs, truth = toy.blobs(300)
    np.savez(tmp_path / "data.npz", x=inputs, y=np.array(["-1", "=SUM(A1)", "cat, é"])[truth])
    settings = toy.SETTINGS | {"data.source": tmp_path / "data.npz", "steps": steps}
    overrides = [f"--config.{key}={value}" for key, value in settings.items()]
    assert cli.main(["train", "--config=digits_sym50", f"--workdir={tmp_path}", *overrides]) == 0
    with (tmp_path / "issues.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == audited and list(rows[0]) == ["id", "label", "suggested", "trust", "wrong"]
    assert {row["label"] for row in rows} == {"-1", "'=SUM(A1)", "cat, é"}
    assert (np.diff([float(row["trust"]) for row in rows]) >= 0).all()
    wrong = (toy.corrupt(truth, 0.5) != truth)[[int(row["id"]) for row in rows]]
    f1 = evaluate.flag_f1(np.array([row["wrong"] == "true" for row in rows]), wrong)
    assert json.loads((tmp_path / "result.json").read_text())["wrong_label_f1"] == f1 > 0.9


def test_the_class_posterior_gives_the_forward_losss_gradient():
    logits, likelihood = jnp.array([0.3, -1.0, 2.0]), jnp.array([0.7, 0.2, 0.0])
    forward = jax.grad(lambda logits: -jnp.log(jax.nn.softmax(logits) @ likelihood))(logits)
    posterior = losses.class_posterior(jax.nn.log_softmax(logits), likelihood)
    assert_allclose(jax.nn.softmax(logits) - posterior, forward, atol=1e-6)


def test_the_contrastive_loss_is_low_only_for_twins():
    views = jnp.eye(4).reshape(2, 2, 4)
    loss = jax.pmap(lambda a, b: losses.contrastive(a, b, classes=0 * a), parallel.AXIS)
    assert_allclose(loss(views, views), np.log1p(3 * np.exp(-5)), rtol=1e-4)
    assert (loss(views, views[::-1]) > 5).all()


def test_mixup_blends_each_row_with_the_one_before_it_across_devices():
    blend = jax.pmap(lambda x: mixup(jax.random.key(0), 2, 0.5)(x), parallel.AXIS)
    shares = np.asarray(blend(jnp.eye(6).reshape(3, 2, 6))).reshape(6, 6)
    own = shares.diagonal()
    assert ((own >= 0.5) & (own < 1)).all()
    assert_allclose(np.roll(shares, 1, axis=1).diagonal(), 1 - own, atol=1e-6)


def test_the_contrastive_target_is_half_the_twin_and_half_the_rows_of_its_class():
    first, second = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
    classes = np.eye(3, dtype=np.float32)[[0, 1, 0, 2]]
    loss = jax.pmap(lambda a, b, c: losses.contrastive(a, b, classes=c), parallel.AXIS)
    logits = graph.unit_length(first) @ graph.unit_length(second).T / 0.2
    costs = -(jax.nn.log_softmax(logits) + jax.nn.log_softmax(logits.T)) / 2
    shared = np.array([[0.5, 0, 0.5, 0], [0, 1, 0, 0], [0.5, 0, 0.5, 0], [0, 0, 0, 1]])
    for known, targets in ((classes, shared), (0 * classes, np.eye(4))):
        on_two_devices = loss(*(each.reshape(2, 2, 3) for each in (first, second, known)))
        np.testing.assert_allclose(on_two_devices.ravel(), (costs * targets).sum(1), rtol=2e-3)
