"""A cached kernel is used again only while it is whole and up to date."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hedgerow

PROGRAM = """
import numpy as np
from hedgerow.experts.checks import all_within

assert all_within(np.ones(3), 0.0, 1.0) and not all_within(np.ones(3), 0.0, 0.5)
print("loaded" if all_within.stats.cache_hits else "compiled")
"""


def run(cache, program=PROGRAM, **variables):
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "HEDGEROW_CACHE": "1"} | variables
    return subprocess.check_output([sys.executable, "-c", program], env=env, text=True).strip()


def with_other_machine_code(data):
    """Leave the file's structure whole, so that only a checksum can tell."""
    start = data.index(b"\x7fELF") + 64 if b"\x7fELF" in data else len(data) // 4
    return data[:start] + b"\xcc" * 64 + data[start + 64 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: bytes(len(data)),
        with_other_machine_code,
    ],
    ids=["empty", "cut", "zeros", "overwritten"],
)
def test_a_damaged_file_is_compiled_again_and_replaced(tmp_path, damage):
    assert run(tmp_path) == "compiled"
    for path in filter(os.path.isfile, tmp_path.rglob("*")):
        path.write_bytes(damage(path.read_bytes()))
    assert run(tmp_path) == "compiled"
    assert run(tmp_path) == "loaded"


def test_a_file_that_can_be_neither_read_nor_written_stops_nothing(tmp_path):
    run(tmp_path)
    for path in list(filter(os.path.isfile, tmp_path.rglob("*"))):
        path.unlink()
        path.mkdir()
    assert run(tmp_path) == "compiled"


def test_an_edit_to_a_file_without_kernels_reaches_the_kernels(tmp_path):
    package = shutil.copytree(Path(hedgerow.__file__).parent, tmp_path / "hedgerow")
    (package / "probe.py").write_text(
        "from hedgerow.constant import VALUE\nfrom hedgerow.numerics.jit import kernel\n"
        "@kernel\ndef read():\n    return VALUE\n"
    )
    program = "from hedgerow.probe import read; print(read(), bool(read.stats.cache_hits))"
    for value, expected in ((1, "1 False"), (1, "1 True"), (22, "22 False")):
        (package / "constant.py").write_text(f"VALUE = {value}\n")
        assert run(tmp_path / "cache", program, PYTHONPATH=str(tmp_path)) == expected
