"""Greedy ensemble selection (Caruana et al., 2004) on held-out predictions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from models.base import Array
from models.meta.calibration import compute_log_probabilities, convert_to_scores
from trainer.evaluation.metrics.probabilities import get_probabilities
from trainer.evaluation.predictions import Predictions
from trainer.evaluation.tasks import AnyScorer, get_task

ROUND_COUNT = 20
MAX_SELECTION_SAMPLES = 30_000


def iter_greedy_weights(
    members: Sequence[Predictions], scorer: AnyScorer, first: int
) -> Iterator[Array]:
    """Start from member `first`, and yield the weights after each round.

    Each round adds, with replacement, the member that lowers the loss of the average most.
    """
    stride = int(np.ceil(len(members[0]) / MAX_SELECTION_SAMPLES))
    members = [member.take(np.arange(0, len(member), stride)) for member in members]
    responses, compute_loss = _make_objective(members, scorer)
    counts = np.zeros(len(members))
    total = np.zeros_like(responses[0])
    chosen = first
    for size in range(1, ROUND_COUNT + 1):
        counts[chosen] += 1
        total += responses[chosen]
        yield counts / size
        losses = [compute_loss((total + response) / (size + 1)) for response in responses]
        chosen = int(np.argmin(losses))


def average_predictions(members: Sequence[Predictions], weights: Array) -> Predictions:
    """Return what the ensemble with these weights predicts."""
    used = [(member, weight) for member, weight in zip(members, weights, strict=True) if weight]
    if members[0].classes is None:
        y_pred = np.sum([weight * member.y_pred for member, weight in used], axis=0)
        return replace(members[0], y_pred=y_pred)
    y_proba = np.sum([weight * get_probabilities(member) for member, weight in used], axis=0)
    return replace(
        members[0],
        y_pred=y_proba.argmax(axis=1),
        y_score=convert_to_scores(y_proba),
        y_proba=y_proba,
    )


def _make_objective(
    members: Sequence[Predictions], scorer: AnyScorer
) -> tuple[list[Array], Callable[[Array], float]]:
    """Return each member's response, and the loss of an average of responses.

    Classifiers minimize the log loss: counting and ranking metrics are too noisy to select on.
    """
    reference = members[0]
    if reference.classes is not None:
        rows = np.arange(len(reference))
        responses = [get_probabilities(member)[rows, reference.y_true] for member in members]
        return responses, lambda true_proba: -compute_log_probabilities(true_proba).mean()
    if not scorer.is_vectorized:
        scorer = get_task("regression").scorers["rmse"]
    responses = [member.y_pred.astype(float) for member in members]
    return responses, lambda y_pred: -scorer.sign * scorer.score(replace(reference, y_pred=y_pred))
