"""Decision rules that maximize a metric of class counts, such as F1."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from models.base import Array
from models.meta.calibration import choose_classes, convert_to_scores
from trainer.evaluation.metrics.probabilities import count_by_threshold, get_probabilities
from trainer.evaluation.predictions import Predictions
from trainer.evaluation.scorer import CountFunction

# Candidate powers of the class prior by which multiclass probabilities are divided.
PRIOR_EXPONENTS = np.linspace(0, 1, 11)
# Scores are averaged over neighboring thresholds, so that a narrow peak of noise is not chosen.
# The window spans this share of the thresholds between the best one and the nearer end.
SMOOTHING_SHARE = 0.1


def tune_offsets(predictions: Predictions, count_func: CountFunction) -> Array:
    """Return the offsets of the log-probabilities that maximize `count_func` on `predictions`."""
    if predictions.class_count == 2:
        return np.array([0.0, -_tune_log_odds_threshold(predictions, count_func)])
    return _tune_prior_exponent(predictions, count_func)


def _tune_log_odds_threshold(predictions: Predictions, count_func: CountFunction) -> float:
    log_odds = convert_to_scores(get_probabilities(predictions))
    distinct = np.unique(log_odds)[::-1]
    # Threshold k predicts the second class for the k highest distinct log-odds.
    thresholds = np.concatenate(
        [distinct[:1] + 1, (distinct[:-1] + distinct[1:]) / 2, distinct[-1:] - 1]
    )
    true_positives, predicted_positives = count_by_threshold(predictions.y_true == 1, log_odds)
    actual = np.bincount(predictions.y_true, minlength=2)
    true_negatives = actual[0] - (predicted_positives - true_positives)
    scores = count_func(
        np.column_stack([true_negatives, true_positives]),
        np.tile(actual.astype(float), (len(thresholds), 1)),
        np.column_stack([len(predictions) - predicted_positives, predicted_positives]),
        predictions.positive_index,
    )
    peak = int(scores.argmax())
    if scores[peak] < 1:  # a threshold that separates the classes needs no smoothing
        half_window = int(SMOOTHING_SHARE * min(peak, len(scores) - peak))
        peak = int(uniform_filter1d(scores, 2 * half_window + 1, mode="nearest").argmax())
    return float(thresholds[peak])


def _tune_prior_exponent(predictions: Predictions, count_func: CountFunction) -> Array:
    """One parameter for all classes, since an offset for each would overfit rare classes."""
    y_true = predictions.y_true
    actual = np.bincount(y_true, minlength=predictions.class_count).astype(float)
    candidates = -PRIOR_EXPONENTS[:, None] * np.log(actual + 1)
    correct = []
    predicted = []
    for offsets in candidates:
        y_pred = choose_classes(get_probabilities(predictions), offsets)
        correct.append(np.bincount(y_pred[y_pred == y_true], minlength=len(actual)))
        predicted.append(np.bincount(y_pred, minlength=len(actual)))
    scores = count_func(
        np.array(correct, float),
        np.tile(actual, (len(candidates), 1)),
        np.array(predicted, float),
        predictions.positive_index,
    )
    return candidates[scores.argmax()]
