"""import-linter checks import statements. This checks imports by name, and what is loaded late."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "hedgerow"
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
(LAYERS,) = (
    own["layers"] for own in SETTINGS["tool"]["importlinter"]["contracts"] if "layers" in own
)
DEPTH = {name.strip(): depth for depth, layer in enumerate(LAYERS) for name in layer.split("|")}


def upward_imports(source, layer):
    """Return the lines that import by a name which is not plainly of `layer` or a lower one."""
    lines = []
    for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
        if ast.unparse(call.func).endswith(("import_module", "__import__")):
            name = call.args[0]
            start = name.values[0] if isinstance(name, ast.JoinedStr) else name
            package, _, rest = str(getattr(start, "value", "")).partition(".")
            target = rest.partition(".")[0]
            allowed = target == layer or DEPTH.get(target, -1) > DEPTH[layer]
            if not isinstance(start, ast.Constant) or (package in ("", "hedgerow") and not allowed):
                lines.append(call.lineno)
    return lines


@pytest.mark.parametrize(
    ("name", "upward"),
    [
        ('"hedgerow.report.document"', True),
        ('f"hedgerow.report.{page}"', True),
        ('f"hedgerow.{anything}"', True),
        ('"hedgerow.learning"', True),
        ('"..report"', True),
        ("anything", True),
        ('f"hedgerow.combining.{module}"', False),
        ('"hedgerow.tables"', False),
        ('"plotly.io"', False),
    ],
)
def test_an_upward_import_is_recognised(name, upward):
    assert upward_imports(f"importlib.import_module({name})", "combining") == [1] * upward


def test_no_import_by_name_goes_up():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if layer not in ("__init__", "__main__"):  # The top level wires the layers together.
            lines = upward_imports(path.read_text(encoding="utf-8"), layer)
            # The registry has one import, of the module that a user names with --method.
            assert len(lines) == (path == PACKAGE / "experts" / "registry.py"), (path, lines)


def test_the_jobs_load_neither_plotly_nor_dask():
    script = (
        "import sys, hedgerow as hr; hr.Combiner(), hr.Monitor(), hr.Learner();"
        " print({'plotly', 'dask', 'hedgerow.report', 'hedgerow.integrations'} & {*sys.modules})"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr
