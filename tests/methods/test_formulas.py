"""Each method's formulas, on small worked inputs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose, assert_array_equal

from dgjax import losses, noise, parallel, transition
from dgjax.data.reader import ArrayReader
from dgjax.methods import (
    METHODS,
    bootstrapping,
    can,
    co_teaching,
    decoupling,
    dividemix,
    icnm,
    iterative,
    joint_optimization,
    lccn,
    learn_q,
    learning_to_reweight,
    loss_correction,
    masking,
    mean_teacher,
    mentornet,
    meta_weight_net,
    self_learning,
    temporal_ensembling,
    vat,
)
from dgjax.methods.parts.student import Student, correcting_optimizer
from dgjax.nets import make_encoder
from dgjax.optimizers import Optimizer
from tests import toy

RNG = np.random.default_rng(0)
LOGITS, PEER_LOGITS = jnp.float32(2 * RNG.normal(size=(2, 7, 3)))
LOG_PROBS, LABELS = jax.nn.log_softmax(LOGITS), jnp.array([0, 1, 2, 2, 1, 0, 1])
PROBS, GIVEN = jnp.exp(LOG_PROBS), jax.nn.one_hot(LABELS, 3)
CE = -LOG_PROBS[np.arange(7), LABELS]
T = jnp.array([[0.7, 0.2, 0.1], [0.0, 0.6, 0.4], [0.1, 0.1, 0.8]])
INPUTS, WEIGHTS = jnp.float32(RNG.normal(size=(7, 5))), jnp.float32(RNG.normal(size=(5, 3)))
KEY = jax.random.key(0)

close = functools.partial(assert_allclose, rtol=1e-4, atol=1e-5)


def logit_gradient(loss, logits=LOGITS):
    return jax.grad(lambda z: loss(jax.nn.log_softmax(z)).sum())(logits)


def on_one_device(function):
    """Runs a function that uses collectives."""
    result = jax.vmap(lambda _: function(), axis_name=parallel.AXIS)(jnp.zeros(1))
    return jax.tree.map(lambda leaf: leaf[0], result)


def linear_losses(rows):
    return lambda w: losses.cross_entropy(jax.nn.log_softmax(INPUTS[rows] @ w), LABELS[rows])


def test_cross_entropy():
    close(losses.cross_entropy(jax.nn.log_softmax(jnp.zeros((7, 3))), LABELS), np.log(3))
    close(logit_gradient(lambda p: losses.cross_entropy(p, LABELS)), PROBS - GIVEN)


def test_bootstrapping():
    close(bootstrapping.soft_loss(LOG_PROBS, LABELS, 1.0), CE)
    close(bootstrapping.hard_loss(LOG_PROBS, LABELS, 1.0), CE)
    guesses = LOG_PROBS.argmax(-1)
    close(bootstrapping.hard_loss(LOG_PROBS, guesses, 0.8), -LOG_PROBS.max(-1))
    soft = logit_gradient(lambda p: bootstrapping.soft_loss(p, LABELS, 0.5))
    assert np.abs(soft - 0.5 * (PROBS - GIVEN)).max() > 0.05


def test_both_corrections_are_cross_entropy_without_noise():
    close(losses.forward(LOG_PROBS, LABELS, jnp.eye(3)), CE)
    close(loss_correction.backward_loss(LOG_PROBS, LABELS, jnp.eye(3)), CE)
    close(losses.forward(LOG_PROBS, LABELS, T), -jnp.log((PROBS @ T)[np.arange(7), LABELS]))


def test_backward_is_unbiased():
    by_label = [loss_correction.backward_loss(LOG_PROBS, jnp.full(7, y), T) for y in range(3)]
    close(T @ jnp.stack(by_label), -LOG_PROBS.T)


def test_backward_survives_a_singular_matrix_and_leaves_a_sound_one_alone():
    singular = noise.transition_matrix("pair", 0.5, 4)
    assert np.linalg.norm(np.linalg.inv(loss_correction.invertible(singular)), 2) <= 10.001
    close(loss_correction.invertible(np.asarray(T)), T)


def test_maskings_structure_map_and_its_generators_first_fit():
    assert masking.structure(0.0) < 1e-4 and masking.structure(0.1) > 0.999
    generator, codes = masking.Generator(3), jax.random.normal(KEY, (32, 10))
    params = masking.fit_generator(KEY, generator, generator.init(KEY, codes), T)
    assert np.abs(jnp.exp(generator.apply(params, codes)) - T).max() < 0.02


def test_lccn_leaves_an_examples_own_count_out():
    counts = jnp.array([[5.0, 1.0], [2.0, 8.0]])
    close(lccn.conditional(counts, jnp.array([0]), jnp.array([1])), [[1 / 7, 9 / 12]])


def test_cans_quality_terms():
    mean, log_variance = jnp.float32(RNG.normal(size=(2, 50, 8)))
    assert (can.quality_terms(mean, log_variance)[0] >= 0).all()
    assert (losses.kl(LOG_PROBS, jax.nn.log_softmax(PEER_LOGITS)) >= 0).all()

    def terms(mean, log_variance):
        divergence, entropy = can.quality_terms(mean, log_variance)
        return divergence + 0.3 * entropy

    close(jax.grad(terms, (0, 1))(jnp.zeros(8), jnp.full(8, np.log(0.7))), 0)


def test_learn_q_projects_to_stochastic_rows():
    projected = learn_q.project_rows(LOGITS)
    assert (projected >= 0).all()
    close(projected.sum(-1), 1)
    close(learn_q.project_rows(T), T)


def test_icnm_has_a_transition_for_each_example():
    weights = {"kernel": jax.random.normal(KEY, (5, 3, 3)), "bias": jnp.zeros((3, 3))}
    matrices = icnm.conditional_transition(weights, INPUTS)
    close(matrices.sum(-1), 1)
    alone = [losses.forward(LOG_PROBS[k], LABELS[k], matrices[k]) for k in range(7)]
    close(losses.forward(LOG_PROBS, LABELS, matrices), alone)
    assert np.ptp(matrices, axis=0).min() > 0


def test_mentornet_keeps_about_its_quantile():
    each = jnp.float32(RNG.exponential(size=100))
    assert (each <= mentornet.next_threshold(9.0, each, 0.7, memory=0.0)).sum() == 70
    close(mentornet.next_threshold(0.0, each, 0.7, 0.5), np.quantile(each, 0.7) / 2)


def test_decoupling_learns_nothing_from_identical_networks_and_ignores_labels_in_choosing():
    gradient = logit_gradient(
        lambda p: decoupling.loss(p, LABELS, False)[0], jnp.stack([LOGITS] * 2)
    )
    assert_array_equal(gradient, 0)
    pair = jax.nn.log_softmax(jnp.stack([LOGITS, PEER_LOGITS]))
    kept = [decoupling.loss(pair, labels, False)[1] for labels in (LABELS, LABELS[::-1])]
    assert_array_equal(*kept)
    assert 0 < kept[0].sum() < 7


def teach(options, logits, keep):
    """The gradient in both networks' logits, and the rows handed over."""

    def loss(logits):
        each, among = options.candidates(jax.nn.log_softmax(logits), LABELS, jnp.float32(0.5))
        return co_teaching.cross_update(each, keep, among)

    return on_one_device(lambda: jax.grad(loss, has_aux=True)(jnp.stack(logits)))


def test_co_teaching_trains_each_network_on_its_peers_choice():
    gradient, _ = teach(METHODS["co_teaching"](), (LOGITS, PEER_LOGITS), 1.0)
    close(gradient, (jax.nn.softmax(jnp.stack([LOGITS, PEER_LOGITS])) - GIVEN) / 7)
    gradient, _ = teach(METHODS["co_teaching"](), (LOGITS, PEER_LOGITS), 0.5)
    easiest = np.argsort(losses.cross_entropy(jax.nn.log_softmax(PEER_LOGITS), LABELS))[:3]
    assert set(np.flatnonzero(gradient[0].any(-1))) == set(easiest)


def test_co_teaching_plus_chooses_among_disagreements():
    plus = METHODS["co_teaching_plus"]()
    _, handed = teach(plus, (LOGITS, PEER_LOGITS), 0.5)
    assert handed.any() and not (handed & (LOGITS.argmax(-1) == PEER_LOGITS.argmax(-1))).any()
    assert_array_equal(teach(plus, (LOGITS, LOGITS), 0.5)[0], 0)
    apart = (LOGITS, jnp.roll(LOGITS, 1, -1))
    close(teach(plus, apart, 0.5)[0], teach(METHODS["co_teaching"](), apart, 0.5)[0])


def test_co_teaching_pluss_growing_forget_rate_doubles_but_stays_below_one():
    rate = METHODS["co_teaching_plus"](growing=True).forget_rate
    close([rate(0.3, count, 100, 0.05) for count in (0, 5, 100)], [0, 0.3, 0.6])
    assert rate(0.8, 100, 100, 0.05) < 1


@pytest.mark.parametrize(
    ("encoder", "epochs", "given", "share"),
    [
        ("cnn", 400, None, 0.05),
        ("cnn", 50, None, 0.2),
        ("cnn", 10, None, 1 / 3),
        ("cnn", 10, 0.0, 0.0),
        ("mlp", 10, None, 0.05),
    ],
)
def test_an_image_encoder_gets_ten_epochs_before_selection_is_full(encoder, epochs, given, share):
    task = ArrayReader(*toy.blobs(40, (8, 8, 3))).task(toy.NUM_CLASSES, 4 * epochs, 10)
    student = Student(task, make_encoder(encoder, width=8, dtype=jnp.float32), Optimizer())
    close(student.forgetting_ramp(given), share)


@pytest.mark.parametrize(
    ("encoder", "given", "rate"), [("cnn", None, 0.01), ("mlp", None, 0.04), ("cnn", 2.0, 0.08)]
)
def test_an_image_encoder_corrects_labels_at_a_quarter_of_the_peak_rate(encoder, given, rate):
    task = ArrayReader(*toy.blobs(40, (8, 8, 3))).task(toy.NUM_CLASSES, 100, 10)
    network = make_encoder(encoder, width=8, dtype=jnp.float32)
    rates = correcting_optimizer(task, network, Optimizer(learning_rate=0.04), given).rates(100)
    close([rates(0), rates(99)], [rate, rate])


@pytest.mark.parametrize("rows", [40, 900])
def test_iterative_scores_a_planted_outlier_highest(rows):
    features = np.random.default_rng(0).normal(size=(rows, 5))
    features[17] += 6
    scores = iterative.outlier_scores(iterative.outlier_factors(RNG, features))
    assert scores.argmax() == 17 and scores[17] > 0.99 and scores.min() == 0


def test_iteratives_pairs_attract_only_when_clean_and_of_one_class():
    def loss(angle, labels, clean):
        points = jnp.array([[1.0, 0.0], [np.cos(angle), np.sin(angle)]])
        arguments = points, jnp.array(labels), jnp.array(clean), 1.0
        return on_one_device(lambda: iterative.contrastive_loss(*arguments))

    assert loss(0.2, [0, 0], [True, True]) < loss(0.6, [0, 0], [True, True])
    assert loss(0.2, [0, 0], [True, False]) > loss(0.6, [0, 0], [True, False])
    assert loss(0.2, [0, 1], [True, True]) > loss(0.6, [0, 1], [True, True])


def test_joint_optimizations_labels_are_given_until_it_corrects_them():
    half_filled = jnp.stack([PROBS, 0 * PROBS], axis=1)
    targets = joint_optimization.soft_labels(half_filled, LABELS, correcting=False)
    close(targets, GIVEN)
    close(joint_optimization.soft_labels(half_filled, LABELS), PROBS)
    close(joint_optimization.soft_labels(0 * half_filled, LABELS), GIVEN)
    plain = METHODS["joint_optimization"](prior_weight=0.0, entropy_weight=0.0)
    close(plain.loss(LOG_PROBS, targets, jnp.ones(3) / 3), CE.mean())


def test_pencils_label_gradient():
    pencil = METHODS["pencil"](compatibility_weight=0.0)
    gradient = jax.grad(lambda u: pencil.loss(LOG_PROBS, u, LABELS).sum())(PEER_LOGITS)
    close(gradient, jax.nn.softmax(PEER_LOGITS) - PROBS)


@pytest.mark.parametrize("classes", [10, 100])
def test_self_learning_finds_the_true_labels_of_clusters_at_any_scale(classes):
    features, truth = toy.blobs(40 * classes, (32,), classes, gap=2.0)
    given, rows = toy.corrupt(truth, 0.2, "symmetric_exclusive"), np.arange(len(truth))
    for scale in (1, 1000):
        rng = np.random.default_rng(0)
        options = self_learning.SelfLearning()
        corrected = self_learning.correct_labels(rng, scale * features, rows, given, options)
        assert_array_equal(corrected, truth)


def test_learning_to_reweight_matches_explicit_gradients():
    train, clean = linear_losses(slice(0, 5)), linear_losses(slice(4, 7))
    expected = jnp.tensordot(jax.jacobian(train)(WEIGHTS), jax.jacobian(clean)(WEIGHTS).mean(0))
    close(learning_to_reweight.alignments(train, clean, WEIGHTS), expected)


def test_meta_weight_nets_gradient_matches_finite_differences():
    train, clean = linear_losses(slice(0, 5)), linear_losses(slice(4, 7))
    constant = meta_weight_net.WeightNet().init(KEY, CE)
    halved = WEIGHTS - 0.5 * jax.grad(lambda w: train(w).mean())(WEIGHTS)
    loss = meta_weight_net.look_ahead_loss(constant, train, clean, WEIGHTS, 1.0)
    close(loss, clean(halved).mean())

    start, unravel = ravel_pytree(constant)
    offset, direction = 0.05 * jax.random.normal(KEY, (2, len(start)))

    def along(t):
        params = unravel(start + offset + t * direction)
        return meta_weight_net.look_ahead_loss(params, train, clean, WEIGHTS, 1.0)

    slope = jax.grad(along)(0.0)
    assert abs(slope) > 1e-3
    assert_allclose(slope, (along(0.02) - along(-0.02)) / 0.04, rtol=0.05)


def test_vat_finds_a_worse_direction_than_chance():
    def log_probs_at(x):
        return jax.nn.log_softmax(x @ WEIGHTS)

    start = jax.random.normal(KEY, INPUTS.shape)
    worst = vat.adversarial_direction(log_probs_at, INPUTS, start)
    close(np.linalg.norm(worst, axis=-1), 1)
    close(np.linalg.norm(vat.unit(1e-25 * start), axis=-1), 1)
    found, random = (
        losses.kl(log_probs_at(INPUTS), log_probs_at(INPUTS + 0.1 * r)).mean()
        for r in (worst, vat.unit(start))
    )
    assert found > 2 * random


def test_the_mean_teacher_follows_and_gets_no_gradient():
    close(mean_teacher.follow(LOGITS, PEER_LOGITS, 50, memory=0.0), PEER_LOGITS)
    close(mean_teacher.follow(LOGITS, PEER_LOGITS, 0, 0.999), (LOGITS + PEER_LOGITS) / 2)
    assert_array_equal(jax.grad(lambda t: losses.squared_error(LOG_PROBS, t).sum())(GIVEN), 0)


@pytest.mark.parametrize("epochs", [1, 4])
def test_temporal_ensemblings_target_is_a_constant_prediction(epochs):
    targets, seen = temporal_ensembling.targets_from((1 - 0.6**epochs) * PROBS.at[0].set(0))
    close(targets[1:], PROBS[1:])
    assert seen.tolist() == [False] + 6 * [True]


def test_dividemix_mixes_inputs_and_targets_alike():
    parts = jnp.stack([GIVEN, dividemix.sharpen(PROBS)])
    inputs, targets = on_one_device(lambda: dividemix.mix(KEY, (parts @ WEIGHTS.T, parts), 4.0))
    close(targets.sum(-1), 1)
    close(inputs, targets @ WEIGHTS.T)
    assert (targets >= parts / 2).all() and np.abs(targets - parts).max() > 0.05


def test_elr():
    targets = jnp.zeros((7, 3))
    for _ in range(4):
        each, targets = METHODS["elr"](weight=0.0).loss(LOG_PROBS, LABELS, targets)
    close(each, CE)
    close(targets.sum(-1), 1 - 0.7**4)
    certain = jax.nn.log_softmax(100 * GIVEN)
    assert np.isfinite(METHODS["elr"]().loss(certain, LABELS, GIVEN)[0]).all()


def test_anchors_return_the_rows_that_were_predicted():
    close(transition.anchor_estimate(np.repeat(T, 5, axis=0), 1.0), T)
    overconfident = np.concatenate([np.repeat(T, 50, axis=0), np.eye(3)])
    close(transition.anchor_estimate(overconfident), T)
