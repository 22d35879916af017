"""python examples/easy_data.py FOLDER"""

import numpy as np
from expert_figures import new_figure, run_example

from hedgerow.experts import Hedge, Squint


def easy_data():
    """On easy data Squint's regret stops growing. That of Hedge, tuned to the horizon, does not."""
    means = np.array([0.4, *[0.5] * 9])
    horizons, repeats = np.geomspace(100, 1_000_000, 9).round().astype(int), 3
    learners = {
        "Squint": lambda horizon: Squint(10),
        "Hedge, rate tuned to the horizon": lambda t: Hedge(10, rate=(8 * np.log(10) / t) ** 0.5),
        "Hedge, decreasing rate": lambda horizon: Hedge(10),
    }
    regrets = np.zeros((len(learners), len(horizons)))
    for seed in range(repeats):
        losses = 1.0 * (np.random.default_rng(seed).random((horizons[-1], 10)) < means)
        for i, build in enumerate(learners.values()):
            for j, horizon in enumerate(horizons):
                learner = build(horizon)
                learner.run(losses[:horizon])
                regrets[i, j] += learner.regret[0] / repeats
    figure, panel = new_figure("Ten coins, one of which is better")
    for label, curve in zip(learners, regrets, strict=True):
        panel.loglog(horizons, curve, "o-", label=label)
    panel.set(xlabel="rounds", ylabel=f"regret, mean of {repeats} runs")
    panel.legend()

    # Over the last hundredfold, a regret of order sqrt(T) grows tenfold.
    squint, tuned, _ = regrets[:, -1] / regrets[:, -5]
    assert squint < 1.3
    assert tuned > 8
    return figure


if __name__ == "__main__":
    run_example(easy_data, __file__)
