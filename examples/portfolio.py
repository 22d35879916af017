"""Rebalance a portfolio every day: python examples/portfolio.py RELATIVES.csv

The file has a column of price relatives, close over previous close, for each asset, and may have
a time or date column. Trading costs are left out.
"""

import sys

import numpy as np
import polars as pl

from hedgerow import convex
from hedgerow.domains import Simplex


def invest(learner, relatives):
    """Return the logarithm of the final wealth. A day's loss is -ln(return)."""
    log_wealth = 0.0
    for today in relatives:
        growth = learner.predict() @ today
        log_wealth += np.log(growth)
        learner.update(-today / growth)
    return log_wealth


def best_rebalanced(relatives):
    """Find the best constant portfolio in hindsight, by Cover's multiplicative iteration."""
    shares = np.full(relatives.shape[1], 1 / relatives.shape[1])
    for _ in range(5000):
        pull = (relatives.T @ (1 / (relatives @ shares))) / len(relatives)
        shares *= pull**50  # Daily returns are so close to 1 that plain steps would crawl.
        shares /= shares.sum()
    return shares


def main(path):
    table = pl.read_csv(path, infer_schema_length=None)
    relatives = table.drop(pl.selectors.matches("(?i)^(time|date)$")).to_numpy().astype(float)
    if not (relatives > 0).all():
        sys.exit(f"{path}: every price relative must be a positive number")
    days, assets = relatives.shape
    best = best_rebalanced(relatives)
    hindsight = np.log(relatives @ best).sum()
    # The loss is 1-exp-concave, so this curvature is valid while no asset moves by more than
    # `spread` relative to another. It is read from the whole file, as a user would guess it.
    spread = (relatives.max(axis=1) / relatives.min(axis=1)).max() - 1
    curvature = 2 * (spread - np.log1p(spread)) / spread**2 if spread > 1e-4 else 0.99
    learners = {
        "exponentiated gradient": convex.ExponentiatedGradient(assets),
        "universal portfolio": convex.UniversalPortfolio(assets),
        "online Newton step": convex.OnlineNewtonStep(assets, curvature, domain=Simplex()),
    }
    print(f"{days:,} days, {assets} assets. Wealth from 1:")
    print(f"  {'equal shares, rebalanced':28}{relatives.mean(axis=1).prod():10.2f}")
    print(f"  {'best asset, in hindsight':28}{relatives.prod(axis=0).max():10.2f}")
    print(f"  {'best shares, in hindsight':28}{np.exp(hindsight):10.2f}{'regret':>10}{'bound':>10}")
    results = {}
    for name, learner in learners.items():
        log_wealth = invest(learner, relatives)
        regret, bound = results[name] = hindsight - log_wealth, learner.regret_bound(best)
        print(f"  {name:28}{np.exp(log_wealth):10.2f}{regret:10.2f}{bound:10.2f}")
    return results


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
