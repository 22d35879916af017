"""A learner's instance as the method of `combine`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hedgerow as hr
from hedgerow import experts

ADVICE = np.random.default_rng(0).random((30, 3))
# With every outcome 0, the absolute loss is the forecast itself, so `combine` plays plain Hedge.
TABLE = {"time": np.arange(30), "y": np.zeros(30)} | dict(zip("abc", ADVICE.T, strict=True))


def rows(span):
    return {name: column[span] for name, column in TABLE.items()}


def hedged(rate):
    weights = np.exp(-rate * (ADVICE.cumsum(axis=0) - ADVICE))
    return (weights * ADVICE).sum(axis=1) / weights.sum(axis=1)


@pytest.mark.parametrize("rate", [0.3, 2.0])
def test_an_instance_brings_its_options_and_is_left_as_it_was(rate):
    learner = experts.Hedge(7, rate=rate)
    result = hr.combine(TABLE, loss="absolute", method=learner)
    assert_allclose(result.forecasts["forecast"], hedged(rate))
    assert f"Hedge(rate={rate})" in result.summary()
    assert_allclose(learner.predict(), 1 / 7)


def test_a_state_goes_on_only_with_the_same_options(tmp_path):
    combiner, path = hr.Combiner(loss="absolute", method=experts.Hedge(3, rate=2.0)), tmp_path / "s"
    combiner.run(rows(slice(20)))
    combiner.save(path)
    with pytest.raises(hr.StateError, match="name that learner again"):
        hr.Combiner.load(path)
    for other in ("hedge", experts.Hedge(3, rate=2.5), experts.FixedShare(3, rate=2.0)):
        with pytest.raises(hr.StateError, match=r"saved with the method 'custom:Hedge\(rate=2.0"):
            hr.Combiner.load(path, method=other)
    loaded = hr.Combiner.load(path, method=experts.Hedge(1, None, 2.0, any_range=True))
    for twin in (loaded, pickle.loads(pickle.dumps(combiner))):
        assert_allclose(twin.run(rows(slice(20, 30))).forecasts["forecast"], hedged(2.0)[20:])


@pytest.mark.parametrize("method", [experts.Squint, experts.Squint(3), experts.Hedge(3, rate=None)])
def test_one_of_our_learners_without_options_is_its_name(method):
    assert hr.Combiner(method=method).settings.method in ("squint", "hedge")


class OwnSquint(experts.Squint):
    pass


class Sleepless(experts.MLPoly):
    no_sleep = "its proof has no sleepers"


def test_a_method_that_cannot_be_taken_at_its_word_is_refused():
    played = experts.MLPoly(2)
    played.update([0, 0])
    for method, reason in [
        (played, "has already learned"),
        (experts.MLPoly(2, prior=[1, 2]), "give the prior to combine"),
        (experts.AggregatingAlgorithm(2, loss="crps"), "takes combine's loss"),
        (experts.Muscada(2), "range of losses in advance"),
        (OwnSquint(2), "lacks ANY_RANGE"),
        (experts.GridLearner(2, surrogate="coinbetting"), "no expert can join later"),
        (Sleepless, "its proof has no sleepers"),
        (experts.ExpertLearner, "a method is a name, or"),
        (len, "a method is a name, or"),
        ("this:s", "give the learner itself"),
    ]:
        with pytest.raises(hr.InputError, match=reason):
            hr.Combiner(method=method)


@pytest.mark.parametrize(
    "learner",
    [
        experts.Hedge(1, rate=0.7),
        experts.AdaHedge(1, complexity=3.0),
        experts.CoinBetting(1, horizon=300),
        experts.ConjugateSquint(1, a=3.0, b=20.0),
        experts.FixedShare(1, rate=2.0, share=0.05),
        experts.GridLearner(1, surrogate="iprod", rates=[0.5, 0.3, 0.01]),
        experts.SquintC(1, guess=0.01),
    ],
    ids=repr,
)
def test_with_options_and_a_latecomer_the_daily_job_is_the_backtest_and_is_certified(learner):
    errors = np.random.default_rng(0).standard_cauchy((3, 200)) * [[1], [2], [0.01]]
    errors[2, :80] = np.nan
    table = {"time": np.arange(200), "y": np.zeros(200)} | dict(zip("abc", errors, strict=True))
    whole, daily = hr.combine(table, method=learner), hr.Combiner(method=learner)
    daily.run({name: column[:80] for name, column in table.items() if name != "c"})
    later = daily.run({name: column[80:] for name, column in table.items()})
    assert_allclose(later.forecasts["forecast"], whole.forecasts["forecast"][80:], rtol=1e-9)
    assert whole.certificate["bound"].is_finite().all()
    assert (whole.certificate["regret"] <= whole.certificate["bound"]).all()
