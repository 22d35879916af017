"""A combining job between two runs. A run returns the next job, and leaves this one as it was."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from hedgerow.combining.choosing import choose_method
from hedgerow.combining.default.method import PLAIN_MEAN, Stages
from hedgerow.combining.default.recipe import Recipe
from hedgerow.combining.figures import Figures
from hedgerow.combining.memory import LevelMemory, blank_memory
from hedgerow.combining.methods import Method
from hedgerow.combining.playing import draft_run, finish_run
from hedgerow.combining.run import Run
from hedgerow.combining.settings import Settings
from hedgerow.combining.uncrossing import uncross
from hedgerow.errors import suggestion
from hedgerow.jobs.intake import Past, assemble, optional_names, read_for_job
from hedgerow.jobs.ledger import Shape, blank_ledger
from hedgerow.tables.columns import ColumnOptions
from hedgerow.tables.forecast_table import ForecastTable
from hedgerow.tables.grids import Level, split_levels
from hedgerow.tables.source import Source


@dataclass(frozen=True)
class CombinerState:
    settings: Settings
    columns: ColumnOptions
    memories: Mapping[Level, LevelMemory] = field(default_factory=dict)
    hub: bool | None = None  # For a hub's tables, whether they are dated by round.
    habits: Mapping[str, str] = field(default_factory=dict)  # See `Source.habits`.
    recipe: Recipe = field(default_factory=Recipe)
    stages: Mapping[Level, Stages] = field(default_factory=dict)  # Given in a cluster's shard.

    def method_for(self, shape: Shape, experts: Sequence[str], level: Level) -> Method:
        stages = self.stages.get(level)
        return choose_method(self.settings, shape, experts, level, self.recipe, stages)

    def methods(self) -> dict[Level, Method]:
        ledgers = {level: memory.ledger for level, memory in self.memories.items()}
        return {
            level: self.method_for(own.shape, own.experts, level) for level, own in ledgers.items()
        }

    def run(
        self, given: Any, columns: Mapping[str, Any], backtest: bool, outcomes: Any = None
    ) -> tuple[Self, Run]:
        """`columns` overrides column options. A backtest needs outcomes, and all its experts."""
        options, settings, known = replace(self.columns, **columns), self.settings, self.memories
        ledger = next((memory.ledger for memory in known.values()), None)
        past = Past(self.columns, ledger, self.habits, self.hub is not None)
        source = assemble(given, outcomes, options, past)
        may_lack = optional_names(self.columns) if known else []
        grid = split_levels(source, options, may_lack, known, self.hub is not None)
        hub = self.hub if known or not grid.hub else grid.hub.round_dates
        timing = replace(settings.timing, strict=bool(hub))

        tables, drafts = {}, {}
        for level, (part, own) in grid.tables.items():
            memory, loss = known.get(level), settings.loss_at(level)
            ledger = memory.ledger if memory else None
            earlier = self.columns if level is None else own
            tables[level] = table = read_for_job(part, own, earlier, ledger, loss, timing, backtest)
            ledger = ledger or blank_ledger(Shape.of(table), table.experts)
            method = self.method_for(ledger.shape, table.experts, level)
            drafts[level] = draft_run(memory or blank_memory(ledger, method), table, method, timing)
        self._check_experts(source, tables.values(), backtest)
        uncross(drafts)
        steps = {level: finish_run(run, timing, settings.patience) for level, run in drafts.items()}

        memories = {level: step.after for level, step in steps.items()}
        after = replace(self, columns=options, memories=memories, hub=hub, habits=source.habits)
        figures = {level: Figures(tables[level], step, timing) for level, step in steps.items()}
        return after, Run(grid, settings, figures)

    def _check_experts(
        self, source: Source, tables: Iterable[ForecastTable], backtest: bool
    ) -> None:
        experts = sorted(
            {name for table in tables for name in (*table.shown_experts, *table.experts)}
        )
        if not experts:
            raise source.error("the table has no forecasts")
        if PLAIN_MEAN in experts:
            raise source.error("results use this name for the experts' mean; rename it", PLAIN_MEAN)
        if backtest:  # In a daily job, an expert may yet join.
            for name in self.settings.prior.keys() - set(experts):
                hint = suggestion(name, experts)
                raise source.error(f"the prior names {name!r}, which is no expert; {hint}")
        if not self.settings.masses(experts).any():
            raise source.error("the prior is 0 for every expert")
