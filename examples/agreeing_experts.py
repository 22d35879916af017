"""python examples/agreeing_experts.py FOLDER"""

import numpy as np
from expert_figures import new_figure, run_example

from hedgerow.experts import AdaHedge, Hedge, Squint


def agreeing_experts():
    """Rounds in which all experts agree cost Squint nothing, but wear down Hedge's rate."""
    rng = np.random.default_rng(0)
    losses = 1.0 * (rng.random((500, 5)) < [0.2, 0.5, 0.5, 0.5, 0.5])
    paddings = np.array([0, 1, 3, 10, 30, 100, 300, 1000])
    figure, panel = new_figure("500 rounds that matter, among rounds in which all agree")
    regrets = {}
    for kind in (Squint, AdaHedge, Hedge):
        regrets[kind] = []
        for padding in paddings:
            padded = rng.random((len(losses) * (padding + 1), 1)).repeat(5, axis=1)
            padded[padding :: padding + 1] = losses
            learner = kind(5)
            learner.run(padded)
            regrets[kind].append(learner.regret[0])
        panel.plot(paddings + 1, regrets[kind], "o-", label=kind.__name__)
    panel.set(xscale="log", xlabel="rounds per round that matters", ylabel="regret", ylim=(0, None))
    panel.legend()

    assert np.allclose(regrets[Squint], regrets[Squint][0])
    assert np.allclose(regrets[AdaHedge], regrets[AdaHedge][0])
    assert regrets[Hedge][-1] > 10 * regrets[Hedge][0]
    return figure


if __name__ == "__main__":
    run_example(agreeing_experts, __file__)
