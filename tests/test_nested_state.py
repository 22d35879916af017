"""`flatten` and `restore`, and migrations between format versions."""

import json
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_equal

from hedgerow import StateError
from hedgerow.numerics.arrays import record_type
from hedgerow.state import StateFiles, StateKind, files, flatten, nest, restore

KIND = StateKind("Example")


class Table(NamedTuple):
    time: Any
    pairs: Any


@dataclass(frozen=True)
class State:
    table: Table
    members: dict[str, Any]
    latest: float
    names: tuple[str, ...]


def start(rows):
    table = Table(np.zeros(rows, np.int64), np.zeros((rows, 2)))
    return State(table, {name: np.zeros(3) for name in "ab"}, 0.0, ())


def saved():
    table = Table(np.arange(4), np.full((4, 2), np.nan))
    return nest(*flatten(State(table, {"a": np.ones(3), "b": -np.ones(3)}, -math.inf, ("x/y",))))


@pytest.mark.parametrize("name", ["state.json", "state"])
def test_state_comes_back_in_the_types_of_the_blank(tmp_path, name):
    StateFiles().save(tmp_path / name, KIND, saved())
    state = restore(start(0), StateFiles().load(tmp_path / name, KIND))
    assert_equal(state.table, Table(np.arange(4), np.full((4, 2), np.nan)))
    assert_equal(state.members, {"a": np.ones(3), "b": -np.ones(3)})
    assert (state.latest, state.names) == (-math.inf, ("x/y",))


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state["table"].update(pairs=np.zeros((5, 2))),
        lambda state: state["table"].update(pairs=np.zeros((4, 3))),
        lambda state: state["table"].update(time=np.zeros(4)),
        lambda state: state["members"].update(a=np.zeros(4)),
        lambda state: state["members"].update(stranger=np.zeros(3)),
        lambda state: state["members"].pop("a"),
        lambda state: state.update(latest="1"),
        lambda state: state.pop("names"),
    ],
)
def test_state_of_another_form_is_refused(change):
    change(state := saved())
    with pytest.raises((ValueError, KeyError)):
        restore(start(0), state)


def test_a_given_length_is_enforced():
    assert len(restore(start(0), saved(), 4).table.time) == 4
    with pytest.raises(ValueError, match="time has the wrong shape"):
        restore(start(0), saved(), 3)


def test_records_are_saved_by_field_name():
    kind = record_type(count=int, pair=(float, 2))
    records = np.array([(1, (2, 3)), (4, (5, 6))], kind)
    state = nest(*flatten(records))
    assert state["count"].tolist() == [1, 4]
    assert restore(np.zeros(0, kind), state)[1].pair.tolist() == [5, 6]
    with pytest.raises(ValueError, match="wrong shape"):
        restore(np.zeros(1, kind), state)


def test_an_older_state_goes_through_each_later_migration(tmp_path, monkeypatch):
    StateFiles().save(path := tmp_path / "state.json", KIND, {"steps": []})
    now = files.VERSION
    steps = {v: lambda state, v=v: state["steps"].append(v) for v in range(1, now + 9)}
    monkeypatch.setattr(files, "VERSION", now + 2)
    assert StateFiles().load(path, StateKind("Example", steps)) == {"steps": [now, now + 1]}


@pytest.mark.parametrize("version", [0, 1, 1.5, "1", None])
def test_a_changed_version_is_damage(tmp_path, version):
    StateFiles().save(path := tmp_path / "state.json", KIND, saved())
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": version}))
    with pytest.raises(StateError, match="damaged"):
        StateFiles().load(path, KIND)
