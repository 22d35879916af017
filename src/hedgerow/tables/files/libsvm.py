"""Read LIBSVM text: on each line a label, then index:value pairs."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.tables.source import Source

MOST_FEATURES = 2**25
_LINE = re.compile(rb"\s*[^\s:;|]+(\s+(qid|\d+):[^\s:,;|]+)+\s*(#.*)?")


@dataclass(frozen=True)
class SparseBlock:
    labels: Source  # One column of text, "label".
    starts: Ints
    indices: NDArray[np.int32]  # As written, whether the file counts from 0 or from 1.
    values: Floats


def looks_like_libsvm(beginning: bytes) -> bool:
    lines = beginning.removeprefix(b"\xef\xbb\xbf").splitlines()
    telling = (line for line in lines if len(line.partition(b"#")[0].split()) > 1)
    first = next(telling, b"")
    # A long line may have been cut short.
    return bool(_LINE.fullmatch(first) or _LINE.fullmatch(first.rpartition(b" ")[0]))


def parse_libsvm(text: bytes, file: str, first_line: int) -> SparseBlock:
    lines = pl.Series("word", text.decode("utf-8-sig", "replace").splitlines(), pl.String)
    word = pl.col("word")
    if b"#" in text or b"\t" in text or b"qid:" in text:
        lines = lines.str.replace(r"#.*", "").str.replace_all(r"\sqid:\S*|\t", " ")
    words = (
        lines.to_frame()
        .lazy()
        .with_row_index("line", first_line)
        .with_columns(word.str.split(" "))
        .explode("word", empty_as_null=True)
        .filter(word != "")
        .with_columns(leads=pl.col("line").ne_missing(pl.col("line").shift()))
        .collect()
    )
    heads, pairs = words.filter("leads"), words.filter(~pl.col("leads"))
    labels = Source(heads.select(label=word), file, heads["line"])
    labels.refuse(heads["word"].str.contains(":", literal=True), "label", "is no label")
    several = heads["word"].str.contains(",", literal=True)
    labels.refuse(several, "label", "is a list of labels, but a row can have only one")
    halves = pairs["word"].str.splitn(":", 2).struct.unnest()
    indices = halves[:, 0].cast(pl.Int64, strict=False)
    values = halves[:, 1].cast(pl.Float64, strict=False)

    def refuse(faults: Any, cause: str) -> None:
        if faults.any():
            at = int(np.argmax(np.asarray(faults)))
            place = Source(pairs, file, pairs["line"])
            raise place.error(f"{pairs['word'][at][:60]!r} {cause}", row=at)

    readable = (indices >= 0) & values.is_finite()
    refuse(~readable.fill_null(False), "is not index:value, with a finite value")
    refuse(indices >= MOST_FEATURES, f"has an index past the limit of {MOST_FEATURES - 1:,}")
    line = pairs["line"]
    if ((indices.diff() <= 0) & (line == line.shift())).any():
        keys = line.cast(pl.Int64) * MOST_FEATURES + indices
        refuse(~keys.is_first_distinct(), "repeats an index of its line")
    starts = np.append(words["leads"].arg_true().to_numpy(), words.height).astype(np.int64)
    starts -= np.arange(len(starts))
    numbers = values.to_numpy(writable=True)
    return SparseBlock(labels, starts, indices.to_numpy().astype(np.int32), numbers)
