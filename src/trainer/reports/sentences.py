"""Statements about a result that the terminal summary and the report share."""

from collections.abc import Mapping

from trainer.artifacts.result import Result
from trainer.selection.leaderboard import Leaderboard
from trainer.utils.formatting import format_number

MAX_NAMED_TIES = 3


def describe_score(result: Result, score: float) -> str:
    """Return text such as 'val_rmse 53.2', with the λ that a regularization path selected."""
    text = f"{result.metric} {format_number(score)}"
    if "lam" in result.metrics:
        text += f", at λ = {result.metrics['lam']:g}"
    return text


def describe_uncertainty(leaderboard: Leaderboard) -> str:
    """Describe the winner's interval, its expected score on new data, and its ties."""
    sentences = [describe_interval(leaderboard)]
    if leaderboard.score_estimate:
        estimate = format_score_estimate(leaderboard.score_estimate)
        sentences.append(f"Corrected for selection, expect {estimate} on new data.")
    return " ".join(filter(None, [*sentences, describe_ties(leaderboard)]))


def describe_interval(leaderboard: Leaderboard) -> str:
    """Describe what the winner was scored on, and the interval of that score."""
    winner = leaderboard.winner
    basis = f"{winner.run.sizes['val']:,} validation samples"
    if winner.run.config.folds:
        basis = f"{winner.run.config.folds}-fold cross-validation"
    text = f"Scored with {basis}."
    if winner.interval:
        interval = format_range(winner.interval.low, winner.interval.high)
        text = f"With {basis}, the 95% interval is {interval}."
    if len(winner.runs) > 1:
        text += (
            f" The score is the mean of {len(winner.runs)} seeds; the files are the first seed's."
        )
    return text


def describe_ties(leaderboard: Leaderboard) -> str:
    """Name the rows that a paired test does not distinguish from the winner."""
    if len(leaderboard.rows) < 2 or leaderboard.winner.comparison is None:
        return ""
    tied_labels = [row.label for row in leaderboard.rows[1:] if row.is_tied]
    if not tied_labels:
        return "A paired test finds every other row significantly worse."
    names = ", ".join(tied_labels[:MAX_NAMED_TIES])
    if len(tied_labels) > MAX_NAMED_TIES:
        names += f" and {len(tied_labels) - MAX_NAMED_TIES} more"
    return f"A paired test finds no significant difference from {names}."


def format_score_estimate(estimate: Mapping[str, float]) -> str:
    """Return text such as '0.9100 (95% interval 0.8700 to 0.9400)'."""
    interval = format_range(estimate["low"], estimate["high"])
    return f"{format_number(estimate['score'])} (95% interval {interval})"


def format_range(low: float, high: float) -> str:
    """Return text such as '0.8700 to 0.9400'."""
    return f"{format_number(low)} to {format_number(high)}"


def list_warnings(result: Result) -> list[str]:
    """Return the run's warnings, preceded by one if it was interrupted."""
    if result.status == "FINISHED":
        return list(result.warnings)
    return ["This run was interrupted.", *result.warnings]
