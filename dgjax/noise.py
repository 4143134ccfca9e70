"""Synthetic label noise. A transition matrix `T[i, j]` is P(given label j | true label i)."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dgjax.errors import InputError

KINDS = ("none", "symmetric", "symmetric_exclusive", "pair", "asymmetric")


def transition_matrix(
    kind: str, rate: float, num_classes: int, *, class_map: Mapping[int, int] | None = None
) -> np.ndarray:
    """The float64 `[c, c]` matrix of a noise kind: a label is redrawn with probability `rate`.

    `symmetric` redraws it from all classes, so `rate * (c - 1) / c` of the labels end up wrong;
    `symmetric_exclusive` from the other classes; `pair` moves it to the next class; `asymmetric`
    moves it to `class_map[label]`, and leaves alone the classes that the map does not list.
    """
    if kind not in KINDS:
        raise InputError(f"Unknown noise kind {kind!r}; the kinds are {', '.join(KINDS)}.")
    if not 0 <= rate <= 1:
        raise InputError(f"The noise rate must be from 0 to 1 (0.2 is 20%), not {rate}.")
    identity = np.eye(num_classes)
    if kind == "none":
        return identity
    if num_classes < 2:
        raise InputError(f"Label noise needs at least 2 classes, not {num_classes}.")
    if kind == "symmetric":
        redrawn = np.full_like(identity, 1 / num_classes)
    elif kind == "symmetric_exclusive":
        redrawn = (1 - identity) / (num_classes - 1)
    elif kind == "pair":
        redrawn = np.roll(identity, 1, axis=1)
    else:
        if not class_map:
            raise InputError(f"Asymmetric noise needs a class map: {_CLASS_MAP_HELP}.")
        if not all(0 <= label < num_classes for pair in class_map.items() for label in pair):
            raise InputError(f"The class map must hold class indices from 0 to {num_classes - 1}.")
        redrawn = identity[[class_map.get(label, label) for label in range(num_classes)]]
    return (1 - rate) * identity + rate * redrawn


def corrupt(labels: np.ndarray, transition: np.ndarray, seed: int) -> np.ndarray:
    """Draws a given label, int32 `[n]`, for each true label `[n]` from its row of `[c, c]`."""
    labels, transition = np.asarray(labels), np.asarray(transition, np.float64)
    num_classes = len(transition)
    if (
        transition.shape != (num_classes, num_classes)
        or (transition < 0).any()
        or not np.allclose(transition.sum(axis=1), 1, atol=1e-4)
    ):
        raise InputError("A transition matrix must be square, with rows of shares that sum to 1.")
    if not np.isin(labels, np.arange(num_classes)).all():
        raise InputError(f"The labels must be class indices from 0 to {num_classes - 1}.")
    if seed < 0:
        raise InputError(f"The noise seed must be 0 or more, not {seed}.")
    draws = np.random.default_rng(seed).random(len(labels))
    given = np.empty(len(labels), np.int32)
    # Class by class, so that no [n, c] array is made.
    for label, bounds in enumerate(transition.cumsum(axis=1)):
        members = labels == label
        given[members] = np.searchsorted(bounds / bounds[-1], draws[members], side="right")
    return given


def resolve_class_map(classes: Sequence[str], spec: str | None) -> dict[int, int]:
    """The `{true: given}` class indices of asymmetric noise.

    `spec` is the name of a standard map, or pairs of class names such as `cat:dog,dog:cat`.
    Without one, CIFAR-10, CIFAR-100 and Fashion-MNIST are recognised by their class names.
    """
    if not spec:
        for name in ("cifar10", "cifar100", "fashion_mnist"):
            if class_map := _STANDARD_MAPS[name].match(classes):
                return class_map
        raise InputError(f"Asymmetric noise on these classes needs a class map: {_CLASS_MAP_HELP}.")
    if ":" in spec:
        return _parse_pairs(classes, spec)
    if spec not in _STANDARD_MAPS:
        raise InputError(f"Unknown class map {spec!r}; give {_CLASS_MAP_HELP}.")
    standard = _STANDARD_MAPS[spec]
    # Classes that are only numbered are taken to have the data set's official numbers.
    names = {str(number): name for number, name in enumerate(standard.classes)}
    if class_map := standard.match([names.get(name, name) for name in classes]):
        return class_map
    raise InputError(
        f"The class map {spec!r} is for {len(standard.classes)} classes "
        f"({_some(standard.classes)}), and the data has {len(classes)} ({_some(classes)})."
    )


def _parse_pairs(classes: Sequence[str], spec: str) -> dict[int, int]:
    class_map: dict[int, int] = {}
    for pair in filter(str.strip, spec.split(",")):
        names = [name.strip() for name in pair.split(":")]
        if len(names) != 2:
            raise InputError(f"{pair!r} in the class map is not of the form true:given.")
        for name in names:
            if name not in classes:
                raise InputError(f"The class map names {name!r}; the classes are {_some(classes)}.")
        true, given = map(classes.index, names)
        if class_map.setdefault(true, given) != given:
            raise InputError(f"The class map sends {names[0]!r} to two classes.")
    return class_map


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")


class _StandardMap(NamedTuple):
    classes: Sequence[str]  # in the data set's official order
    flips: Mapping[str, str]

    def match(self, classes: Sequence[str]) -> dict[int, int] | None:
        """The flips as indices into `classes`, or None if those are another data set's."""
        index = {_plain(name): label for label, name in enumerate(classes)}
        pairs = [(_plain(true), _plain(given)) for true, given in self.flips.items()]
        if len(classes) != len(self.classes) or not all(set(p) <= index.keys() for p in pairs):
            return None
        return {index[true]: index[given] for true, given in pairs}


def _plain(name: str) -> str:
    """Evens out spellings: `Ankle boot` and `ankle_boot`, `maple` and `maple_tree`."""
    return re.sub(r"[\W_]", "", name.casefold()).removesuffix("tree")


def _cycles(groups: Iterable[Sequence[str]]) -> dict[str, str]:
    return {name: group[(i + 1) % len(group)] for group in groups for i, name in enumerate(group)}


CIFAR100_SUPERCLASSES = (
    ("beaver", "dolphin", "otter", "seal", "whale"),
    ("aquarium_fish", "flatfish", "ray", "shark", "trout"),
    ("orchid", "poppy", "rose", "sunflower", "tulip"),
    ("bottle", "bowl", "can", "cup", "plate"),
    ("apple", "mushroom", "orange", "pear", "sweet_pepper"),
    ("clock", "keyboard", "lamp", "telephone", "television"),
    ("bed", "chair", "couch", "table", "wardrobe"),
    ("bee", "beetle", "butterfly", "caterpillar", "cockroach"),
    ("bear", "leopard", "lion", "tiger", "wolf"),
    ("bridge", "castle", "house", "road", "skyscraper"),
    ("cloud", "forest", "mountain", "plain", "sea"),
    ("camel", "cattle", "chimpanzee", "elephant", "kangaroo"),
    ("fox", "porcupine", "possum", "raccoon", "skunk"),
    ("crab", "lobster", "snail", "spider", "worm"),
    ("baby", "boy", "girl", "man", "woman"),
    ("crocodile", "dinosaur", "lizard", "snake", "turtle"),
    ("hamster", "mouse", "rabbit", "shrew", "squirrel"),
    ("maple_tree", "oak_tree", "palm_tree", "pine_tree", "willow_tree"),
    ("bicycle", "bus", "motorcycle", "pickup_truck", "train"),
    ("lawn_mower", "rocket", "streetcar", "tank", "tractor"),
)
_CIFAR100 = sorted(name for superclass in CIFAR100_SUPERCLASSES for name in superclass)

_STANDARD_MAPS = {
    "cifar10": _StandardMap(
        ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
        {"truck": "automobile", "bird": "airplane", "deer": "horse", "cat": "dog", "dog": "cat"},
    ),
    "cifar100": _StandardMap(_CIFAR100, _cycles(CIFAR100_SUPERCLASSES)),
    # Much published code cycles runs of five labels, which are not the superclasses.
    "cifar100_blocks": _StandardMap(
        _CIFAR100, _cycles(_CIFAR100[start : start + 5] for start in range(0, 100, 5))
    ),
    "mnist": _StandardMap(tuple("0123456789"), {"7": "1", "2": "7", "3": "8", "5": "6", "6": "5"}),
    "fashion_mnist": _StandardMap(
        (
            "top",
            "trouser",
            "pullover",
            "dress",
            "coat",
            "sandal",
            "shirt",
            "sneaker",
            "bag",
            "ankle_boot",
        ),
        {
            "ankle_boot": "sneaker",
            "sneaker": "sandal",
            "pullover": "shirt",
            "dress": "coat",
            "coat": "dress",
        },
    ),
}
_CLASS_MAP_HELP = f"pairs of names like 'cat:dog,dog:cat', or one of {', '.join(_STANDARD_MAPS)}"
