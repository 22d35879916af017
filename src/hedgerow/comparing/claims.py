"""The words in which a result says what it claims."""

from hedgerow.comparing.question import ACCURACY, AUTO, SCORES, Question
from hedgerow.evidence.asymptotic import fewest_rounds
from hedgerow.jobs.wording import number
from hedgerow.losses import PROBABILITY_LOSSES

CONTEST = (
    "A contest is one time, forecast at one moment. It goes to the model that does better on more"
    " of its forecasts."
)


def quantity(question: Question) -> str:
    """Name what each row has."""
    if question.scores:
        return "score"
    return "error rate" if question.loss == ACCURACY else "loss"


def measure(question: Question) -> str:
    """Name what a model's rows come to."""
    if question.loss == ACCURACY:
        return "error rate"
    return "mean score" if question.scores else f"mean {question.loss} loss"


def terms(question: Question) -> str:
    """Say how rows are scored, as in "Tested 9 times ..."."""
    special = {AUTO: "", SCORES: "on scores", ACCURACY: "on accuracy"}
    return special.get(question.loss, f"under {question.loss} loss")


def margin(question: Question, gain: float) -> str:
    """Say by how much a mean is better."""
    return f"{measure(question)} is {'higher' if question.scores else 'lower'} by {number(gain)}"


def does_better(question: Question) -> str:
    """Say what the better model does, as in "no challenger ... than the deployed one"."""
    if question.by_wins:
        return "is expected to win more contests"
    side = "higher" if question.scores else "lower"
    return f"has a {side} expected {quantity(question)} on average"


def claim(question: Question) -> str:
    """Say what a finding means, and how sure it is."""
    span = "since some time" if question.kind == "audit" else "over the record so far"
    text = f"A model counts as better if it {does_better(question)} {span}."
    if question.by_wins:
        text += f" That is no claim about the {measure(question)}."
    chance = f"The chance of a false finding, ever, is {{}} {100 * question.alpha:.10g}%"
    if question.exact:
        return f"{text} {chance.format('at most')}."
    return f"{text} {chance.format('about')}: the test is asymptotic, and rare events can fool it."


def estimand(question: Question, a: str, b: str) -> str:
    if question.by_wins:
        higher = "scores higher" if question.scores else "has the higher loss"
        return (
            f"the chance that {a!r} {higher} in a contest minus the chance that {b!r} does,"
            " averaged over the contests tested so far"
        )
    return (
        f"the expected {quantity(question)} of {a!r} minus that of {b!r}, averaged over the rows"
        " tested so far"
    )


def quicker_tests(question: Question, rounds: int, lag: int) -> str:
    """Name the options that need fewer rounds, each for a claim of its own."""
    # Wins would favour probabilities that are too confident.
    by_wins = not question.by_wins and question.loss not in PROBABILITY_LOSSES
    asymptotic = question.exact and rounds >= fewest_rounds(lag)
    ways = ["--by wins tests who wins more often"] * by_wins
    ways += ["--no-exact is asymptotic"] * asymptotic
    ways += ["one short horizon, chosen with --where, overlaps less"] * (
        lag > 1 and not question.delay
    )
    return f"Other tests may need fewer: {'; '.join(ways)}." if ways else ""
