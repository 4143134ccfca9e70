"""CIFAR-10 with 80% symmetric noise, on the recipe of the paper's Table 1."""

from ml_collections import ConfigDict

from dgjax.presets import preset


def get_config() -> ConfigDict:
    return preset("c10_sym80")
