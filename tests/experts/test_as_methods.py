"""Every learner as a method of `combine`: its behaviours, and parity with opera."""

import importlib.util
import inspect
from pathlib import Path

import numpy as np
import pytest
from accuracy import PEERS, first_of, tasks
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scenarios import METHODS, REAL_LOSSES, make_scenario, scenarios

import hedgerow as hr
from hedgerow import experts
from hedgerow.experts.registry import methods

OURS = [name.lower() for name in experts.__all__]
OTHERS = [name for name in methods() if name in OURS and name not in METHODS]
PROVEN = [name for name in OTHERS if name != "mlewa"]

_spec = importlib.util.spec_from_file_location(
    "behaviour", Path(__file__).parents[1] / "combine" / "test_behaviour.py"
)
behaviour = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(behaviour)
PROPERTIES = [
    behaviour.test_no_look_ahead,
    behaviour.test_history_fed_in_pieces_through_saved_state_equals_one_call,
    behaviour.test_a_daily_job_whose_outcomes_arrive_later_equals_the_backtest,
    behaviour.test_nothing_is_learned_twice_and_the_first_outcome_stands,
    behaviour.test_the_order_of_columns_and_of_times_never_matters,
    behaviour.test_forecasts_are_the_reported_weights_times_the_awake_experts,
    behaviour.test_the_certificate_is_recomputed_from_the_output_and_holds,
    behaviour.test_any_unit,
]


def losses_for(method):
    mixable = ["square", "brier", "log"]
    return mixable if method == "aggregatingalgorithm" else [*REAL_LOSSES, "brier", "log"]


@pytest.mark.parametrize("method", OTHERS)
@settings(max_examples=max(settings().max_examples // 10, 4))
@given(data=st.data())
def test_the_behaviours_of_combine(tmp_path_factory, method, data):
    scenario = data.draw(scenarios([method], losses_for(method)))
    offered = {
        "tmp_path_factory": tmp_path_factory,
        "scenario": scenario,
        "rng": data.draw(behaviour.seeds),
        "name": "state.json",
        "bare": data.draw(st.booleans()),
        "unit": data.draw(st.sampled_from([1e-9, 1e9])),
        "whole_numbers": data.draw(st.booleans()),
    }
    if method == "boa":  # It rounds ranges to powers of 2, as opera does.
        offered["unit"] = 2.0 ** np.round(np.log2(offered["unit"]))
    for test in PROPERTIES:
        if method not in PROVEN and "certificate" in test.__name__:
            continue
        check = test.hypothesis.inner_test
        if test is not behaviour.test_any_unit or scenario.options["loss"] in REAL_LOSSES:
            check(**{name: offered[name] for name in inspect.signature(check).parameters})


@pytest.mark.parametrize("method", OTHERS)
def test_an_expert_who_has_not_been_awake_changes_nothing(method):
    table = make_scenario(1, {}, "square", method, 40, n_series=1, n_experts=5, sleep=0).table
    late = table.with_columns(table["m4"].scatter(range(25), None))
    with_latecomer = hr.combine(late, method=method).forecasts["forecast"].to_numpy()
    without = hr.combine(table.drop("m4"), method=method).forecasts["forecast"].to_numpy()
    assert_allclose(with_latecomer[:25], without[:25], rtol=1e-12)
    assert not np.allclose(with_latecomer[25:], without[25:], rtol=1e-12)


@pytest.mark.parametrize("method", PROVEN)
def test_certificates_hold_when_errors_have_heavy_tails(method):
    rng = np.random.default_rng(0)
    for growth in (1, 1e8):
        errors = (
            rng.standard_cauchy((4, 500)) * np.geomspace(1, growth, 500) * [[1], [2], [3], [0.01]]
        )
        errors[rng.random(errors.shape) < 0.2] = np.nan
        y = rng.normal(size=500)
        table = {"time": np.arange(500), "y": y} | dict(zip("abcd", y + errors, strict=True))
        certificate = hr.combine(table, experts=list("abcd"), method=method).certificate
        assert (certificate["regret"] <= certificate["bound"]).all()
        assert certificate["bound"].is_finite().all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"method": "aggregatingalgorithm", "loss": "absolute"}, "needs a mixable loss"),
        ({"method": "muscada"}, "range of losses in advance"),
        ({"method": "componentsquint"}, "sets or paths"),
        ({"method": "adahegde"}, "did you mean 'adahedge'"),
    ],
)
def test_a_pairing_that_makes_no_sense_is_refused(options, reason):
    with pytest.raises(hr.InputError, match=reason):
        hr.Combiner(**options)


def test_boa_reproduces_operas_losses_unless_experts_join_late(shared):
    for path, options, scores in tasks(shared / "data" / "combine"):
        result = hr.combine(path, method="boa", **options)
        ratio = result.losses["combined"] / first_of(PEERS["opera BOA"], scores)
        if path.name.startswith(("football", "spf", "flu")):
            assert ratio < 1, path
        else:
            assert ratio == pytest.approx(1, rel=1e-6), path


@pytest.mark.parametrize("method", PROVEN)
def test_certificates_hold_on_real_data(shared, method):
    for path, options, _ in tasks(shared / "data" / "combine"):
        if options["loss"] in losses_for(method) and path.suffix == ".csv":
            certificate = hr.combine(path, method=method, **options).certificate
            assert certificate["bound"].is_finite().all(), path
            assert (certificate["regret"] <= certificate["bound"]).all(), path
