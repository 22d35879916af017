"""The examples check their own claims, and the tutorial's learner passes the contract suite."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = [
    path
    for path in sorted((ROOT / "examples").glob("*.py"))
    if "expert_figures" in path.read_text()
]


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_shows_what_it_claims(script, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [script.name, str(tmp_path / "plots")])
    runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / "plots" / f"{script.stem}.png").read_bytes().startswith(b"\x89PNG")


def test_the_tutorials_learner_passes_the_suite_with_its_twin(tmp_path):
    page = (ROOT / "docs" / "new-learner.md").read_text()
    learner, *_, twin = re.findall(r"```(?:python|text)\n(.*?)```", page, re.DOTALL)
    (inside := tmp_path / "experts").mkdir()  # It stands for the package's own folder.
    (inside / "regret_matching.py").write_text(learner)
    plugin = [
        "import literal, hedgerow.experts",
        f"hedgerow.experts.__path__.append({str(inside)!r})",
        f"exec({twin!r}, vars(literal))",
    ]
    (tmp_path / "matching.py").write_text("\n".join(plugin))
    folders = [tmp_path, ROOT / "tests", *filter(None, [os.environ.get("PYTHONPATH")])]
    suite = ROOT / "tests" / "experts" / "test_contract.py"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "-p", "matching", suite, "-k", "RegretMatching"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    passed = set(re.findall(r"::(\w+)\[.*PASSED", done.stdout))
    per_learner = set(re.findall(r"def (test_\w+)\(case", suite.read_text()))
    assert per_learner - passed == {
        "test_sleep_is_refused_with_the_reason_where_it_voids_the_proof"
    }
