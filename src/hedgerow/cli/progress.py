"""Tell the user, on standard error, what a long run is doing."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from hedgerow.numerics.jit import watching_compiler
from hedgerow.numerics.threads import watching

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 5.0


class _Display:
    """A bar on a terminal, an occasional line elsewhere, and nothing at all for a quick run."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.due = time.monotonic() + _QUIET_SECONDS
        self.compiling = False
        self.bar: Any = None

    def announce_compiling(self) -> None:
        if not self.compiling:
            self.compiling = True
            print("Compiling for this machine; later runs start at once.", file=sys.stderr)

    def stay_quiet(self) -> None:
        self.due = max(self.due, time.monotonic() + _QUIET_SECONDS)

    def show(self, stage: str, share: float | None) -> None:
        if time.monotonic() < self.due:
            return
        if not sys.stderr.isatty():
            print(f"{stage}..." if share is None else f"{stage}: {share:.0%}", file=sys.stderr)
            self.due = time.monotonic() + _LOG_SECONDS
            return
        if self.bar is None:
            from rich.console import Console
            from rich.progress import Progress

            progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self.bar = self.stack.enter_context(progress)
        if (
            not self.bar.tasks
            or self.bar.tasks[0].description != stage
            or self.bar.tasks[0].total is None
        ):
            for task in self.bar.task_ids:
                self.bar.remove_task(task)
            self.bar.add_task(stage, total=None if share is None else 1.0)
        self.bar.update(self.bar.task_ids[0], completed=share or 0.0)


@contextmanager
def progress() -> Iterator[None]:
    with ExitStack() as stack:
        display = _Display(stack)
        stack.enter_context(watching_compiler(display.announce_compiling, display.stay_quiet))
        stack.enter_context(watching(display.show))
        yield
