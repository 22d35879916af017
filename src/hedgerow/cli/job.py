"""What every command does around its own work: check paths, resume, write, save and print."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hedgerow.cli.options import check_paths
from hedgerow.cli.terminal import say
from hedgerow.errors import InputError
from hedgerow.jobs.wording import plural


class Submission(NamedTuple):
    folder: Path
    model_id: str
    latest: bool


@dataclass
class Outputs:
    state: Path | None = None
    output: Path | None = None
    report: Path | None = None
    json: bool = False
    weights: Path | None = None
    scores: Path | None = None
    scores_by: Sequence[str] = ()
    submission: Submission | None = None
    _text: str = field(default="", init=False)

    @contextmanager
    def working(self, inputs: Iterable[Path | None]) -> Iterator[None]:
        """Check the paths, show progress meanwhile, and then print what was delivered."""
        from hedgerow.cli.progress import progress
        from hedgerow.tables.files.single import check_writable

        tables = {"--output": self.output, "--weights": self.weights, "--scores": self.scores}
        check_paths(inputs, {"--state": self.state, **tables, "--report": self.report})
        for path in filter(None, tables.values()):
            check_writable(path)
        if self.report and self.report.is_dir():
            raise InputError(f"{self.report}: cannot be written: it is a folder")
        with progress():
            yield
        say(self._text)

    def deliver(self, result: Any, job: Any = None, written: bool = False) -> None:
        """Write the result's files, and save `job` if there is one. `output` may be `written`."""
        self._text = result.to_json(rows=self.output is None) if self.json else result.summary()
        if self.scores:  # First, since these two may refuse the table.
            result.write_scores(self.scores, self.scores_by)
        if self.submission:
            paths = result.write_submission(*self.submission)
            written_to = f"\n\nWrote {plural(len(paths), 'round')} for {self.submission.model_id}"
            self._text += (
                "" if self.json else written_to + (f" to {paths[0].parent}" if paths else "")
            )
        if self.output and not written:
            result.write(self.output)
        if self.weights:
            result.write_weights(self.weights)
        if self.report:
            result.report(self.report)
            self._text += "" if self.json else f"\n\nWrote the report to {self.report}"
        if job is not None:  # Last, so that a run that fails before here can simply be repeated.
            job.save(self.state)
