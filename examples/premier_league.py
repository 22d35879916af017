"""Predict goal differences match by match: python examples/premier_league.py SEASON.csv ...

The files are seasons from football-data.co.uk. A match has two features, +1 for the home team and
-1 for the away team, so each coefficient is a team's strength in goals and the intercept is the
home advantage. A day's matches are all predicted before any of them is learned.
"""

import csv
import sys
from datetime import datetime
from itertools import groupby
from pathlib import Path

import hedgerow as hr


def matches(path):
    """Yield each match's day, teams and goal difference."""
    # Some seasons are not UTF-8. The columns used here are ASCII, which Latin-1 always reads.
    with Path(path).open(encoding="latin-1", newline="") as stream:
        for row in csv.DictReader(stream):
            if row["FTHG"]:
                layout = "%d/%m/%Y" if len(row["Date"]) > 8 else "%d/%m/%y"
                day = datetime.strptime(row["Date"], layout)
                yield day, row["HomeTeam"], row["AwayTeam"], int(row["FTHG"]) - int(row["FTAG"])


def main(paths):
    learner, errors, baseline_errors, total = hr.Learner(), [], [], 0
    played = sorted(match for path in paths for match in matches(path))
    for _, day in groupby(played, key=lambda match: match[0]):
        rows = [({home: 1, away: -1}, difference) for _, home, away, difference in day]
        running_mean = total / max(len(errors), 1)
        for teams, difference in rows:
            errors.append((learner.predict_one(teams) - difference) ** 2)
            baseline_errors.append((running_mean - difference) ** 2)
        for teams, difference in rows:
            learner.learn_one(teams, difference)
            total += difference

    ours, baseline = sum(errors) / len(errors), sum(baseline_errors) / len(errors)
    print(f"{len(errors):,} matches. Mean squared error {ours:.3f}; running mean {baseline:.3f}.")
    print(f"Home advantage: {learner.intercept:.2f} goals. The strongest teams of the last season:")
    recent = {home for _, home, _, _ in played[-100:]}
    for team in sorted(recent, key=learner.coefficients.get, reverse=True)[:5]:
        print(f"  {team:16} {learner.coefficients[team]:+.2f}")
    return ours, baseline


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
