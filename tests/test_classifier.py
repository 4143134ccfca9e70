import itertools
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from dgjax import DualGraphClassifier, classifier, limits, nets
from dgjax.errors import InputError
from dgjax.nets.prototypes import PrototypeNetwork
from tests import toy

NAMES = np.array(["ant", "bee", "cat"])
FEATURES, TRUTH = toy.blobs(300)
TABLE = pd.DataFrame(FEATURES * [1e-4, 1, 1e5, 1, 0] + 7, columns=list("abcde"))
GIVEN = NAMES[toy.corrupt(TRUTH, 0.4)]
TOO_MANY = np.arange(limits.MOST_CLASSES + 1).repeat(2)


@pytest.fixture(scope="module")
def fitted():
    """Trained on all four simulated devices."""
    return DualGraphClassifier(steps=150).fit(TABLE, GIVEN)


def test_it_learns_the_true_classes_and_shows_its_audit(fitted):
    assert fitted.score(TABLE, NAMES[TRUTH]) > 0.97
    assert_allclose(fitted.predict_proba(TABLE).sum(1), 1)
    assert np.mean(fitted.audit_.wrong == (NAMES[TRUTH] != GIVEN)) > 0.97
    assert np.mean(fitted.audit_.suggested == NAMES[TRUTH]) > 0.97


def test_it_saves_and_loads_whole_without_pickle(fitted, tmp_path, monkeypatch):
    for _ in range(2):
        fitted.save(tmp_path / "model")
    monkeypatch.setattr(pickle, "load", None)
    loaded = DualGraphClassifier.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(TABLE), fitted.predict_proba(TABLE), atol=1e-6)
    for field, expected in zip(loaded.audit_, fitted.audit_, strict=True):
        assert_array_equal(field, expected)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(TABLE[list("edcba")])
    assert loaded.get_params()["steps"] == 150


def test_a_row_is_predicted_alike_alone_among_its_class_and_shuffled(fitted):
    expected = fitted.predict_proba(TABLE)
    for rows in ([7], np.flatnonzero(TRUTH == 1), np.random.default_rng(0).permutation(300)):
        assert_allclose(fitted.predict_proba(TABLE.iloc[rows]), expected[rows], atol=1e-5)


def test_bad_rows_are_refused_at_predict(fitted):
    with pytest.raises(ValueError, match="infinity"):
        fitted.predict(TABLE.assign(a=np.inf))
    with pytest.raises(InputError, match="NaN or infinite"):
        fitted.model_.log_probs(FEATURES * np.nan)


def test_saving_never_replaces_other_files(fitted, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a model's folder"):
        fitted.save(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_it_works_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(PCA(3), DualGraphClassifier("cross_entropy", nets.MLP(8)))
    search = GridSearchCV(pipeline, {"dualgraphclassifier__steps": np.array([1, 300])}, cv=2)
    assert search.fit(FEATURES, TRUTH).best_params_ == {"dualgraphclassifier__steps": 300}
    assert search.best_score_ > 0.95 and search.best_estimator_[-1].audit_ is None


def test_a_second_fit_of_the_same_size_traces_nothing_and_owes_nothing_to_the_first():
    def probabilities(seed):
        inputs, labels = toy.blobs(90, seed=seed)
        return DualGraphClassifier(steps=20).fit(inputs, labels).predict_proba(inputs)

    with mock.patch.object(classifier, "_fit_numbers", itertools.count(1)):
        first = probabilities(0)
        with mock.patch.object(PrototypeNetwork, "apply", side_effect=AssertionError("traced")):
            assert not np.allclose(probabilities(1), first)
            np.testing.assert_array_equal(probabilities(0), first)


@pytest.mark.slow
def test_images_with_or_without_a_channel_axis():
    images, labels = toy.blobs(90, (6, 6), gap=1.0)
    settings = {"encoder.width": 4, "augment.shift": 0.0}
    classifier = DualGraphClassifier(steps=60, batch_size=32, settings=settings).fit(images, labels)
    assert classifier.score(images[..., None], labels) > 0.9
    with pytest.raises(InputError, match=r"shape \(6, 6, 1\)"):
        classifier.predict(images[:, :, :4])


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"method": "dual"}, {}, "choose from dualgraph"),
        ({"encoder": "cnn"}, {}, "needs images"),
        ({"settings": {"stepz": 1}}, {}, "Unknown config key"),
        ({}, {"trusted": [0, 1]}, "300 booleans"),
        ({}, {"y": np.zeros(300)}, "one class"),
        ({}, {"X": FEATURES * np.nan}, "NaN"),
        ({}, {"X": FEATURES[1:]}, "inconsistent numbers of samples"),
        ({}, {"X": np.zeros((300, 3, 5, 5))}, "channels first"),
        ({}, {"X": np.zeros((300, 1, limits.MOST_IMAGE_SIDE + 1), np.uint8)}, "image size"),
        ({}, {"X": TOO_MANY[:, None], "y": TOO_MANY}, "2,001 classes, and the limit"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    classifier = DualGraphClassifier(**options)
    with pytest.raises(ValueError, match=message):
        classifier.fit(**{"X": FEATURES, "y": TRUTH} | arguments)
    with pytest.raises(NotFittedError):
        classifier.predict(FEATURES)


@pytest.mark.slow
def test_no_axis_is_mistaken_for_another():
    classifier = DualGraphClassifier(steps=400, batch_size=7).fit(FEATURES, TRUTH)
    assert FEATURES.shape[1] == 5 and classifier.predict_proba(FEATURES[:7]).shape == (7, 3)
    assert classifier.score(FEATURES, TRUTH) > 0.95


def _awkward(name):
    if name == "two_curved_classes":
        return make_moons(400, noise=0.1, random_state=0)
    if name == "hundreds_of_classes":
        return toy.blobs(3600, (24,), num_classes=300)
    if name == "a_few_dozen_rows":
        return toy.blobs(36)
    if name == "duplicate_rows":
        return FEATURES[:60].repeat(4, axis=0), TRUTH[:60].repeat(4)
    inputs, labels = toy.blobs(900)
    kept = (labels < 2) | (np.cumsum(labels == 2) <= 8)
    return inputs[kept], labels[kept]


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0, 0.1])
@pytest.mark.parametrize(
    "name",
    [
        "two_curved_classes",
        "hundreds_of_classes",
        "a_few_dozen_rows",
        "duplicate_rows",
        "rare_class",
    ],
)
def test_awkward_data_gives_right_results_with_the_defaults(name, rate):
    inputs, truth = _awkward(name)
    given = toy.corrupt(truth, rate)
    classifier = DualGraphClassifier().fit(inputs, given)
    assert np.isfinite(classifier.predict_log_proba(inputs)).all()
    right = classifier.predict(inputs) == truth
    assert np.mean([right[truth == label].mean() for label in np.unique(truth)]) > 0.9
    assert np.mean(classifier.audit_.suggested == truth) >= np.mean(given == truth)


@pytest.mark.slow
@parametrize_with_checks([DualGraphClassifier(steps=60)])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)
