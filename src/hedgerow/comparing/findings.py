"""The three answers: which of two is better, whether one is beaten, and which are still in.

Each rests on the e-value as it stands now, so a finding lapses if the record turns against it.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from hedgerow.comparing import claims
from hedgerow.comparing.estimates import leads, limits, means, tested_differences
from hedgerow.comparing.result import Verdict, VerdictInputs, optional
from hedgerow.comparing.totals import weighted_pairs
from hedgerow.errors import listed
from hedgerow.evidence.late_starts import LATE_SHARE
from hedgerow.evidence.process import e_values, p_values
from hedgerow.jobs.wording import number, plural
from hedgerow.numerics.arrays import Floats

_NOTHING_YET = "Nothing has been tested yet: that takes two forecasts of one row, and its outcome."


class _OneNull(Verdict):
    """A result with a single e-value, which is shown up to 1e300; `log_e_value` has no limit."""

    def _settle(self, model: int) -> None:
        """Take the evidence against `model` as the result's."""
        models = self._record.after.models
        self.log_e_value = latest = float(models.latest[model])
        self.e_value, self.p_value = float(e_values(latest)), float(p_values(latest))
        self.rejected = latest >= self._level
        self.rejected_at = self._time(models.crossed[model] if self.rejected else math.nan)

    def _strength(self) -> list[str]:
        text = f"The e-value is {number(self.e_value)} and the p-value {number(self.p_value)}."
        if not self.rejected:
            return [f"{text} A finding takes an e-value of {self.threshold:g}."]
        return [f"{text} It reached {self.threshold:g} at {self.rejected_at}."]

    def _paths(self, evidence: Floats) -> dict[str, Floats]:
        strongest = evidence.max(axis=0)
        return {"e_value": e_values(strongest), "log_e_value": strongest}


class Comparison(_OneNull):
    """The result of `compare`.

    Attributes:
        better: The name of the better model, or None if neither is shown to be.
        mean_difference: The plain mean of a's loss minus b's, over the rows that both forecast.
        e_value: The two-sided evidence now. `p_value` is one over it.
        lower, upper: Limits for `estimand`, which hold at all times together. They leave out 0
            exactly when a model is called better.
        wins, ties: By wins, the contests that each model won, and the others; else None.
    """

    _fields = (
        *("a", "b", "better", "mean_difference", "lower", "upper", "estimand", "rows"),
        *("wins", "ties", "e_value", "log_e_value", "p_value", "rejected", "rejected_at"),
    )

    def __init__(self, record: VerdictInputs) -> None:
        super().__init__(record)
        self.a, self.b = a, b = record.models
        question, tallies = record.question, record.after.accounts.tallies
        loser = int(record.after.models.latest.argmax())
        self._settle(loser)
        self.better = record.models[1 - loser] if self.rejected else None
        self.rows = int(tallies.rows[0])
        self.mean_difference = optional(self._shown(means(tallies.difference, tallies.rows))[0])
        interval = self._shown(np.array(limits(question, record.after)))
        self.lower, self.upper = map(optional, interval[::-1] if self.scores else interval)
        wins = dict(zip((a, b), map(int, tallies.defeats[0, ::-1]), strict=True))
        self.wins = wins if question.by_wins else None
        self.ties = int(tallies.ties[0]) if question.by_wins else None
        self.null = f"neither {a!r} nor {b!r} {claims.does_better(question)} than the other."
        self.estimand = claims.estimand(question, a, b)
        if self.better is not None:
            self.finding = self._won(self.better, loser)
        elif self._tested:
            what = "wins more often" if question.by_wins else "is better"
            self.finding = f"There is not enough evidence to say whether {a!r} or {b!r} {what}."
            self._advise(0, loser, math.log(0.5), f"decide it for {record.models[1 - loser]!r}")
        else:
            self.finding = _NOTHING_YET

    def _won(self, winner: str, loser: int) -> str:
        record, other = self._record, self._record.models[loser]
        gain = (1 - 2 * loser) * tested_differences(record.after)[0]
        if self.wins is not None:
            text = f"{winner!r} wins more often than {other!r}: {self.wins[winner]:,} contests to"
            but = f" Its {claims.measure(record.question)} is the worse one." * int(gain < 0)
            return f"{text} {self.wins[other]:,}.{but}"
        base, share = self.mean_losses[other], ""
        if base and not self.scores and not record.after.inherited.rounds:
            share = f" ({100 * gain / base:.2g}%)".replace("1e+02", "100")
        margin = f": its {claims.margin(record.question, gain)}{share}"
        # Only rows that are not tested yet can turn the mean against the finding.
        return (
            f"{winner!r} is better than {other!r}{margin if gain > 0 else ' on the rows tested'}."
        )

    def _main_table(self) -> tuple[pl.DataFrame, str]:
        columns = {"model": [self.a, self.b], self._mean_column: list(self.mean_losses.values())}
        table = pl.DataFrame(columns).with_columns(rows=self.rows)
        if self.wins is not None:
            table = table.with_columns(wins=pl.Series(self.wins.values()), ties=self.ties)
        if self.lower is None or self.upper is None:
            return table, ""
        return table, (
            f"With {'' if self.exact else 'about '}{100 * (1 - self.alpha):.10g}% confidence,"
            f" {self.estimand}, is between {number(self.lower)} and {number(self.upper)}."
        )


class Audit(_OneNull):
    """The result of `audit`.

    Attributes:
        alarm: Whether a challenger is shown to have been better since some time.
        better: Of the challengers shown to be better, the one that gains the most; or None.
        since: About when the deployed model began to be beaten; None without an alarm.
        challengers: A table, strongest first. `mean_difference` is the deployed model's loss minus
            the challenger's on all the rows they share. `p_value` allows for the other challengers.
    """

    _fields = (
        *("deployed", "alarm", "better", "since"),
        *("e_value", "log_e_value", "p_value", "rejected", "rejected_at"),
    )

    def __init__(self, record: VerdictInputs) -> None:
        super().__init__(record)
        self.deployed, *rivals = record.models
        question, totals = record.question, record.after
        tallies, latest = totals.accounts.tallies, totals.accounts.latest[:, 0]
        self._settle(0)
        self.null = (
            f"there is no time since which a challenger {claims.does_better(question)} than"
            f" {self.deployed!r}."
        )
        log_weight = weighted_pairs(question, totals.models.mass)[1][:, 0]
        evidence, lead = latest + log_weight, leads(totals)
        shown = (evidence >= self._level) & self.rejected
        columns = {
            "challenger": pl.Series(rivals, dtype=pl.String),
            "better": shown,
            "mean_difference": self._shown(means(tallies.difference, tallies.rows)),
            "rows": tallies.rows.astype(np.int64),
            **({"wins": tallies.defeats[:, 0].astype(np.int64)} if question.by_wins else {}),
            **({"defeats": tallies.defeats[:, 1].astype(np.int64)} if question.by_wins else {}),
            "e_value": e_values(latest),
            "p_value": p_values(evidence),
            "since": self._times(np.where(shown, lead.since, np.nan)),
        }
        gain = evidence if question.by_wins else np.nan_to_num(lead.gain)
        order = np.lexsort((-gain, np.where(shown, -np.inf, -evidence.clip(0))))
        self._challengers = pl.DataFrame(columns, nan_to_null=True)[order]
        # The challengers may reach the threshold together before any one does alone.
        self.alarm, self.better = self.rejected, rivals[order[0]] if shown.any() else None
        self.since = self._time(lead.since[order[0]]) if self.alarm else None
        if self.alarm:
            best = order[0]
            self.finding = self._beaten(lead.late[best], lead.gain[best], int(shown.sum()) - 1)
        elif self._tested:
            self.finding = f"No challenger is shown to be better than {self.deployed!r}."
            best = np.where(tallies.tested > 0, gain, -np.inf).argmax()
            own = log_weight[best] + math.log(1 - LATE_SHARE)
            self._advise(int(best), 0, own, f"raise an alarm for {rivals[best]!r}")
        else:
            self.finding = _NOTHING_YET

    def _beaten(self, late: bool, gain: float, n_others: int) -> str:
        question = self._record.question
        text = f"{self.deployed!r} is beaten"
        if late:
            text = f"Since about {self.since}, {self.deployed!r} has been beaten"
        if self.better is None:
            return f"{text}, though by no one challenger beyond doubt yet."
        text += f" by {self.better!r}"
        if question.by_wins:
            text += ", which wins more often"
        elif gain > 0:
            text += f", whose {claims.margin(question, gain)}" + " since then" * int(late)
        return text + f", and by {plural(n_others, 'other')}" * (n_others > 0) + "."

    @cached_property
    def challengers(self) -> Any:
        return self._export(self._challengers)

    def _frames(self) -> dict[str, pl.DataFrame]:
        return {"challengers": self._challengers}

    def _main_table(self) -> tuple[pl.DataFrame, str]:
        return self._challengers, (
            f"The mean difference is the {claims.quantity(self._record.question)} of"
            f" {self.deployed!r} minus the challenger's, over the whole record."
        )


class Shortlist(Verdict):
    """The result of `shortlist`. The chance that an unbeaten model is ever removed is alpha.

    Attributes:
        models: The names still in, best mean first.
        removed: The others. One comes back if the record turns in its favour.
        standings: A table of all models. `e_value` is the evidence against each, and `beaten_by`
            the rival that gives the most of it.
    """

    _fields = ("models", "removed")

    def __init__(self, record: VerdictInputs) -> None:
        super().__init__(record)
        names, models, question = record.models, record.after.models, record.question
        self.null = f"for each model, no other {claims.does_better(question)}."
        pairs, log_weight = weighted_pairs(question, models.mass)
        evidence = record.after.accounts.latest + log_weight
        against = np.full((len(names), len(names)), -np.inf)  # The column's, against the row.
        against[pairs, pairs[:, ::-1]] = evidence
        out = models.latest >= self._level
        rivals = [
            names[j] if gone else None for j, gone in zip(against.argmax(1), out, strict=True)
        ]
        columns = {
            "model": names,
            "kept": ~out,
            self._mean_column: self._shown(means(models.loss, models.rows)),
            "rows": models.rows.astype(np.int64),
            "e_value": e_values(np.where(models.mass > 0, models.latest, 0.0)),
            "beaten_by": pl.Series(rivals, dtype=pl.String),
            "removed_at": self._times(np.where(out, models.crossed, np.nan)),
        }
        self._standings = pl.DataFrame(columns, nan_to_null=True).sort(
            ~pl.col("kept"), self._shown(pl.col(self._mean_column)), "model", nulls_last=True
        )
        ranked, n_kept = self._standings["model"].to_list(), int((~out).sum())
        self.models: list[str] = ranked[:n_kept]
        self.removed: list[str] = ranked[n_kept:]
        beaten = "beaten on wins" if question.by_wins else "beaten"
        if not self._tested:
            self.finding = _NOTHING_YET
        elif not self.removed:
            self.finding = f"Of {len(names):,} models, none is shown to be {beaten}."
        elif not self.models:
            self.finding = f"Every model is {beaten} by another, on the rows that the two share."
        else:
            verb = "remains" if n_kept == 1 else "remain"
            self.finding = (
                f"Of {len(names):,} models, {n_kept:,} {verb} un{beaten}: {listed(self.models, 5)}."
            )
        if self._tested and n_kept > 1:
            pair, side = divmod(int(np.where(out[pairs], -np.inf, evidence).argmax()), 2)
            self._advise(pair, side, log_weight[pair, side], f"remove {names[pairs[pair, side]]!r}")

    @cached_property
    def standings(self) -> Any:
        return self._export(self._standings)

    def _frames(self) -> dict[str, pl.DataFrame]:
        return {"standings": self._standings}

    def _paths(self, evidence: Floats) -> dict[str, Floats]:
        return dict(zip(self._record.models, e_values(evidence), strict=True))

    def _main_table(self) -> tuple[pl.DataFrame, str]:
        return self._standings, (
            f"A model is removed while its e-value is at least {self.threshold:g}. Each pair is"
            " tested on the rows that the two share."
        )


RESULTS: dict[str, type[Verdict]] = {"compare": Comparison, "audit": Audit, "shortlist": Shortlist}
