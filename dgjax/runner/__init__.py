"""Experiments: a config and a workdir in, a trained model and its scores out."""
