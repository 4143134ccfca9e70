"""Tells whether wrong labels favour the classes that an example resembles, as people's do.

The labels can show that they do, but not by how much: the evidence was learned from the same labels
and has absorbed most of the effect. So the effect is tested for, and its size is a fixed prior.
"""

import numpy as np

from dgjax.trust.calibrate import Calibration, calibrate
from dgjax.trust.channel import Channel, Labels, with_plausibility

# The value at which the estimated rates agree with the real ones on CIFAR-10N's crowd labels.
HUMAN_PLAUSIBILITY = 0.3
_PROBE_PLAUSIBILITY = 0.05
# To prove the effect, each test must pass alone.
_PROOF_NATS, _PROOF_TREND = 1.0, 2.0
# Where it is presumed: the least likelihood gain, and the least sum of that and the trend. Each is
# given at no rows, and from `_MANY_ROWS` on.
_PRESUMED_NATS, _PRESUMED_SUM = (-1.0, -2.0), (-1.5, 0.5)
_MANY_ROWS = 10_000
# The probe loses up to this many nats on each of people's errors, and twice as many on random ones.
_SLACK_PER_ERROR, _MOST_SLACK_RATE = 1e-3, 0.25
# People are seldom wrong more often than right, and under such noise both tests mislead.
_MOST_HUMAN_NOISE = 0.5
# A class is ruled out where its own chance of giving the label is this share of the noise's.
_RULED_OUT = 0.25
# People's errors are scattered. Noise that keeps to a few cells is a rule's, and fools both tests.
_MOST_HUMAN_SHARE_IN_FLIPS = 0.9


def errors_are_plausible(
    scores: np.ndarray, labels: Labels, fit: Calibration, *, presumed: bool
) -> bool:
    """Returns whether two tests find that the noise depends on the evidence.

    Either alone is fooled: the trend by flips between look-alike classes, and the likelihood by
    weak features, whose own mistakes look like plausible errors.

    Both are weak on people's real errors, and missing those costs far more than assuming them
    wrongly. So where they are `presumed`, the tests need only not speak against them.
    In many rows, though, the trend must show: an encoder that has trained on random errors makes
    them look slightly plausible.
    """
    if fit.channel.rate > _MOST_HUMAN_NOISE:
        return False
    in_flips = fit.channel.transition[fit.channel.flips].sum() / len(fit.bias)
    if in_flips > _MOST_HUMAN_SHARE_IN_FLIPS * fit.channel.rate:
        return False
    evidence = fit.evidence(scores)
    trend = _trend(evidence, fit.channel, labels)
    n = len(labels.given)
    if (not presumed or n > _MANY_ROWS) and trend < _PROOF_TREND:
        return False
    probe = with_plausibility(fit.channel, _PROBE_PLAUSIBILITY, evidence)
    nats = fit.loss - calibrate(scores, labels, fit.through(probe)).loss
    if not presumed:
        return nats > _PROOF_NATS
    nats += _SLACK_PER_ERROR * n * min(fit.channel.rate, _MOST_SLACK_RATE)
    least_nats, least_sum = (
        np.interp(n, (0, _MANY_ROWS), ends) for ends in (_PRESUMED_NATS, _PRESUMED_SUM)
    )
    return bool(nats > least_nats and nats + trend > least_sum)


def _trend(evidence: np.ndarray, channel: Channel, labels: Labels) -> float:
    """Returns the z-score of labels rising with log evidence among classes that are ruled out.

    Uniform noise lands on all such classes equally, however small their evidence.
    """
    plain = ~channel.flips & ~np.eye(len(evidence), dtype=bool)
    if not plain.any():
        return 0.0
    lift = channel.transition.diagonal() / channel.transition[plain].mean()
    odds = lift.astype(np.float32)[:, None] * evidence
    expected = (1 + odds) * ((odds < _RULED_OUT) & ~labels.verified)
    given = labels.given, np.arange(evidence.shape[1])
    hits = expected[given] > 0
    if not hits.any():
        return 0.0
    expected /= expected.sum()
    depth = np.log(odds).clip(min=-9)
    depth -= np.vdot(expected, depth)
    return float(depth[given][hits].sum() / np.sqrt(hits.sum() * np.vdot(expected, depth**2) + 1))
