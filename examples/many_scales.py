"""python examples/many_scales.py FOLDER"""

import numpy as np
from expert_figures import new_figure, run_example

from hedgerow.experts import AdaHedge, Muscada, SquintC


def many_scales():
    """Muscada's regret to a small-scale expert stays on that scale, whatever the others' is."""
    signs = np.where(np.random.default_rng(0).random((5000, 5)) < [0.5, *[0.55] * 4], 1.0, -1.0)
    smallest = np.geomspace(1e-6, 1, 13)
    regrets = {"Muscada": [], "SquintC": [], "AdaHedge": []}
    bounds = []
    for scale in smallest:
        scales = np.array([scale, 1, 1, 1, 1])
        muscada = Muscada(5, scales=scales)
        for learner in (muscada, SquintC(5), AdaHedge(5)):
            learner.run(signs * scales)
            regrets[type(learner).__name__].append(learner.regret[0])
        bounds.append(muscada.regret_bound()[0])
    figure, panel = new_figure("One steady expert among four of scale 1 that are worse")
    for name, curve in regrets.items():
        panel.loglog(smallest, curve, "o-", label=f"{name}: regret")
    panel.loglog(smallest, bounds, "C0--", label="Muscada: bound")
    panel.set(xlabel="scale of the steady expert's losses", ylabel="regret to the steady expert")
    panel.legend()

    assert (np.array(regrets["Muscada"]) <= bounds).all()
    assert (bounds <= 1000 * smallest).all()
    assert min(regrets["SquintC"][0], regrets["AdaHedge"][0]) > 1e6 * smallest[0]
    return figure


if __name__ == "__main__":
    run_example(many_scales, __file__)
