"""CIFAR-10 with 50% asymmetric noise, on the recipe of the paper's Table 2."""

from ml_collections import ConfigDict

from dgjax.presets import preset


def get_config() -> ConfigDict:
    return preset("c10_asym50")
