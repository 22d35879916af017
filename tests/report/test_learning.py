"""The page of `learn`."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pages import MARKUP, report, traces
from scipy import sparse

import hedgerow as hr


def rows(n=120):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 3)) * (rng.random((n, 3)) < 0.8)
    return x, x @ [1.0, -2.0, 0.5] + 3 + 0.3 * rng.normal(size=n)


@pytest.mark.parametrize("options", [{}, {"delay": 4}, {"method": "ridge"}], ids=str)
def test_each_bound_is_the_certificate_of_the_rows_so_far(options):
    x, y = rows()
    y[::7] = np.nan
    result = hr.learn(x, y, **options)
    drawn, weights = traces(result.plot("regret")), traces(result.plot("weights"))
    assert len(drawn["bound"].x) == 24
    for i in (0, 11, 23):
        n = int(drawn["bound"].x[i])
        head = hr.learn(x[:n], y[:n], **options)
        true = head.certificate_against(result.coefficients, result.intercept)
        assert_allclose([drawn["regret"].y[i], drawn["bound"].y[i]], true[:2])
        assert weights["x1"].y[i] == pytest.approx(head.coefficients["x1"])


@pytest.mark.parametrize("form", ["sparse", "libsvm", "csv", "streamed csv"])
def test_every_form_of_input_has_its_checkpoints(form, tmp_path, monkeypatch):
    x, y = rows()
    path = tmp_path / f"rows.{form.split()[-1]}"
    if form == "libsvm":
        cells = (" ".join(f"{j + 1}:{v}" for j, v in enumerate(row) if v) for row in x)
        path.write_text("".join(f"{label} {row}\n" for label, row in zip(y, cells, strict=True)))
    elif "csv" in form:
        pl.DataFrame(x).with_columns(y=y).write_csv(path)
        monkeypatch.setattr("hedgerow.learning.batches.is_large", lambda _: "streamed" in form)
    result = hr.learn(sparse.coo_matrix(x), y) if form == "sparse" else hr.learn(path)
    drawn = traces(result.plot("regret"))
    rival = (x @ list(result.coefficients.values()) + result.intercept - y) ** 2
    assert_allclose(drawn["regret"].y, np.cumsum(result.losses - rival)[4::5])
    assert (drawn["regret"].y <= drawn["bound"].y).all()


def test_rows_before_the_last_class_have_no_checkpoint():
    x, y = rows()
    labels = np.where(y > 3, "high", "low")
    labels[70::9] = "odd"
    assert min(traces(hr.learn(x, labels, loss="logistic").plot("regret"))["regret"].x) == 75


@pytest.mark.parametrize(
    ("loss", "cuts", "sections"),
    [
        ("absolute", [], "forecasts scores losses importances weights regret"),
        ("logistic", [3], "forecasts scores classes losses importances weights regret"),
        ("logistic", [2, 4], "forecasts scores classes losses importances weights regret"),
        ("logistic", [99], "losses scores importances weights regret"),
        ("hinge", [3], "classes scores losses importances weights regret"),
    ],
)
def test_a_page_suits_its_loss_and_names_stay_text(loss, cuts, sections, tmp_path):
    x, y = rows()
    target = np.array(MARKUP)[np.digitize(y, cuts)] if cuts else y
    result = hr.learn(pl.DataFrame(x, MARKUP[:3]), target, loss=loss)
    page = report(result, tmp_path)
    assert page.sections == [*sections.split(), "notes"]
    assert page.tags.count("script") == len(page.charts) + 2
    assert "b" not in page.tags
    assert all(name in page.text for name in MARKUP[:3])
    assert f"{result.mean_loss:.4g}" in result._repr_html_()
    if loss == "logistic" and cuts == [3]:
        right = (result.predictions > 0.5) == (target == max(target))
        assert f"right in {right.mean():.1%}" in page.text


def test_a_run_without_targets_or_with_one_row_has_a_page(tmp_path):
    x, y = rows()
    learner = hr.Learner()
    assert "regret" in report(learner.run(x[:1], y[:1]), tmp_path).sections
    assert "5 rows predicted" in report(learner.run(x[:5], learning=False), tmp_path).text
