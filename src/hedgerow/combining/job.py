"""A combining job between two runs. A run returns the next job, and leaves this one as it was."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from hedgerow.combining.choosing import choose_method
from hedgerow.combining.default.method import PLAIN_MEAN, Stages
from hedgerow.combining.default.recipe import Recipe
from hedgerow.combining.figures import Figures
from hedgerow.combining.intervals.joining import (
    RunIntervals,
    centre_level,
    with_member_prior,
    with_room_for_ends,
)
from hedgerow.combining.intervals.layer import Pooling
from hedgerow.combining.intervals.levels import MEMBER
from hedgerow.combining.memory import LevelMemory, blank_memory
from hedgerow.combining.methods import Method
from hedgerow.combining.playing import DraftRun, RunOutput, draft_run, finish_run
from hedgerow.combining.run import CombineRun
from hedgerow.combining.settings import Settings
from hedgerow.combining.uncrossing import uncross
from hedgerow.errors import InputError, suggestion
from hedgerow.jobs.intake import read_for_job
from hedgerow.jobs.ledger import Ledger, Shape, blank_ledger
from hedgerow.losses import named_loss
from hedgerow.tables.arranging import Request
from hedgerow.tables.forecast_table import Expectation, Level
from hedgerow.tables.reader import Reader
from hedgerow.tables.standard import StandardTable


@dataclass(frozen=True)
class CombinerState:
    settings: Settings
    reader: Reader
    memories: Mapping[Level, LevelMemory] = field(default_factory=dict)
    recipe: Recipe = field(default_factory=Recipe)
    stages: Mapping[Level, Stages] = field(default_factory=dict)  # Given in a cluster's shard,
    pooling: Pooling | None = None  # as is this.

    @property
    def recipe_in_use(self) -> Recipe:
        return self.recipe.with_context() if self.reader.options.context else self.recipe

    def method_for(self, shape: Shape, experts: Sequence[str], level: Level) -> Method:
        stages, recipe = self.stages.get(level), self.recipe_in_use
        if recipe.uses_context and self.settings.method != "auto":
            raise InputError("only the method 'auto' uses a context; --exclude those columns")
        settings = with_member_prior(self.settings, by_level="layout" in self.reader.inferred)
        return choose_method(settings, shape, experts, level, recipe, stages)

    @property
    def ledgers(self) -> dict[Level, Ledger]:
        return {level: memory.ledger for level, memory in self.memories.items()}

    def methods(self) -> dict[Level, Method]:
        return {at: self.method_for(own.shape, own.experts, at) for at, own in self.ledgers.items()}

    def request(self, backtest: bool) -> Request:
        loss = named_loss(self.settings.loss)
        expect = Expectation(loss.probabilities, loss.level or 0.5)
        return Request(self.settings.timing, backtest, expect)

    def run(
        self,
        given: Any,
        columns: Mapping[str, Any],
        backtest: bool,
        outcomes: Any = None,
        last: bool = False,
    ) -> tuple[Self, CombineRun]:
        """`columns` gives table options anew. A backtest needs outcomes, and all its experts.

        After the `last` run the job is of no use.
        """
        request = self.request(backtest)
        reader, table = read_for_job(self.reader, given, outcomes, columns, self.ledgers, request)
        self._check_experts(table, backtest)
        job = replace(self, reader=reader)
        table, outputs = job._play(table)
        after = replace(
            job, memories={at: own.to_keep() for at, own in outputs.items() if not last}
        )
        figures = {at: Figures(table.levels[at], own, table.timing) for at, own in outputs.items()}
        return after, CombineRun(table, self.settings, figures)

    def _draft(self, table: StandardTable, level: Level, n_ends: int = 0) -> DraftRun:
        own, memory = table.levels[level], self.memories.get(level)
        ledger = memory.ledger if memory else blank_ledger(Shape.of(own), own.experts)
        method = self.method_for(ledger.shape, own.experts, level)
        memory = with_room_for_ends(memory or blank_memory(ledger, method), n_ends)
        return draft_run(memory, own, table.context, method, table.timing)

    def _play(self, table: StandardTable) -> tuple[StandardTable, dict[Level, RunOutput]]:
        """Return the table, in which our intervals may have joined the experts, and the output."""
        settings = self.settings
        finish = partial(finish_run, timing=table.timing, patience=settings.patience)
        if not settings.level:
            drafts = {level: self._draft(table, level) for level in table.levels}
            uncross(drafts)
            return table, {level: finish(draft) for level, draft in drafts.items()}
        centre = centre_level(table)
        first = self._draft(table, centre, 2 * len(settings.level))
        intervals = RunIntervals(first, settings, self.pooling)
        table = intervals.among_experts(table)
        drafts = {at: first if at == centre else self._draft(table, at) for at in table.levels}
        intervals.finish(drafts)
        outputs = {level: finish(draft) for level, draft in drafts.items()}
        return table, outputs | {centre: intervals.kept_in(outputs[centre])}

    def _check_experts(self, table: StandardTable, backtest: bool) -> None:
        names = (
            name for own in table.levels.values() for name in (*own.shown_experts, *own.experts)
        )
        source, experts = table.first.source, sorted(set(names))
        if PLAIN_MEAN in experts:
            raise source.error("results use this name for the experts' mean; rename it", PLAIN_MEAN)
        if backtest:  # In a daily job, an expert may yet join.
            ours = [MEMBER] * bool(self.settings.level)
            for name in self.settings.prior.keys() - {*experts, *ours}:
                hint = suggestion(name, experts)
                raise source.error(f"the prior names {name!r}, which is no expert; {hint}")
        if self.settings.baseline is not None and None not in table.levels:
            raise source.error(
                "no promise can be kept on quantiles alone, since sorting them moves each level's"
                " forecast; give one level as point forecasts, with a loss such as pinball:0.9"
            )
        if not self.settings.masses(experts).any():
            raise source.error("the prior is 0 for every expert")
