"""Build the method that a job's settings ask for."""

from collections.abc import Sequence

from hedgerow.combining.default.method import DefaultMethod, Stages
from hedgerow.combining.default.recipe import Recipe
from hedgerow.combining.methods import Method
from hedgerow.combining.promise import Promise
from hedgerow.combining.rules import named_learner
from hedgerow.combining.settings import Settings
from hedgerow.experts import SquintC
from hedgerow.jobs.ledger import Shape
from hedgerow.losses import named_loss
from hedgerow.tables.forecast_table import Level


def choose_method(
    settings: Settings,
    shape: Shape,
    experts: Sequence[str],
    level: Level,
    recipe: Recipe,
    stages: Stages | None,
) -> Method:
    """Return the method for one level. `recipe` and `stages` concern only the default."""
    name, n_classes = settings.loss_at(level), len(shape.classes)
    common = named_loss(name, n_classes), settings.masses(experts), shape.width
    promise = None
    if settings.baseline is not None and settings.tolerance and level is None:
        promise = Promise.checked(settings.baseline, settings.tolerance, experts, shape.width)
    if settings.method != "auto":
        return Method(named_learner(settings.method, name, n_classes), *common, promise=promise)
    convex, alone = settings.convex or n_classes > 0, not settings.pool
    recipe = recipe.without(lambda m: (m.corrects and convex) or (m.shared and alone))
    recipe = recipe if shape.issued else recipe.for_one_horizon()
    return DefaultMethod(SquintC(1), *common, recipe, stages, promise=promise)
