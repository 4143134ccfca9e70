import numpy as np
import pytest

from dgjax import noise
from dgjax.errors import InputError

CIFAR10 = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
CIFAR100 = sorted(name for group in noise.CIFAR100_SUPERCLASSES for name in group)
FASHION = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)
NUMBERED = tuple("0123456789")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("none", [[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        ("symmetric", [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]),
        ("symmetric_exclusive", [[0.7, 0.15, 0.15], [0.15, 0.7, 0.15], [0.15, 0.15, 0.7]]),
        ("pair", [[0.7, 0.3, 0], [0, 0.7, 0.3], [0.3, 0, 0.7]]),
        ("asymmetric", [[1, 0, 0], [0, 1, 0], [0.3, 0, 0.7]]),
    ],
)
def test_matrices_and_the_labels_drawn_from_them(kind, expected):
    transition = noise.transition_matrix(kind, 0.3, 3, class_map={2: 0})
    np.testing.assert_allclose(transition, expected)
    true = np.arange(60_000) % 3
    given = noise.corrupt(true, transition, seed=0)
    shares = np.bincount(3 * true + given, minlength=9).reshape(3, 3) / 20_000
    np.testing.assert_allclose(shares, expected, atol=0.01)
    np.testing.assert_array_equal(shares == 0, np.array(expected) == 0)


@pytest.mark.parametrize(("kind", "wrong"), [("symmetric", 0.5), ("symmetric_exclusive", 1)])
def test_rate_one_with_two_classes(kind, wrong):
    true = np.arange(10_000) % 2
    given = noise.corrupt(true, noise.transition_matrix(kind, 1, 2), seed=0)
    assert np.mean(given != true) == pytest.approx(wrong, abs=0.02)


def test_the_seed_decides_the_labels_and_the_input_is_left_alone():
    true = np.arange(100) % 5
    transition = noise.transition_matrix("symmetric", 0.5, 5)
    first, again, other = (noise.corrupt(true, transition, seed) for seed in (1, 1, 2))
    assert first.dtype == np.int32
    assert first.tolist() == again.tolist() != other.tolist()
    np.testing.assert_array_equal(true, np.arange(100) % 5)


def test_flips_neither_chain_nor_undo_each_other():
    class_map = noise.resolve_class_map(NUMBERED, "mnist")
    transition = noise.transition_matrix("asymmetric", 1, 10, class_map=class_map)
    assert noise.corrupt(np.arange(10), transition, 0).tolist() == [0, 1, 7, 8, 4, 6, 5, 1, 8, 9]


@pytest.mark.parametrize(
    ("classes", "spec", "expected"),
    [
        (CIFAR10, None, {9: 1, 2: 0, 4: 7, 3: 5, 5: 3}),
        (CIFAR10[::-1], "cifar10", {0: 8, 7: 9, 5: 2, 6: 4, 4: 6}),
        (NUMBERED, "cifar10", {9: 1, 2: 0, 4: 7, 3: 5, 5: 3}),
        (FASHION, None, {9: 7, 7: 5, 2: 6, 3: 4, 4: 3}),
        (NUMBERED, "fashion_mnist", {9: 7, 7: 5, 2: 6, 3: 4, 4: 3}),
        (CIFAR10, "cat:dog, dog : cat,", {3: 5, 5: 3}),
    ],
)
def test_class_maps(classes, spec, expected):
    assert noise.resolve_class_map(classes, spec) == expected


@pytest.mark.parametrize("spell", [str, lambda name: name.removesuffix("_tree").replace("_", " ")])
def test_cifar100_cycles_within_its_superclasses(spell):
    class_map = noise.resolve_class_map([spell(name) for name in CIFAR100], None)
    assert [class_map[label] for label in (4, 30, 55, 72, 95)] == [30, 55, 72, 95, 4]
    assert sorted(class_map.values()) == list(range(100))


def test_cifar100_blocks_cycle_runs_of_five():
    class_map = noise.resolve_class_map(CIFAR100, "cifar100_blocks")
    assert class_map == {label: label // 5 * 5 + (label + 1) % 5 for label in range(100)}


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (noise.transition_matrix, ("symetric", 0.1, 3), "symmetric, symmetric_exclusive, pair"),
        (noise.transition_matrix, ("pair", 20, 3), "from 0 to 1"),
        (noise.transition_matrix, ("pair", -0.1, 3), "from 0 to 1"),
        (noise.transition_matrix, ("pair", np.nan, 3), "from 0 to 1"),
        (noise.transition_matrix, ("pair", 0.1, 1), "at least 2 classes"),
        (noise.transition_matrix, ("asymmetric", 0.1, 3), "needs a class map"),
        (noise.corrupt, ([0, 2], np.eye(2), 0), "from 0 to 1"),
        (noise.corrupt, ([0, 1], np.ones((2, 2)), 0), "sum to 1"),
        (noise.resolve_class_map, (NUMBERED, None), "needs a class map"),
        (noise.resolve_class_map, (CIFAR10, "cifar"), "cifar10, cifar100"),
        (noise.resolve_class_map, (CIFAR10, "cifar100"), "is for 100 classes"),
        (noise.resolve_class_map, (CIFAR10, "cat:dgo"), "'dgo'"),
        (noise.resolve_class_map, (CIFAR10, "cat:dog,frog"), "true:given"),
        (noise.resolve_class_map, (CIFAR10, "cat:dog,cat:frog"), "two classes"),
    ],
)
def test_refusals(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(*arguments)
