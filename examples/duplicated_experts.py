"""python examples/duplicated_experts.py FOLDER"""

import numpy as np
from expert_figures import new_figure, run_example

from hedgerow.experts import Hedge, Squint


def duplicated_experts():
    """Duplicated experts count as one: Squint depends on a set's prior mass, not on its size."""
    losses = 1.0 * (np.random.default_rng(0).random((2000, 4)) < [0.4, 0.5, 0.5, 0.55])
    copies = 2 ** np.arange(11)
    figure, panels = new_figure("Copying every expert changes nothing for Squint", 2)
    results = {}
    for kind in (Squint, Hedge):
        rows = []
        for n in copies:
            learner = kind(4 * n)
            run = learner.run(losses.repeat(n, axis=1))
            best = np.arange(4 * n) < n
            on_best = run.weights[:, best].sum(axis=1)
            rows.append((learner.regret_against(best), learner.regret_bound(best), on_best))
        regrets, bounds, weights = results[kind] = [np.array(x) for x in zip(*rows, strict=True)]
        (curve,) = panels[0].plot(copies, bounds, "--", label=f"{kind.__name__}: quantile bound")
        colour = curve.get_color()
        panels[0].plot(copies, regrets, "o-", color=colour, label=f"{kind.__name__}: regret")
        for i, style in ((0, {"linewidth": 4, "alpha": 0.3}), (-1, {"linewidth": 1})):
            label = f"{kind.__name__}, {4 * copies[i]:,} experts"
            panels[1].plot(weights[i, :400], color=colour, label=label, **style)
    panels[0].set(
        xscale="log", xlabel="copies of each expert", ylabel="regret to the best's copies"
    )
    panels[1].set(xlabel="round", ylabel="weight on the best's copies")
    for panel in panels:
        panel.legend()

    for quantity in results[Squint]:
        assert np.allclose(quantity, quantity[0])
    assert results[Hedge][1][-1] > 1.25 * results[Hedge][1][0]  # Its rate is tuned to the count.
    return figure


if __name__ == "__main__":
    run_example(duplicated_experts, __file__)
