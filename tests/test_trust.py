"""The trust graph on synthetic data whose true labels are known."""

import tracemalloc

import numpy as np
import pytest
from scipy.optimize import approx_fprime, rosen, rosen_der
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import f1_score

from dgjax.errors import InputError
from dgjax.noise import corrupt, transition_matrix
from dgjax.trust import Trust, explain, infer_trust
from dgjax.trust.calibrate import Calibration, _Problem
from dgjax.trust.channel import Labels, uniform_channel
from dgjax.trust.linear import tuned_ridge
from dgjax.trust.minimise import minimise
from dgjax.trust.neighbours import neighbour_graph
from dgjax.trust.scores import FoldModels, Scorer
from dgjax.trust.space import principal_space

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def clusters(sizes, width, separation, seed=0):
    rng = np.random.default_rng(seed)
    true = np.repeat(np.arange(len(sizes)), sizes)
    centres = separation * rng.normal(size=(len(sizes), width))
    return (centres[true] + rng.normal(size=(len(true), width))).astype(np.float32), true


def noisy(true, kind, rate):
    return corrupt(true, transition_matrix(kind, rate, true.max() + 1), seed=1)


def assert_valid(result: Trust, given, num_classes):
    for table in (result.posterior, result.evidence):
        assert table.shape == (len(given), num_classes)
    for table in (result.posterior, result.evidence, result.transition):
        assert ((table >= 0) & (table <= 1)).all()
        np.testing.assert_allclose(table.sum(axis=1), 1, atol=1e-4)
    np.testing.assert_array_equal(result.trust, result.posterior[np.arange(len(given)), given])
    assert 0 <= result.noise_rate < 1


@pytest.mark.parametrize(
    ("kind", "rate"), [("symmetric", 0.2), ("symmetric", 0.7), ("pair", 0.4), ("asymmetric", 0.4)]
)
def test_recovers_the_noise_in_digits(kind, rate):
    x, true = load_digits(return_X_y=True)
    transition = transition_matrix(kind, rate, 10, class_map={7: 1, 3: 8, 5: 6, 6: 5})
    given = corrupt(true, transition, seed=1)
    result = infer_trust(x, given, 10)
    assert_valid(result, given, 10)
    assert f1_score(given != true, result.wrong) > 0.93
    assert result.noise_rate == pytest.approx((given != true).mean(), abs=0.03)
    assert np.abs(result.transition - transition).max() < 0.15


def test_rates_that_differ_by_class():
    x, true = clusters([500] * 4, 16, 0.8)
    rates = np.array([0.05, 0.2, 0.35, 0.5])
    transition = np.where(np.eye(4, dtype=bool), 1 - rates, rates[:, None] / 3)
    result = infer_trust(x, corrupt(true, transition, seed=1), 4)
    np.testing.assert_allclose(result.transition.diagonal(), 1 - rates, atol=0.08)


def test_classes_that_no_line_separates():
    x, true = make_moons(1500, noise=0.12, random_state=0)
    given = noisy(true, "symmetric", 0.4)
    assert f1_score(given != true, infer_trust(x, given, 2).wrong) > 0.93


@pytest.mark.parametrize(("size", "tolerance"), [(600, 0.04), (100, 0.08)])
def test_errors_that_favour_plausible_classes_are_counted(size, tolerance):
    x, true = clusters([size] * 10, 32, 0.7)
    centres = np.stack([x[true == k].mean(axis=0) for k in range(10)])
    logits = 0.1 * (x @ centres.T - (centres**2).sum(axis=1) / 2) + 2 * np.eye(10)[true]
    given = (logits + np.random.default_rng(1).gumbel(size=logits.shape)).argmax(axis=1)
    result = infer_trust(x, given, 10)
    assert_valid(result, given, 10)
    assert result.noise_rate == pytest.approx((given != true).mean(), abs=tolerance)
    assert 1 - result.transition.diagonal().mean() == pytest.approx(result.noise_rate, abs=0.01)


def test_flips_between_look_alike_classes_are_not_taken_for_human_errors():
    x, true = clusters([600] * 10, 32, 0.7)
    for cls in (0, 2, 4):
        x[true == cls] += 0.6 * (x[true == cls + 1].mean(axis=0) - x[true == cls].mean(axis=0))
    transition = transition_matrix("asymmetric", 0.4, 10, class_map={0: 1, 1: 0, 2: 3, 4: 5})
    result = infer_trust(x, corrupt(true, transition, seed=0), 10)
    # The model of human errors would make the swapped pair's labels say next to nothing.
    assert max(result.transition[0, 1], result.transition[1, 0]) < 0.43
    assert result.noise_rate == pytest.approx(0.16, abs=0.015)


@pytest.mark.parametrize(
    ("sizes", "width", "separation"),
    [
        pytest.param([200, 200], 8, 2, id="two classes"),
        pytest.param([1900, 100], 8, 2, id="unbalanced"),
        pytest.param([100] * 10, 32, 3, id="10 classes"),
        pytest.param([20] * 100, 32, 3, id="100 classes"),
        pytest.param([10] * 300, 64, 2, id="300 classes", marks=pytest.mark.slow),
        pytest.param([16] * 3, 5, 4, id="a few dozen rows"),
        pytest.param([30] * 4, 1500, 1, id="more columns than rows"),
    ],
)
def test_separate_clusters(sizes, width, separation):
    x, true = clusters(sizes, width, separation)
    assert not infer_trust(x, true, len(sizes)).wrong.any()
    given = noisy(true, "symmetric_exclusive", 0.1)
    result = infer_trust(x, given, len(sizes))
    assert_valid(result, given, len(sizes))
    assert f1_score(given != true, result.wrong) > 0.9
    assert (result.posterior.argmax(axis=1) == true).mean() > (given == true).mean()


@pytest.mark.parametrize("separation", [0, 0.3])
def test_weak_features_are_not_taken_for_noise(separation):
    x, true = clusters([400] * 10, 32, separation)
    result = infer_trust(x, true, 10)
    assert (result.evidence.argmax(axis=1) == true).mean() < 0.6
    assert result.noise_rate < 0.02
    assert result.wrong.mean() < 0.01


def thirty_a_class(seed):
    return clusters([30] * 3, 32, 0.6, seed)


def categories(seed):
    """Two one-hot columns that mostly tell the class, and ten that do not."""
    rng = np.random.default_rng(seed)
    true = rng.integers(3, size=500)
    values = rng.integers(5, size=(500, 12))
    values[:, :2] = np.where(rng.random((500, 2)) < 0.9, true[:, None], values[:, :2])
    return np.eye(5)[values].reshape(500, -1), true


def one_cloud(seed):
    """Right labels that the features foretell only three times in four."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 8))
    return x, (0.5 * x.sum(axis=1) + rng.logistic(size=150) > 0).astype(int)


@pytest.mark.parametrize("make", [thirty_a_class, categories])
def test_noise_in_a_small_set_does_not_pass_for_overlap(make):
    scores = []
    for x, true in map(make, range(8)):
        given = noisy(true, "symmetric_exclusive", 0.4)
        scores.append(f1_score(given != true, infer_trust(x, given, 3).wrong))
    assert min(scores) > 0.5
    assert np.mean(scores) > 0.75


@pytest.mark.parametrize("make", [thirty_a_class, categories, one_cloud])
def test_a_small_clean_set_is_left_alone(make):
    for x, true in map(make, range(8)):
        assert infer_trust(x, true, 3).wrong.mean() < 0.03


def test_a_rare_class_keeps_its_labels():
    x, true = clusters([400] * 4 + [5], 16, 2)
    given = np.append(noisy(true[:-5], "symmetric", 0.2), true[-5:])
    result = infer_trust(x, given, 5)
    assert not result.wrong[-5:].any()
    assert f1_score(given != true, result.wrong) > 0.95


def test_copies_do_not_vouch_for_each_other():
    x, true = clusters([60] * 4, 16, 1)
    given = noisy(true, "symmetric", 0.3)
    thrice = infer_trust(np.tile(x, (3, 1)), np.tile(given, 3), 4)
    np.testing.assert_allclose(thrice.trust, np.tile(infer_trust(x, given, 4).trust, 3), atol=1e-5)


def test_discrete_features_repeat_without_being_copies():
    true = np.repeat(np.arange(4), 500)
    given = noisy(true, "symmetric", 0.2)
    np.testing.assert_array_equal(infer_trust(np.eye(4)[true], given, 4).wrong, given != true)


def test_a_class_with_no_example_keeps_its_column():
    x, true = clusters([50] * 3, 5, 3)
    given = 2 * noisy(true, "symmetric", 0.2)
    result = infer_trust(x, given, 6)
    assert_valid(result, given, 6)
    assert not result.posterior[:, 1::2].any()
    np.testing.assert_array_equal(result.transition[1::2], np.eye(6)[1::2])


def test_verified_labels_are_certain_and_left_out_of_the_noise():
    x, true = clusters([300] * 4, 16, 0.8)
    verified = np.arange(len(true)) % 2 == 0
    given = np.where(verified, true, noisy(true, "symmetric_exclusive", 0.4))
    result = infer_trust(x, given, 4, verified=verified)
    np.testing.assert_allclose(result.posterior[verified], np.eye(4)[true[verified]], atol=1e-6)
    assert not result.wrong[verified].any()
    real_rate = (given != true)[~verified].mean()
    assert result.noise_rate == pytest.approx(real_rate, abs=0.04)
    assert 1 - result.transition.diagonal().mean() == pytest.approx(real_rate, abs=0.04)


@pytest.mark.parametrize(
    ("x", "given", "verified"),
    [
        pytest.param(np.ones((40, 3)), np.arange(40) % 3, None, id="constant features"),
        pytest.param(np.eye(40), np.zeros(40, int), None, id="one class"),
        pytest.param(np.eye(3), np.arange(3), None, id="three rows"),
        pytest.param(np.eye(40), np.arange(40) % 3, np.ones(40, bool), id="all verified"),
    ],
)
def test_labels_stand_when_nothing_speaks_against_them(x, given, verified):
    result = infer_trust(x, given, 3, verified=verified)
    assert_valid(result, given, 3)
    assert not result.wrong.any()
    assert result.noise_rate == pytest.approx(0, abs=1e-6)


def test_small_random_problems_stay_finite():
    rng = np.random.default_rng(0)
    for _ in range(60):
        n, d, c = rng.integers([1, 1, 2], [40, 50, 12])
        x = rng.integers(3, size=(n, d)) * 10.0 ** rng.integers(-20, 20)
        given = rng.integers(c, size=n)
        assert_valid(infer_trust(x, given, c, verified=rng.random(n) < rng.random()), given, c)


@pytest.mark.parametrize("size", [pytest.param(500, id="exact"), pytest.param(1000, id="faiss")])
def test_the_same_seed_gives_the_same_result(size):
    x, true = clusters([size] * 4, 8, 1)
    given = noisy(true, "pair", 0.3)
    for first, second in zip(infer_trust(x, given, 4), infer_trust(x, given, 4), strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("x", "given", "message"),
    [
        (np.ones((3, 2)), [0, 1], "shapes"),
        (np.ones((2, 2)), [0, 2], "from 0 to 1"),
        (np.full((2, 2), np.nan), [0, 1], "NaN"),
    ],
)
def test_bad_input(x, given, message):
    with pytest.raises(InputError, match=message):
        infer_trust(x, given, 2)


def test_an_examples_scores_ignore_its_own_label():
    x, true = clusters([150] * 4, 40, 0.4)
    order = np.random.default_rng(0).permutation(len(x))
    x, true = x[order], true[order]
    labels = Labels(noisy(true, "symmetric", 0.3), np.zeros(len(x), bool))
    space, channel = principal_space(x, 0), uniform_channel(4, 0.2)

    def first_fold_scores():
        models = FoldModels(Scorer(space, labels, 4, np.random.default_rng(0)))
        models.scores(channel, len(x))  # the second lesson starts from the first
        return models.scores(channel, len(x) // 3)

    before = first_fold_scores()
    labels.given[0] = (labels.given[0] + 1) % 4
    change = np.abs(first_fold_scores() - before).max(axis=1)
    # Scores 1 and 6 use class totals, of which one label is a small part. The rest are exact.
    assert change[[0, 2, 3, 4, 5], 0].max() < 1e-4
    assert change[:, 0].max() < 0.2
    assert change[2, 1:].max() > 0.01


def test_held_out_ridge_equals_refitting_without_the_row():
    x, true = clusters([10] * 3, 5, 1)
    space = principal_space(x, 0)
    targets = np.eye(3, dtype=np.float32)[:, true] - np.float32(1 / 3)
    moments = targets @ space.whitened
    ridge = tuned_ridge(space, moments, np.vdot(targets, targets))
    rest, penalty = space.whitened[1:], np.diag(1 / ridge.gain - len(x))
    weights = np.linalg.solve(rest.T @ rest + penalty, rest.T @ targets[:, 1:].T)
    held_out = ridge.held_out(moments, targets, slice(len(x)))
    np.testing.assert_allclose(held_out[:, 0], space.whitened[0] @ weights, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"plausibility": 0.3}, {"separated": True}])
def test_calibration_gradient(options):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 3, 50)).astype(np.float32)
    labels = Labels(rng.integers(3, size=50), rng.random(50) < 0.2)
    start = Calibration(np.ones(2), np.zeros(3), uniform_channel(3, 0.3)._replace(**options))
    problem = _Problem(scores, labels, start, True)
    point = 0.5 * rng.normal(size=len(problem.scale))
    numeric = approx_fprime(point, lambda step: problem.objective(step)[0], 2e-3)
    np.testing.assert_allclose(problem.objective(point)[1], numeric, atol=0.02)


def test_the_minimiser_follows_a_curved_valley():
    point, _ = minimise(
        lambda x: (rosen(x), rosen_der(x)), np.array([-1.2, 1.0]), max_steps=1000, tolerance=1e-12
    )
    np.testing.assert_allclose(point, 1, atol=1e-3)


def test_a_step_across_the_valley_does_not_end_the_search():
    _, value = minimise(
        lambda x: (0.999 * x @ x, 1.998 * x), np.ones(1), max_steps=9, tolerance=0.01
    )
    assert value < 1e-6


@pytest.mark.parametrize("size", [pytest.param(50, id="exact"), pytest.param(200, id="faiss")])
def test_the_graph_finds_most_true_neighbours_and_no_loops(size):
    x, _ = clusters([size] * 20, 8, 2)
    graph = neighbour_graph(x, 10, np.random.default_rng(0))
    assert not graph.diagonal().any()
    np.testing.assert_allclose(graph.sum(axis=1), 1, atol=1e-5)
    exact = ((x[::40, None] - x) ** 2).sum(axis=2).argsort(axis=1)[:, 1:11]
    assert (np.take_along_axis(graph[::40].toarray(), exact, axis=1) > 0).mean() > 0.95


def test_the_graph_survives_equal_rows_and_lonely_ones():
    rng = np.random.default_rng(0)
    x = np.concatenate([np.eye(3)[rng.integers(3, size=4000)], 1e3 * rng.normal(size=(300, 3))])
    graph = neighbour_graph(x.astype(np.float32), 30, rng)
    graph.check_format()
    assert not graph.diagonal().any()
    assert (x[graph[:4000].indices].reshape(4000, 30, 3) == x[:4000, None]).all()


@pytest.mark.parametrize("kind", ["symmetric", "pair"])
def test_rows_beyond_the_calibration_sample_are_judged_as_well(monkeypatch, kind):
    x, true = clusters([400] * 5, 16, 0.7)
    given = noisy(true, kind, 0.3)
    whole = infer_trust(x, given, 5)
    monkeypatch.setattr(explain, "_CALIBRATION_ENTRIES", 2500)
    sampled = infer_trust(x, given, 5)
    assert_valid(sampled, given, 5)
    assert f1_score(given != true, sampled.wrong) > f1_score(given != true, whole.wrong) - 0.02
    assert sampled.noise_rate == pytest.approx((given != true).mean(), abs=0.03)


@pytest.mark.slow
def test_100_000_rows_need_no_square_array():
    x, true = clusters([10_000] * 10, 128, 0.4)
    given = noisy(true, "symmetric", 0.4)
    tracemalloc.start()
    try:
        result = infer_trust(x, given, 10)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 500e6
    assert f1_score(given != true, result.wrong) > 0.97
