"""Run the command as a user would, pasting the advice that a stop gives."""

import json
import shlex

import pytest
from typer.testing import CliRunner

import hedgerow as hr
from hedgerow.cli.app import app


def command(*words):
    result = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def advised(*words):
    """Return the message of the one stop, and the result after pasting its last options."""
    with pytest.raises(hr.DoubtError) as stop:
        command(*words)
    message = str(stop.value)
    pasted = message.rpartition("likeliest reading, add: ")[2].partition("\n")[0]
    return message, command(*words, *shlex.split(pasted))


def settled(table, test=hr.combine, *models, **options):
    """As `advised` in Python, but return the options that were advised."""
    with pytest.raises(hr.DoubtError) as stop:
        test(table, *models, **options)
    return stop.value.options, test(table, *models, **options | stop.value.options)
