import numpy as np
from scipy.special import betaln

from peer.scan.locate import CHANGED_SHARE, PRIOR, locate


def split(correct):
    size = len(correct)
    return locate(np.array(correct, np.int8), np.zeros(size, np.int16), np.ones(size, np.float32))


def test_the_evidence_is_the_beta_binomial_bayes_factor():
    correct = np.random.default_rng(0).random(60) < np.repeat([0.9, 0.3], 30)

    def evidence(part):
        return betaln(part.sum() + PRIOR, (~part).sum() + PRIOR) - betaln(PRIOR, PRIOR)

    factors = np.exp(
        [evidence(correct[:at]) + evidence(correct[at:]) - evidence(correct) for at in range(60)]
    )
    assert np.isclose(split(correct).evidence, np.log((1 + CHANGED_SHARE * (factors - 1)).sum()))


def test_overwhelming_evidence_does_not_overflow():
    found = split([1] * 30_000 + [0] * 3000)
    assert abs(found.row - 30_000) < 50
    assert 5000 < found.evidence < np.inf
