"""docs/new-learner.md, followed as it is written, in a folder outside the package."""

import ast
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

PAGE = (Path(__file__).parents[2] / "docs" / "new-learner.md").read_text(encoding="utf-8")
ADVICE = np.random.default_rng(0).random((30, 3)) + np.array([0, 0.05, 0.1])
# With every outcome 0, the absolute loss is the forecast itself.
TABLE = pl.DataFrame(ADVICE, schema=list("abc")).with_columns(time=pl.row_index(), y=0.0)


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S)


@pytest.fixture
def folder(tmp_path):
    module = [block for block in blocks("python") if "(ExpertLearner)" in block]
    script = [block for block in blocks("python") if block not in module]
    announce = "open('imported', 'w').close()"
    (tmp_path / "my_learners.py").write_text("\n".join([*module, announce]), encoding="utf-8")
    (tmp_path / "script.py").write_text("\n".join(script), encoding="utf-8")
    TABLE[:20].write_csv(tmp_path / "monday.csv")
    TABLE[20:].write_csv(tmp_path / "tuesday.csv")
    return tmp_path


def run(folder, line, status=0):
    """Run the installed command, which, unlike `python -m`, has no current folder on its path."""
    program, *arguments = shlex.split(line)
    call = [shutil.which(program, path=Path(sys.executable).parent), *arguments]
    done = subprocess.run(call, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return " ".join(done.stderr.split())


def test_the_page_imports_only_public_names():
    imports = ast.parse("\n".join(blocks("python"))).body
    ours = [n for n in imports if isinstance(n, ast.ImportFrom) and n.module.startswith("hedgerow")]
    assert ours
    for node in ours:
        assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)


def test_the_pages_python_runs(folder):
    run(folder, "python script.py")


def test_the_pages_commands_play_regret_matching_across_two_days(folder):
    for line in blocks("sh")[0].splitlines():
        run(folder, f"{line} --loss absolute")
    regret, expected = np.zeros(3), []
    for advice in ADVICE:
        expected.append(np.average(advice, weights=regret.clip(0) if regret.max() > 0 else None))
        regret += expected[-1] - advice
    assert_allclose(pl.read_csv(folder / "out.csv")["forecast"], expected[20:])


def test_a_state_imports_nothing_and_refuses_another_learner(folder):
    run(folder, "hedgerow combine monday.csv --state job.json --method my_learners:cautious")
    saved, again = (
        (folder / "job.json").read_bytes(),
        "hedgerow combine tuesday.csv --state job.json",
    )
    (folder / "imported").unlink()
    assert "name that learner again" in run(folder, again, 2)
    assert not (folder / "imported").exists()
    refusal = run(folder, f"{again} --method my_learners:Prod", 2)
    assert "'custom:Prod(rate=0.1)', not 'custom:Prod'" in refusal
    assert (folder / "job.json").read_bytes() == saved


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        ("absent:Prod", "No module named 'absent'"),
        ("my_learners:Prud", "has no attribute 'Prud'"),
        ("my_learners:ProdState", "a method is a name, or an ExpertLearner"),
        ("./my_learners.py:Prod", "as in my_module:MyLearner"),
    ],
)
def test_a_learner_that_is_not_there_is_explained(folder, method, cause):
    assert cause in run(folder, f"hedgerow combine monday.csv --method {method}", 2)
