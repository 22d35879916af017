"""Damaged text gets a result or an InputError that names the file, and never any other error."""

import math

import numpy as np
import pytest

import hedgerow as hr
from hedgerow.tables.files.libsvm import MOST_FEATURES, parse_libsvm

PIECES = [
    *(bytes([byte]) for byte in b'0159.:,;-+e \t\n\r"#\0\xff'),
    b"",
    b"nan",
    b"1e999",
    b"9" * 30,
]
TRIALS = 150
LIBSVM = b"+1 1:0.5 3:-2e1 # note\n\n-1 qid:4 2:7\t10:.25\r\n2.5\n0 0:1 4:1\n"
CSV = b"series,time,y,a,b\n" + b"".join(
    b"s%d,2024-01-%02d,%d.5,%d.25,%d.75\n" % (i % 2, 13 + i // 2, i, i + 1, i * i)
    for i in range(10)
)


def damaged(text, trials):
    rng = np.random.default_rng(0)
    for _ in range(trials):
        changed = text
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(changed) + 1)
            changed = (
                changed[:at] + PIECES[rng.integers(len(PIECES))] + changed[at + rng.integers(3) :]
            )
        yield changed[: rng.integers(len(changed) + 1)] if rng.random() < 0.1 else changed


def literal_libsvm(text):
    rows = []
    for line in text.decode(errors="replace").splitlines():
        words = line.partition("#")[0].split()
        words[1:] = [word for word in words[1:] if not word.startswith("qid:")]
        if words:
            pairs = [
                (int(index), float(value)) for index, value in (w.split(":") for w in words[1:])
            ]
            sound = all(0 <= index < MOST_FEATURES and math.isfinite(x) for index, x in pairs)
            if {":", ","} & set(words[0]) or not sound or len(dict(pairs)) < len(pairs):
                raise ValueError(line)
            rows.append((words[0], pairs))
    return rows


def test_the_libsvm_parser_agrees_with_a_literal_one_on_damaged_text():
    refused = 0
    for text in damaged(LIBSVM, 1500):
        try:
            expected = literal_libsvm(text)
        except ValueError:
            refused += 1
            with pytest.raises(hr.InputError, match=r"rows\.svm, row \d"):
                parse_libsvm(text, "rows.svm", 1)
            continue
        block = parse_libsvm(text, "rows.svm", 1)
        pairs = list(zip(block.indices.tolist(), block.values.tolist(), strict=True))
        rows = zip(block.labels.frame["label"], block.starts, block.starts[1:], strict=False)
        assert [(label, pairs[start:stop]) for label, start, stop in rows] == expected, text
    assert 300 < refused < 1200


@pytest.mark.parametrize(
    ("text", "job"),
    [
        (LIBSVM, hr.learn),
        (CSV, hr.learn),
        (CSV, hr.combine),
        (CSV, lambda path: hr.compare(path, "a", "b")),
    ],
    ids=["libsvm", "learn", "combine", "compare"],
)
def test_a_damaged_file_is_read_or_refused_by_name(text, job, tmp_path):
    path, messages = tmp_path / "table.txt", []
    for changed in damaged(text, TRIALS):
        path.write_bytes(changed)
        try:
            assert job(path).summary()
        except hr.InputError as error:
            messages.append(str(error))
    assert [message for message in messages if "table.txt" not in message] == []
    assert 0 < len(messages) < TRIALS
