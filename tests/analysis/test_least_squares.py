"""The analysis sums by group and by round. It must agree with least squares written out in full."""

import random

import numpy as np
import pytest

from tests.support.runs import simulated_run
from tunelab.analysis.comparison import _ROUND_PRECISION, fit_means
from tunelab.analysis.factorial import Factorial
from tunelab.analysis.metrics import Scale, rounds_of
from tunelab.analysis.noise import Noise

SWEPT = {"recovery": ["full", "simple"], "table_lock": [False, True], "writers": [1, 2, 4]}


def indicators(numbers):
    return np.eye(max(numbers) + 1)[numbers]


@pytest.mark.parametrize("seed", range(10))
def test_means_of_an_unbalanced_run(seed):
    chance = np.random.default_rng(seed)
    groups, rounds = (np.r_[np.arange(n), chance.integers(0, n, 30 - n)] for n in (5, 7))
    values, variances = chance.normal(size=30), chance.uniform(0.01, 1, 5)
    design = np.hstack([indicators(groups), indicators(rounds)])
    weighted = design.T / variances[groups]
    covariance = np.linalg.inv(weighted @ design + np.diag([0] * 5 + [_ROUND_PRECISION] * 7))
    in_average_round = np.hstack([np.eye(5), np.tile(indicators(rounds).mean(axis=0), (5, 1))])

    means = fit_means(values, groups, rounds, 0.001, Noise(variances, np.ones(5), 5.0))
    assert means.values == pytest.approx(in_average_round @ covariance @ weighted @ values)
    expected = np.diag(in_average_round @ covariance @ in_average_round.T)
    assert means.errors() ** 2 == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_effects_of_a_grid_with_gaps(seed):
    run = simulated_run(SWEPT, seed=seed)
    trials = random.Random(seed).sample(run.trials, 45)
    model = Factorial(run.info, trials, Scale.of("throughput", run.info))
    terms = model.singles + model.interactions
    assert model.interactions

    design = np.hstack([model.rows([t.knobs for t in trials]), indicators(rounds_of(trials))])
    values = np.array([model.scale.logarithm(trial) for trial in trials])
    residuals = values - design @ np.linalg.lstsq(design, values)[0]
    assert model.unexplained(terms) == pytest.approx(residuals @ residuals)
    for knob, levels in SWEPT.items():
        for value in levels:
            rows = model.rows([trial.knobs | {knob: value} for trial in trials])
            assert model.average_row(knob, value) == pytest.approx(rows.mean(axis=0))
