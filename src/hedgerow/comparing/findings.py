"""The three answers: which of two is better, whether one is beaten, and which are still in.

The bets weight rounds unequally, so a model is called better only if the test rejects and its
plain mean loss is the lower one too.
"""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from hedgerow.comparing.result import Record, Verdict, means, optional
from hedgerow.comparing.totals import pair_list
from hedgerow.errors import listed
from hedgerow.evidence.plain_mean import interval
from hedgerow.evidence.process import e_values, p_values
from hedgerow.jobs.wording import number, plural
from hedgerow.numerics.arrays import Floats

_NOTHING_YET = "Nothing has been tested yet: that takes two forecasts of one row, and its outcome."
_GIVEN = "given the forecasts and the outcomes that they could use"
_DISAGREE = "but the plain mean loss does not agree"


class _OneNull(Verdict):
    """A result with a single e-value, which is shown up to 1e300; `log_e_value` has no limit."""

    def _settle(self, latest: float, peak: float, crossed: float) -> None:
        self.log_e_value, self.e_value = float(latest), float(e_values(latest))
        self.p_value, self.rejected = float(p_values(peak)), bool(peak >= self._level)
        self.rejected_at = self._time(crossed)

    def _strength(self) -> list[str]:
        text = f"The e-value is {number(self.e_value)} and the p-value {number(self.p_value)}."
        if self.rejected:
            return [f"{text} It first reached {self.threshold:g} at {self.rejected_at}."]
        return [f"{text} A finding takes an e-value of {self.threshold:g}."]

    def _paths(self, evidence: Floats) -> dict[str, Floats]:
        strongest = evidence.max(axis=0)
        return {"e_value": e_values(strongest), "log_e_value": strongest}


class Comparison(_OneNull):
    """The result of `compare`.

    Attributes:
        better: The name of the better model, or None if neither has been shown to be.
        mean_difference: The plain mean of a's loss minus b's, over the rows that both forecast.
        e_value: The two-sided evidence now. `p_value` is one over its largest value so far.
        lower, upper: Limits for `estimand`, which hold at all times together.
    """

    _fields = (
        *("a", "b", "better", "mean_difference", "lower", "upper", "estimand", "rows"),
        *("e_value", "log_e_value", "p_value", "rejected", "rejected_at"),
    )

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.a, self.b = a, b = record.models
        models, accounts = record.after.models, record.after.accounts
        self._settle(models.latest.max(), models.peak.max(), np.fmin.reduce(models.crossed))
        self.rows = int(accounts.rows[0])
        self.mean_difference = optional(means(accounts.difference, accounts.rows)[0])
        limits = interval(record.after.streams, self.alpha)
        self.lower, self.upper = map(optional, limits)
        self.null = f"{a!r} and {b!r} have the same expected loss at every time, {_GIVEN}."
        self.estimand = (
            f"the expected loss of {a!r} minus that of {b!r}, averaged over the rows tested so far"
        )
        gap = self.mean_difference or 0.0
        loser = int(gap < 0)
        shown = gap != 0 and models.peak[loser] >= self._level
        self.better = record.models[1 - loser] if shown else None
        if self.better is not None:
            total = models.loss[loser]
            share = f" ({100 * abs(gap) * self.rows / total:.2g}%)" if total > 0 else ""
            self.finding = (
                f"{self.better!r} is better than {record.models[loser]!r}: its mean {self.loss}"
                f" loss is lower by {number(abs(gap))}{share.replace('1e+02', '100')}."
            )
        elif self.rejected:
            favoured = record.models[int(models.peak.argmin())]
            self.finding = f"Neither is called better: the test favoured {favoured!r}, {_DISAGREE}."
        elif self.rounds:
            self.finding = f"There is not enough evidence to say whether {a!r} or {b!r} is better."
        else:
            self.finding = _NOTHING_YET

    def _main_table(self) -> tuple[pl.DataFrame, str]:
        losses = {"model": [self.a, self.b], "mean_loss": list(self.mean_losses.values())}
        table = pl.DataFrame(losses).with_columns(rows=self.rows)
        if self.lower is None:
            return table, ""
        return table, (
            f"With {100 * (1 - self.alpha):.10g}% confidence, {self.estimand}, is between"
            f" {number(self.lower)} and {number(self.upper)}."
        )


class Audit(_OneNull):
    """The result of `audit`.

    Attributes:
        alarm: Whether the deployed model has been shown to be beaten.
        better: Of the challengers shown to be better, the one that gains the most; or None.
        challengers: A table, strongest first. `mean_difference` is the deployed model's loss minus
            the challenger's on the rows they share. `p_value` allows for the other challengers.
    """

    _fields = (
        *("deployed", "alarm", "better"),
        *("e_value", "log_e_value", "p_value", "rejected", "rejected_at"),
    )

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.deployed, *rivals = record.models
        models, accounts = record.after.models, record.after.accounts
        self._settle(models.latest[0], models.peak[0], models.crossed[0])
        self.null = (
            f"no challenger has a lower expected loss than {self.deployed!r} at any time, {_GIVEN}."
        )
        gain = means(accounts.difference, accounts.rows)
        peak = accounts.peak[:, 0] + np.log(np.maximum(models.mass[1:], 1e-300))
        shown = (peak >= self._level) & (gain > 0)
        columns = {
            "challenger": pl.Series(rivals, dtype=pl.String),
            "better": shown,
            "mean_difference": gain,
            "rows": accounts.rows.astype(np.int64),
            "e_value": e_values(accounts.latest[:, 0]),
            "p_value": p_values(peak),
        }
        order = np.lexsort((-np.nan_to_num(gain), np.where(shown, -np.inf, -peak.clip(0))))
        self._challengers = pl.DataFrame(columns, nan_to_null=True)[order]
        self.better = rivals[order[0]] if shown.any() else None
        # The challengers may reach the threshold together before any one does alone.
        self.alarm = bool(shown.any() or (self.rejected and gain[peak.argmax()] > 0))
        beaten = f"{self.deployed!r} is beaten"
        if self.better is not None:
            others = f", and by {plural(shown.sum() - 1, 'other')}" * int(shown.sum() > 1)
            self.finding = (
                f"{beaten} by {self.better!r}, whose mean {self.loss} loss is lower by"
                f" {number(gain[order[0]])}{others}."
            )
        elif self.alarm:
            self.finding = f"{beaten}, though by no one challenger beyond doubt yet."
        elif self.rejected:
            self.finding = f"No alarm: the test favoured {rivals[peak.argmax()]!r}, {_DISAGREE}."
        elif self.rounds:
            self.finding = f"No challenger has been shown to be better than {self.deployed!r}."
        else:
            self.finding = _NOTHING_YET

    @cached_property
    def challengers(self) -> Any:
        return self._export(self._challengers)

    def _frames(self) -> dict[str, pl.DataFrame]:
        return {"challengers": self._challengers}

    def _main_table(self) -> tuple[pl.DataFrame, str]:
        legend = f"The mean difference is the loss of {self.deployed!r} minus the challenger's."
        return self._challengers, legend


class Shortlist(Verdict):
    """The result of `shortlist`. The chance that any unbeaten model is ever removed is alpha.

    Attributes:
        models: The names still in, lowest mean loss first.
        removed: The others.
        standings: A table of all models. `e_value` is the evidence against each, and `beaten_by`
            the rival that gave the most of it.
    """

    _fields = ("models", "removed")

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        names, models, accounts = record.models, record.after.models, record.after.accounts
        self.null = f"for each model, no other has a lower expected loss at any time, {_GIVEN}."
        first, second = pair_list(record.question, len(names)).T
        charges = np.full((len(names), len(names)), -np.inf)  # Of the column against the row.
        charges[first, second] = np.where(accounts.difference > 0, accounts.peak[:, 0], -np.inf)
        charges[second, first] = np.where(accounts.difference < 0, accounts.peak[:, 1], -np.inf)
        out = (models.peak >= self._level) & (charges.max(axis=1) >= self._level)
        rivals = [
            names[j] if gone else None for j, gone in zip(charges.argmax(1), out, strict=True)
        ]
        columns = {
            "model": names,
            "kept": ~out,
            "mean_loss": means(models.loss, models.rows),
            "rows": models.rows.astype(np.int64),
            "e_value": e_values(np.where(models.mass > 0, models.latest, 0.0)),
            "beaten_by": pl.Series(rivals, dtype=pl.String),
            "removed_at": self._times(np.where(out, models.crossed, np.nan)),
        }
        self._standings = pl.DataFrame(columns, nan_to_null=True).sort(
            ~pl.col("kept"), "mean_loss", "model", nulls_last=True
        )
        ranked, n_kept = self._standings["model"].to_list(), int((~out).sum())
        self.models: list[str] = ranked[:n_kept]
        self.removed: list[str] = ranked[n_kept:]
        if not self.rounds:
            self.finding = _NOTHING_YET
        elif not self.removed:
            self.finding = f"None of the {len(names):,} models has been shown to be beaten."
        elif not self.models:
            self.finding = "Every model has been beaten by another, on the rows that the two share."
        else:
            verb = "remains" if n_kept == 1 else "remain"
            self.finding = (
                f"Of {len(names):,} models, {n_kept:,} {verb} unbeaten: {listed(self.models, 5)}."
            )

    @cached_property
    def standings(self) -> Any:
        return self._export(self._standings)

    def _frames(self) -> dict[str, pl.DataFrame]:
        return {"standings": self._standings}

    def _paths(self, evidence: Floats) -> dict[str, Floats]:
        return dict(zip(self._record.models, e_values(evidence), strict=True))

    def _main_table(self) -> tuple[pl.DataFrame, str]:
        return self._standings, (
            f"A model is removed once its e-value has reached {self.threshold:g}, if a rival that"
            " gave such evidence also has the lower mean loss on the rows they share."
        )


RESULTS: dict[str, type[Verdict]] = {"compare": Comparison, "audit": Audit, "shortlist": Shortlist}
