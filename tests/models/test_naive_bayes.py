import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.utils.estimator_checks import check_estimator

from models import NaiveBayes

LAYOUTS = [np.asarray, np.asfortranarray, sparse.csr_array]


def make_problem(class_count, sample_count=300):
    """Generate Boolean features, continuous features with some zeros, and imbalanced labels."""
    rng = np.random.default_rng(0)
    y = np.minimum(rng.integers(0, class_count + 1, sample_count), class_count - 1)
    X_boolean = rng.random((sample_count, 4)) < rng.random((class_count, 4))[y]
    X_continuous = rng.normal(rng.normal(size=(class_count, 3))[y], 1 + y[:, None])
    return X_boolean.astype(float), X_continuous * (rng.random(X_continuous.shape) < 0.8), y


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("class_count", [2, 4])
def test_naive_bayes_matches_sklearn_with_constant_columns(class_count, layout):
    X_boolean, X_continuous, y = make_problem(class_count)
    for X, reference in (
        (X_boolean, BernoulliNB(alpha=0.5)),
        (X_continuous, GaussianNB(var_smoothing=1e-3)),
    ):
        X = np.c_[X, np.zeros(len(y)), np.ones(len(y))]
        model = NaiveBayes(alpha=0.5, var_floor=1e-3).fit(layout(X), y)
        expected = reference.fit(X, y).predict_log_proba(X)
        np.testing.assert_allclose(model.predict_log_proba(layout(X)), expected, atol=1e-10)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sample_count", [300, 80_000])
def test_naive_bayes_multiplies_likelihoods_of_mixed_features(layout, sample_count):
    X_boolean, X_continuous, y = make_problem(3, sample_count)
    X = layout(np.c_[X_continuous[:, :1], X_boolean, X_continuous[:, 1:]])
    model = NaiveBayes().fit(X, y)
    joint = BernoulliNB().fit(X_boolean, y).predict_joint_log_proba(X_boolean)
    joint += GaussianNB().fit(X_continuous, y).predict_joint_log_proba(X_continuous)
    expected = softmax(joint - np.log(np.bincount(y)), axis=1)
    np.testing.assert_array_equal(model.boolean_columns_, [1, 2, 3, 4])
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-10)


@pytest.mark.parametrize("class_count", [2, 4])
def test_naive_bayes_logistic_form_matches_posterior(class_count):
    X_boolean, X_continuous, y = make_problem(class_count)
    for X, shared_variance in (np.c_[X_boolean, X_continuous + 100], True), (X_boolean, False):
        model = NaiveBayes(shared_variance=shared_variance).fit(X, y)
        logits = X @ model.arrays()["w"] + model.arrays()["b"]
        expected = expit(np.c_[-logits, logits]) if class_count == 2 else softmax(logits, axis=1)
        np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-10)


def test_naive_bayes_has_no_logistic_form_with_separate_variances():
    _, X_continuous, y = make_problem(2)
    model = NaiveBayes().fit(X_continuous, y)
    assert model.arrays() == {}
    with pytest.raises(AttributeError, match="shared_variance"):
        _ = model.coef_


def test_naive_bayes_treats_positive_values_in_boolean_columns_as_true():
    _, X_continuous, y = make_problem(3)
    model, reference = (
        NaiveBayes(boolean=[0, 1, 2]).fit(X_continuous, y),
        BernoulliNB().fit(X_continuous, y),
    )
    np.testing.assert_allclose(
        model.predict_proba(X_continuous), reference.predict_proba(X_continuous)
    )


def test_naive_bayes_ignores_large_offset_and_constant_column():
    _, X_continuous, y = make_problem(2)
    expected = NaiveBayes().fit(X_continuous, y).predict_proba(X_continuous)
    model = NaiveBayes().fit(np.c_[X_continuous + 1e8, np.full(len(y), 0.1)], y)
    np.testing.assert_allclose(
        model.predict_proba(np.c_[X_continuous + 1e8, y]), expected, atol=1e-6
    )


def test_naive_bayes_applies_variance_floor_to_single_sample_class():
    model = NaiveBayes().fit([[0.5], [2.0], [3.0]], ["a", "b", "b"])
    assert model.predict([[0.5], [0.6]]).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "parameters",
    [{"alpha": 0}, {"var_floor": -1}, {"shared_variance": "no"}, {"boolean": [4]}, {"boolean": 1}],
)
def test_naive_bayes_rejects_invalid_parameters(parameters):
    X_boolean, _, y = make_problem(2)
    with pytest.raises(ValueError, match=f"{next(iter(parameters))} must be"):
        NaiveBayes(**parameters).fit(X_boolean, y)


@pytest.mark.parametrize("shared_variance", [False, True])
def test_naive_bayes_passes_estimator_checks(shared_variance):
    check_estimator(NaiveBayes(shared_variance=shared_variance), on_skip=None)
