import json
from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from models import AveragedPerceptron, KernelPerceptron, Perceptron
from models._numeric import threads
from models.solvers import kernel_perceptron

MODELS = [Perceptron, AveragedPerceptron, KernelPerceptron]
LAYOUTS = [np.asarray, np.asfortranarray, sparse.csr_array, lambda X: X.astype(np.float32)]


def make_noisy_problem(class_count, sample_count=600, seed=0):
    """Generate integer features, which every layout and dtype represents exactly."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-9, 10, (sample_count, 8)) * (rng.random((sample_count, 8)) < 0.7)
    scores = X @ rng.normal(size=(8, class_count)) + 3 * rng.normal(
        size=(sample_count, class_count)
    )
    return X.astype(float), scores.argmax(axis=1)


def encode_signs(y):
    return [np.where(y == c, 1, -1) for c in (np.unique(y) if y.max() > 1 else [1])]


def fit_reference_perceptron(X, y, iters):
    """Return the online and the averaged weights of the textbook algorithms."""
    w = np.zeros(X.shape[1] + 1)
    mean = total_count = correct_count = 0
    for x, sign in list(zip(np.c_[X, np.ones(len(X))], y, strict=True)) * iters:
        if sign * (w @ x) > 0:
            correct_count += 1
            continue
        if total_count + correct_count:
            mean = (total_count * mean + correct_count * w) / (total_count + correct_count)
        total_count += correct_count
        w = w + sign * x
        correct_count = 0
    return {
        Perceptron: w,
        AveragedPerceptron: (total_count * mean + correct_count * w)
        / (total_count + correct_count),
    }


def fit_reference_kernel_perceptron(gram, y, iters):
    coef = np.zeros(len(y))
    for i in list(range(len(y))) * iters:
        if y[i] * (coef @ gram[i]) <= 0:
            coef[i] += y[i]
    return coef


@pytest.mark.parametrize("model", [Perceptron, AveragedPerceptron])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("class_count", [2, 4])
def test_perceptron_weights_match_reference(model, layout, class_count, monkeypatch):
    monkeypatch.setattr(threads, "WORK_PER_CALL", 2000)
    X, y = make_noisy_problem(class_count)
    estimator = model(iters=4).fit(layout(X), y)
    expected = [fit_reference_perceptron(X, signs, 4)[model] for signs in encode_signs(y)]
    np.testing.assert_allclose(np.c_[estimator.coef_, estimator.intercept_], expected, atol=1e-9)


def test_averaged_perceptron_keeps_averaging_after_convergence():
    X, y = np.array([[1.0, 2], [-3, 1], [2, 5], [-1, -1]]), np.array([1, -1, 1, -1])
    estimator = AveragedPerceptron(iters=9).fit(X, y)
    expected = fit_reference_perceptron(X, y, 9)[AveragedPerceptron]
    np.testing.assert_allclose(np.r_[estimator.coef_[0], estimator.intercept_], expected)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("cached_row_count", [0, 100, 600])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_kernel_perceptron_coefficients_match_reference(
    kernel, cached_row_count, class_count, layout, monkeypatch
):
    monkeypatch.setattr(kernel_perceptron, "CACHE_BYTES", 8 * 600 * cached_row_count)
    monkeypatch.setattr(kernel_perceptron, "MAX_PENDING", 90)
    X, y = make_noisy_problem(class_count)
    gram = {
        "linear": 1 + X @ X.T,
        "poly": (2 + X @ X.T) ** 3,
        "rbf": np.exp(-0.01 * cdist(X, X, "sqeuclidean")),
    }[kernel]
    expected = np.array(
        [fit_reference_kernel_perceptron(gram, signs, 3) for signs in encode_signs(y)]
    )
    model = KernelPerceptron(kernel=kernel, gamma=0.01, iters=3)
    *_, last_metrics = model.steps(layout(X), y)
    np.testing.assert_array_equal(np.sort(model.support_), np.flatnonzero(expected.any(axis=0)))
    np.testing.assert_array_equal(model.dual_coef_, expected[:, model.support_])
    scores = model.decision_function(layout(X))
    np.testing.assert_allclose(scores, np.squeeze(gram @ expected.T), atol=1e-9)
    assert last_metrics["train_accuracy"] == model.score(X, y)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_kernel_perceptron_matches_reference_on_wide_data(layout):
    X, y = make_noisy_problem(2, 40)
    X = np.tile(X, 30)
    expected = fit_reference_kernel_perceptron((2 + X @ X.T) ** 2, encode_signs(y)[0], 5)
    model = KernelPerceptron(p=2, iters=5).fit(layout(X), y)
    rows = np.flatnonzero(expected)
    np.testing.assert_array_equal(model.arrays()["alpha"], np.c_[rows + 1, expected[rows]])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("class_count", [2, 3])
def test_perceptron_staged_predictions_match_separate_fits(model, class_count):
    X, y = make_noisy_problem(class_count)
    X_new, _ = make_noisy_problem(class_count, 50, seed=1)
    estimator = model(iters=6)
    snapshots = [estimator.snapshot() for _ in estimator.steps(X, y)]
    predict_stages = snapshots[0].make_staged_predictor(X_new)
    staged_scores = [
        *predict_stages(snapshots[:1]),
        *predict_stages(snapshots[1:4]),
        *predict_stages(snapshots[4:]),
    ]
    for iters, scores in enumerate(staged_scores, 1):
        np.testing.assert_allclose(scores, model(iters=iters).fit(X, y).decision_function(X_new))


@pytest.mark.parametrize("model", MODELS)
def test_perceptron_is_independent_of_thread_count(model, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 400)), rng.integers(0, 5, 900)
    scores = []
    for thread_count in "1", "3":
        monkeypatch.setenv("NUMBA_NUM_THREADS", thread_count)
        scores.append(model(iters=3).fit(X, y).decision_function(X))
    np.testing.assert_allclose(*scores, rtol=1e-9)


@pytest.mark.parametrize("model", [Perceptron, AveragedPerceptron])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_perceptron_shuffle_permutes_each_epoch(model, layout):
    X, y = make_noisy_problem(3)
    rng = np.random.default_rng(7)
    order = np.concatenate([rng.permutation(len(y)) for _ in range(3)])
    expected = [
        fit_reference_perceptron(X[order], signs[order], 1)[model] for signs in encode_signs(y)
    ]
    estimator = model(iters=3, shuffle=True, random_state=7).fit(layout(X), y)
    np.testing.assert_allclose(np.c_[estimator.coef_, estimator.intercept_], expected, atol=1e-9)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_kernel_perceptron_shuffle_reports_original_row_indices(layout):
    X, y = make_noisy_problem(2)
    order = np.random.default_rng(7).permutation(len(y))
    gram = (2 + X[order] @ X[order].T) ** 3
    expected = np.zeros(len(y))
    expected[order] = fit_reference_kernel_perceptron(gram, encode_signs(y)[0][order], 3)
    model = KernelPerceptron(iters=3, shuffle=True, random_state=7).fit(layout(X), y)
    rows = np.flatnonzero(expected)
    np.testing.assert_array_equal(model.arrays()["alpha"], np.c_[rows + 1, expected[rows]])
    np.testing.assert_allclose(model.decision_function(X), (2 + X @ X.T) ** 3 @ expected)


@pytest.mark.parametrize("model", MODELS)
def test_perceptron_shuffle_learns_from_rows_sorted_by_class(model):
    """Synthetic data on which the best possible accuracy is 0.977."""
    y = np.repeat([0, 1], 500)
    X = np.random.default_rng(0).normal(size=(1000, 4)) + 2 * y[:, None]
    estimator = model(shuffle=True)
    assert max(estimator.score(X, y) for _ in estimator.steps(X, y)) > 0.95


@pytest.mark.parametrize("model", MODELS)
def test_perceptron_without_stored_shuffle_parameters_is_usable(model):
    X, y = make_noisy_problem(2, 50)
    estimator = model(iters=2).fit(X, y)
    expected = estimator.decision_function(X)
    del estimator.shuffle, estimator.random_state
    assert repr(estimator) == f"{model.__name__}(iters=2)"
    np.testing.assert_array_equal(estimator.decision_function(X), expected)
    np.testing.assert_array_equal(clone(estimator).fit(X, y).decision_function(X), expected)


@pytest.mark.parametrize("name", ["perceptron", "averaged_perceptron", "kernel_perceptron"])
@pytest.mark.parametrize("dataset", ["table", "digits", "digits10", "pa2", "q3_1", "ucf101", None])
def test_perceptron_config_shuffles_only_user_data(name, dataset):
    config_directory = Path(__file__).parents[2] / "conf"
    config = OmegaConf.create({"dataset": {"_target_": "user_module.load"}})
    config.model = OmegaConf.load(config_directory / "model" / f"{name}.yaml")
    if dataset:
        config.dataset = OmegaConf.load(config_directory / "dataset" / f"{dataset}.yaml")
    assert config.model.shuffle is (dataset in ("table", None))


def test_kernel_perceptron_rejects_overflowing_degree():
    X, y = make_noisy_problem(2, 100)
    with pytest.raises(ValueError, match=r"p=200 overflows.*at most \d+") as error:
        KernelPerceptron(p=200).fit(X, y)
    model = KernelPerceptron(p=int(str(error.value).split("at most ")[1].split(",")[0]))
    assert np.isfinite(model.fit(X, y).decision_function(X)).all()
    with pytest.raises(ValueError, match="overflows"):
        model.predict(1000 * X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KernelPerceptron(p=0), "p must be a whole number of at least 1, not 0"),
        (KernelPerceptron(p=2.5), "not 2.5"),
        (
            KernelPerceptron(kernel="cubic"),
            "kernel must be one of linear, poly, rbf, precomputed, not 'cubic'",
        ),
        (KernelPerceptron(kernel="rbf", gamma=-1), "gamma must be a number above 0"),
        (Perceptron(shuffle="yes"), "shuffle must be true or false, not 'yes'"),
        (KernelPerceptron(shuffle=1), "shuffle must be true or false, not 1"),
        (Perceptron(iters=True), "iters must be a whole number"),
    ],
)
def test_perceptron_rejects_invalid_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*make_noisy_problem(2, 20))


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e200])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_perceptron_reports_location_of_invalid_value(value, layout):
    X, y = make_noisy_problem(2, 20)
    X[4, 2] = value
    with pytest.raises(ValueError, match="sample 5, feature 3 is"):
        Perceptron().fit(layout(X), y)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shuffle", [False, True])
def test_perceptron_passes_estimator_checks(model, shuffle):
    check_estimator(model(shuffle=shuffle), on_skip=None)


@pytest.fixture(scope="module")
def pa2(pa2_dir):
    train, val, test = (
        np.loadtxt(pa2_dir / f"pa2_{name}.csv", delimiter=",")
        for name in ("train", "valid", "test_no_label")
    )
    splits = [(rows[:, 1:], np.where(rows[:, 0] == 3, 1, -1)) for rows in (train, val)]
    return *splits, (test, np.loadtxt(pa2_dir / "test_labels.txt"))


@pytest.mark.parametrize(
    ("name", "model"),
    [("perceptron", Perceptron()), ("averaged_perceptron", AveragedPerceptron())]
    + [(f"kernel_perceptron p={p}", KernelPerceptron(p=p)) for p in (1, 2, 3, 7, 15)],
)
def test_perceptron_curves_match_course_reference(name, model, pa2, reference_data):
    expected = json.loads((reference_data / "reference/expected.json").read_text())["pa2"][name]
    train, val, (test, y_test) = pa2
    snapshots = [model.snapshot() for _ in model.steps(*train)]
    for key, (X, y) in ("train_correct", train), ("val_correct", val):
        assert [
            np.sum((s > 0) == (y > 0)) for s in model.make_staged_predictor(X)(snapshots)
        ] == expected[key]
    y_pred = snapshots[expected["best_step"] - 1].predict(test)
    assert np.sum(y_pred == 1) == expected["test_predicted_positive"]
    assert np.sum(y_pred == y_test) == expected["test_correct"]
