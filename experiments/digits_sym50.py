"""scikit-learn's digits with 50% symmetric noise: no download, and under a minute on a CPU."""

from ml_collections import ConfigDict

from dgjax.presets import preset


def get_config() -> ConfigDict:
    return preset("digits_sym50")
