import runpy
from pathlib import Path

import polars as pl

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_premier_league_beats_the_running_mean(shared):
    main = runpy.run_path(EXAMPLES / "premier_league.py")["main"]
    seasons = sorted((shared / "data" / "as_published").glob("*.csv"))
    for paths in [seasons, *([season] for season in seasons)]:
        ours, running_mean = main(paths)
        assert ours < running_mean


def test_portfolios_keep_their_bounds(shared, tmp_path):
    main = runpy.run_path(EXAMPLES / "portfolio.py")["main"]
    pl.read_csv(shared / "data" / "portfolio" / "nyse_o.csv.gz")[:1000].write_csv(
        tmp_path / "a.csv"
    )
    assert all(0 < regret <= bound for regret, bound in main(tmp_path / "a.csv").values())
