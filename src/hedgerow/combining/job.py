"""A combining job between two runs. A run returns the next job, and leaves this one as it was."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from hedgerow.combining.choosing import choose_method
from hedgerow.combining.default.method import PLAIN_MEAN, Stages
from hedgerow.combining.default.recipe import Recipe
from hedgerow.combining.figures import Figures
from hedgerow.combining.memory import LevelMemory, blank_memory
from hedgerow.combining.methods import Method
from hedgerow.combining.playing import draft_run, finish_run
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
    stages: Mapping[Level, Stages] = field(default_factory=dict)  # Given in a cluster's shard.

    @property
    def recipe_in_use(self) -> Recipe:
        return self.recipe.with_context() if self.reader.options.context else self.recipe

    def method_for(self, shape: Shape, experts: Sequence[str], level: Level) -> Method:
        stages, recipe = self.stages.get(level), self.recipe_in_use
        if recipe.uses_context and self.settings.method != "auto":
            raise InputError("only the method 'auto' uses a context; --exclude those columns")
        return choose_method(self.settings, shape, experts, level, recipe, stages)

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
        request, drafts = self.request(backtest), {}
        reader, table = read_for_job(self.reader, given, outcomes, columns, self.ledgers, request)
        self._check_experts(table, backtest)
        job = replace(self, reader=reader)
        for level, own in table.levels.items():
            memory = self.memories.get(level)
            ledger = memory.ledger if memory else blank_ledger(Shape.of(own), own.experts)
            method = job.method_for(ledger.shape, own.experts, level)
            drafts[level] = draft_run(
                memory or blank_memory(ledger, method), own, table.context, method, table.timing
            )
        uncross(drafts)
        outputs = {
            at: finish_run(run, table.timing, self.settings.patience) for at, run in drafts.items()
        }
        after = replace(
            job, memories={at: own.to_keep() for at, own in outputs.items() if not last}
        )
        figures = {at: Figures(table.levels[at], own, table.timing) for at, own in outputs.items()}
        return after, CombineRun(table, self.settings, figures)

    def _check_experts(self, table: StandardTable, backtest: bool) -> None:
        names = (
            name for own in table.levels.values() for name in (*own.shown_experts, *own.experts)
        )
        source, experts = table.first.source, sorted(set(names))
        if PLAIN_MEAN in experts:
            raise source.error("results use this name for the experts' mean; rename it", PLAIN_MEAN)
        if backtest:  # In a daily job, an expert may yet join.
            for name in self.settings.prior.keys() - set(experts):
                hint = suggestion(name, experts)
                raise source.error(f"the prior names {name!r}, which is no expert; {hint}")
        if self.settings.baseline is not None and None not in table.levels:
            raise source.error(
                "no promise can be kept on quantiles alone, since sorting them moves each level's"
                " forecast; give one level as point forecasts, with a loss such as pinball:0.9"
            )
        if not self.settings.masses(experts).any():
            raise source.error("the prior is 0 for every expert")
