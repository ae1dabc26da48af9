"""Scorers, calibration and threshold tuning, against scikit-learn and SciPy."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.svm import LinearSVC

from models.meta.calibration import Calibrator, choose_classes
from trainer.evaluation.metrics.external import find_sklearn_scorer, make_configured_scorer
from trainer.evaluation.predictions import Predictions
from trainer.evaluation.tasks import get_task
from trainer.evaluation.thresholds import tune_offsets
from trainer.training.postprocessing import Calibration

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLASSIFICATION = get_task("classification")


def make_predictions(seed, class_count, sample_count=90, positive_index=1, signal=1.5):
    """Return synthetic predictions whose rounded scores have ties."""
    rng = np.random.default_rng(seed)
    y_true = rng.integers(0, class_count, sample_count)
    logits = signal * np.eye(class_count)[y_true] + rng.normal(size=(sample_count, class_count))
    logits = logits.round(seed % 3)
    y_score = logits[:, 1] - logits[:, 0] if class_count == 2 else logits
    return Predictions(
        y_true,
        logits.argmax(axis=1),
        y_score,
        softmax(logits, axis=1),
        classes=np.array(list("abcdef"[:class_count])),
        positive_index=positive_index,
    )


def assert_matches_reference(scorer, predictions, reference):
    """Compare the plain score, and the score under the counts of a bootstrap draw."""
    sample_count = len(predictions)
    drawn = np.random.default_rng(0).integers(0, sample_count, sample_count)
    weights = np.array([np.ones(sample_count), np.bincount(drawn, minlength=sample_count)])
    expected = [reference(predictions), reference(predictions.take(drawn))]
    assert scorer.score_func(predictions, weights) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("accuracy", metrics.accuracy_score),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ("macro_f1", partial(metrics.f1_score, average="macro")),
        ("mcc", metrics.matthews_corrcoef),
    ],
)
def test_label_scorers_match_scikit_learn(name, reference, seed):
    predictions = make_predictions(seed, class_count=2 + seed, sample_count=12 + 9 * seed)
    scorer = CLASSIFICATION.scorers[name]
    assert_matches_reference(scorer, predictions, lambda p: reference(p.y_true, p.y_pred))


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_binary_scorers_match_scikit_learn_for_either_positive_class(seed, positive):
    references = {
        "f1": lambda p: metrics.f1_score(p.y_true, p.y_pred, pos_label=positive),
        "ap": lambda p: metrics.average_precision_score(
            p.y_true == positive, p.y_score * (2 * positive - 1)
        ),
        "roc_auc": lambda p: metrics.roc_auc_score(p.y_true == positive, p.y_proba[:, positive]),
        "log_loss": lambda p: metrics.log_loss(p.y_true, p.y_proba),
        "brier": lambda p: metrics.brier_score_loss(p.y_true, p.y_proba[:, 1]),
    }
    predictions = make_predictions(seed, 2, positive_index=positive)
    for name, reference in references.items():
        assert_matches_reference(CLASSIFICATION.scorers[name], predictions, reference)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("ap", metrics.average_precision_score),
        ("roc_auc", partial(metrics.roc_auc_score, multi_class="ovr")),
        ("log_loss", metrics.log_loss),
        ("brier", metrics.brier_score_loss),
    ],
)
def test_multiclass_probability_scorers_match_scikit_learn(name, reference):
    scorer = CLASSIFICATION.scorers[name]
    assert_matches_reference(
        scorer, make_predictions(1, 4), lambda p: reference(p.y_true, p.y_proba)
    )


@pytest.mark.parametrize("target_count", [1, 3])
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("rmse", lambda *pair: metrics.mean_squared_error(*pair) ** 0.5),
        ("rmsle", lambda *pair: metrics.mean_squared_log_error(*pair) ** 0.5),
        ("mae", metrics.mean_absolute_error),
        ("r2", metrics.r2_score),
    ],
)
def test_regression_scorers_match_scikit_learn(name, reference, target_count):
    rng = np.random.default_rng(target_count)
    y_true = 1e6 + rng.normal(size=(40, target_count))
    predictions = Predictions(y_true, y_true + rng.normal(size=y_true.shape) / 2)
    scorer = get_task("regression").scorers[name]
    assert_matches_reference(scorer, predictions, lambda p: reference(p.y_true, p.y_pred))


@pytest.mark.parametrize("positive", [0, 1])
def test_find_sklearn_scorer_scores_the_positive_class(positive):
    references = {
        "precision": lambda p: metrics.precision_score(p.y_true, p.y_pred, pos_label=positive),
        "neg_log_loss": lambda p: -metrics.log_loss(p.y_true, p.y_proba),
        "average_precision": lambda p: metrics.average_precision_score(
            p.y_true == positive, p.y_score * (2 * positive - 1)
        ),
    }
    predictions = make_predictions(2, 2, positive_index=positive)
    for name, reference in references.items():
        assert_matches_reference(
            find_sklearn_scorer(name, "classification"), predictions, reference
        )


def test_find_sklearn_scorer_assigns_every_scorer_to_one_task():
    tasks_by_name = {
        name: [task for task in ("classification", "regression") if find_sklearn_scorer(name, task)]
        for name in metrics.get_scorer_names()
        if not name.endswith("_samples")  # these need multilabel targets
    }
    assert [name for name, tasks in tasks_by_name.items() if len(tasks) != 1] == []
    assert tasks_by_name["neg_median_absolute_error"] == ["regression"]
    assert tasks_by_name["f1_weighted"] == tasks_by_name["roc_auc_ovo"] == ["classification"]


def test_configured_scorer_receives_original_labels_and_arguments():
    node = {"_target_": "sklearn.metrics.fbeta_score", "beta": 2, "pos_label": "a"}
    scorer = make_configured_scorer("f2", {**node, "greater_is_better": True})
    assert_matches_reference(
        scorer,
        make_predictions(0, 2),
        lambda p: metrics.fbeta_score(p.y_true, p.y_pred, beta=2, pos_label=0),
    )
    with pytest.raises(ValueError, match="must set greater_is_better"):
        make_configured_scorer("f2", node)


def test_score_steps_updates_probability_metrics_while_labels_are_unchanged():
    rng = np.random.default_rng(0)
    y_true = rng.integers(0, 2, 20)
    scores = rng.normal(size=20) + rng.normal(size=(50, 20)).cumsum(axis=0) / 20
    steps = [
        Predictions(
            y_true,
            (score > 0).astype(int),
            score,
            expit(np.outer(score, [-1, 1])),
            classes=np.arange(2),
        )
        for score in scores
    ]
    scorers = list(CLASSIFICATION.scorers.values())
    expected = [{scorer.name: scorer.score(step) for scorer in scorers} for step in steps]
    assert CLASSIFICATION.score_steps(steps, scorers) == expected
    assert len({row["accuracy"] for row in expected}) < len({row["log_loss"] for row in expected})


def test_calibrator_matches_platt_scaling_of_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = (X[:, 0] + rng.normal(size=300) > 0.7).astype(int)
    model = LinearSVC().fit(X, y)
    expected = CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y).predict_proba(X)
    for scale in (1e-9, 1, 1e40):
        scores = scale * model.decision_function(X)
        assert Calibrator.fit(scores, y).predict_proba(scores) == pytest.approx(expected, abs=1e-4)


def test_calibrator_finds_the_temperature_of_least_log_loss():
    predictions = make_predictions(2, 4, sample_count=3000)
    scores = 50 * predictions.y_score
    expected = minimize_scalar(
        lambda slope: metrics.log_loss(predictions.y_true, softmax(slope * scores, axis=1)),
        bounds=(0, 0.1),
        options={"xatol": 1e-8},
    )
    assert Calibrator.fit(scores, predictions.y_true).slope == pytest.approx(expected.x, rel=5e-3)


@pytest.mark.parametrize("name", ["f1", "mcc", "balanced_accuracy"])
def test_tune_offsets_approaches_the_best_threshold_for_a_rare_class(name):
    rng = np.random.default_rng(0)
    probability = expit(rng.normal(-3.5, 1.5, 5000))
    y_true = (rng.random(5000) < probability).astype(int)
    y_proba = np.column_stack([1 - probability, probability])
    scorer = CLASSIFICATION.scorers[name]

    def score(y_pred):
        return scorer.score(Predictions(y_true, y_pred.astype(int), classes=np.arange(2)))

    offsets = tune_offsets(
        Predictions(y_true, y_true, None, y_proba, classes=np.arange(2)), scorer.count_func
    )
    best_score = max(score(probability > threshold) for threshold in np.linspace(0.01, 0.9, 200))
    assert score(choose_classes(y_proba, offsets)) > best_score - 0.02 > score(probability > 0.5)


def test_calibration_does_not_inflate_a_tuned_metric_on_noise():
    scorer = CLASSIFICATION.scorers["balanced_accuracy"]
    noise = [make_predictions(seed, 2, signal=0) for seed in range(2, 300, 3)]
    scores = [scorer.score(Calibration(scorer).cross_fit(each)) for each in noise]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.015)
