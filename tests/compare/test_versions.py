"""A Monitor of format 1 opens, keeps its sums, and goes on with the tests of the mean."""

import numpy as np
import pytest
from version_1 import FOLDER, JOBS, SAVED_AT

import hedgerow as hr

FINAL = 297  # Rounds before the outcome that was late.
TESTS = hr.shortlist, hr.audit, hr.compare


def resumed(name):
    return hr.Monitor.load(FOLDER / name).run(JOBS[name][2][FINAL:])


@pytest.mark.parametrize("name", JOBS)
def test_the_plain_sums_go_on_and_the_state_can_be_saved_again(name, tmp_path):
    models, options, table = JOBS[name]
    monitor = hr.Monitor.load(FOLDER / name)
    monitor.run(table[FINAL : SAVED_AT + 50])
    monitor.save(tmp_path / "state")
    result = hr.Monitor.load(tmp_path / "state").run(table[SAVED_AT + 50 :])
    whole = TESTS[len(models)](table, *models, **options)
    assert (result.rounds, result.lag) == (700, whole.lag)
    assert result.mean_losses == pytest.approx(whole.mean_losses)
    assert result.evidence[-1].row(0) == pytest.approx(resumed(name).evidence[-1].row(0))


@pytest.mark.parametrize("name", list(JOBS)[:2])
def test_a_comparison_keeps_its_evidence(name):
    models, options, table = JOBS[name]
    at_once = hr.Monitor.load(FOLDER / name).run(table[:0])
    assert at_once.better == "good"
    assert at_once.upper < 0
    result, whole = resumed(name), hr.compare(table, *models, **options)
    later = hr.compare(table[FINAL:], *models, **options)
    assert later.log_e_value < result.log_e_value <= whole.log_e_value
    assert result.lower <= whole.lower < whole.upper <= result.upper
    assert "earlier release" not in " ".join(result.summary().split())


@pytest.mark.parametrize("name", list(JOBS)[2:])
def test_other_tests_start_anew_and_say_so(name):
    models, options, table = JOBS[name]
    result, later = resumed(name), TESTS[len(models)](table[FINAL:], *models, **options)
    np.testing.assert_allclose(result.evidence.to_numpy(), later.evidence.to_numpy(), rtol=1e-9)
    assert later.finding.startswith(result.finding.rstrip("."))
    assert "'poor'" in result.finding or result.removed == ["poor"]
    assert "first 297 times came with a state" in " ".join(result.summary().split())
