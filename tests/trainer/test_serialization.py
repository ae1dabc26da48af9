"""Saving and loading models, and rejecting files that are unsafe or inconsistent."""

import io
import json
import pkgutil
import zipfile
from functools import partial

import numpy as np
import pytest
import skops.io
from scipy import sparse
from sklearn import ensemble, svm
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer
from sklearn.tree import DecisionTreeClassifier

import models
from data.schema import Schema, SubmissionFormat
from trainer import TrainerError
from trainer.artifacts.serialization import load_model, save_model
from trainer.artifacts.skops_io import load_archive
from trainer.artifacts.trust import TrustPolicy
from trainer.training.trained_model import TrainedModel

X = np.random.default_rng(0).normal(size=(60, 3))
X[:, 0] = np.arange(60) % 4
y = (X[:, 1] + (X[:, 0] == 2) > 0.3).astype(int)
DEFAULT_POLICY = TrustPolicy(frozenset())


def make_boosting():
    return ensemble.HistGradientBoostingClassifier(
        max_iter=2, categorical_features=[0], min_samples_leaf=3
    )


@pytest.fixture
def reload(tmp_path):
    def save_and_load(estimator, schema=None):
        model = TrainedModel("classification", estimator, None, schema or Schema())
        save_model(model, tmp_path / "model")
        return load_model(tmp_path / "model")

    return save_and_load


@pytest.mark.parametrize(
    "estimator",
    [
        make_boosting(),
        make_pipeline(SplineTransformer(), LogisticRegression()),
        make_pipeline(models.Preprocessor(), models.Perceptron()),
        GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=2, scoring="f1"),
        ensemble.GradientBoostingClassifier(n_estimators=2),
        ensemble.GradientBoostingClassifier(n_estimators=2, init=LogisticRegression()),
        ensemble.GradientBoostingRegressor(n_estimators=2, init="zero"),
        make_pipeline(KMeans(3), KNeighborsClassifier(algorithm="brute")),
        ensemble.AdaBoostClassifier(n_estimators=2),
        ensemble.BaggingClassifier(n_estimators=2, max_features=2),
        ensemble.StackingClassifier([("svm", svm.SVC())], cv=2),
        KNeighborsClassifier(algorithm="kd_tree", leaf_size=4),
        KNeighborsClassifier(algorithm="ball_tree", leaf_size=4),
        svm.SVR(),
        models.AveragedPerceptron(),
        models.KernelPerceptron(),
        models.LogisticRegression(),
        models.MulticlassSVM(),
        models.NaiveBayes(),
        models.Ridge(),
        models.RidgeClassifier(),
        models.SVM(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_load_model_restores_predictions_without_trust(reload, estimator):
    expected = estimator.fit(X, y).predict(X)
    np.testing.assert_array_equal(reload(estimator).predict(X), expected)


@pytest.mark.parametrize(
    ("module_name", "name"),
    [
        ("pkgutil", "resolve_name"),
        ("data.formats", "resolve_name"),  # imported there
        ("data.formats", "read_samples"),  # in a package that config files name
        ("models.kernels", "compute_squared_norms"),
        ("models.kernels", "shift_samples"),
        ("sklearn.datasets._base", "clear_data_home"),
        ("sklearn.metrics._ranking", "partial"),
        ("sklearn.utils._testing", "TempMemmap"),
        ("numpy", "ndarray"),
        ("oplabel", "anything"),
    ],
)
def test_load_archive_rejects_untrusted_names(module_name, name):
    with zipfile.ZipFile(io.BytesIO(skops.io.dumps(pkgutil.resolve_name))) as source:
        schema = json.loads(source.read("schema.json"))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        node = schema | {"__module__": module_name, "__class__": name}
        archive.writestr("schema.json", json.dumps(node))
    with pytest.raises(TrainerError, match=f"needs {module_name}.{name}, which is not trusted"):
        load_archive(buffer.getvalue(), DEFAULT_POLICY, 2)


@pytest.mark.parametrize("function", [partial(pkgutil.resolve_name), LogisticRegression().fit])
def test_load_model_rejects_wrapped_functions_and_methods(reload, function):
    with pytest.raises(TrainerError, match=r"not trusted|cannot be imported"):
        reload(FunctionTransformer(function))


@pytest.mark.parametrize(
    ("field", "value"), [("left_child", 10**6), ("right_child", 0), ("feature", 3), ("feature", -1)]
)
def test_load_model_rejects_invalid_tree(reload, field, value):
    estimator = DecisionTreeClassifier().fit(X, y)
    state = estimator.tree_.__getstate__()
    state["nodes"] = state["nodes"].copy()
    state["nodes"][field][0] = value
    estimator.tree_.__setstate__(state)
    with pytest.raises(TrainerError, match=r"invalid Tree: .* index is out of range"):
        reload(make_pipeline(estimator))


@pytest.mark.parametrize(
    "changes",
    [{"left": 999}, {"right": 0}, {"feature_idx": 3}, {"is_categorical": 1, "bitset_idx": 99}],
)
def test_load_model_rejects_invalid_boosting_predictor(reload, changes):
    estimator = make_boosting().fit(X, y)
    for field, value in changes.items():
        estimator._predictors[0][0].nodes[field][0] = value
    with pytest.raises(TrainerError, match="index is out of range"):
        reload(estimator)


@pytest.mark.parametrize(
    ("estimator", "name", "value", "message"),
    [
        (svm.SVC(), "_dual_coef_", np.zeros((1, 1)), "_dual_coef_ has shape"),
        (svm.SVC(), "_validate_for_predict", np.abs, "replaces a method"),
        (KNeighborsClassifier(), "_y", 10**8 * y, "class index is out of range"),
        (KNeighborsClassifier(), "_y", y[:1], "_y has shape"),
        (KNeighborsClassifier(), "_fit_X", X[:, :1], "_fit_X has shape"),
        (KNeighborsClassifier(), "n_samples_fit_", 1000, "_fit_X has shape"),
        (KMeans(2), "cluster_centers_", np.zeros((2, 99)), "cluster_centers_ has shape"),
        (models.NaiveBayes(), "means_", np.zeros((2, 1)), "means_ has shape"),
        (models.SVM(), "support_vectors_", np.zeros((1, 99)), "support_vectors_ has shape"),
        (models.Perceptron(), "surprise_", 1, "unknown attribute surprise_"),
    ],
)
def test_load_model_rejects_inconsistent_state(reload, estimator, name, value, message):
    setattr(estimator.fit(X, y), name, value)
    with pytest.raises(TrainerError, match=message):
        reload(make_pipeline(estimator))


def test_load_model_rejects_boosting_with_more_trees_than_scores(reload):
    estimator = ensemble.GradientBoostingClassifier(n_estimators=2).fit(X, y)
    estimator.estimators_ = np.tile(estimator.estimators_, (1, 3))
    estimator.n_trees_per_iteration_ = 3
    with pytest.raises(TrainerError, match=r"init_ has shape \(2, 1\), expected \(2, 3\)"):
        reload(estimator)


def test_load_model_rejects_sparse_index_out_of_range(reload):
    matrix = sparse.csr_matrix(X)
    matrix.indices[0] = 99
    with pytest.raises(TrainerError, match="invalid csr_matrix"):
        reload(matrix)


def test_load_model_disables_pipeline_cache(reload):
    assert reload(make_pipeline(svm.SVC(), memory="cache")).estimator.memory is None


def test_load_model_rejects_path_in_schema(reload):
    schema = Schema(submission=SubmissionFormat(file_name="../out.csv"))
    with pytest.raises(TrainerError, match="not a file name"):
        reload(models.Perceptron(), schema)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.json", lambda b: b[:100], "damaged"),
        ("model.json", lambda b: b"[]", "damaged"),
        ("model.json", lambda b: b"[" * 100_000, "damaged"),
        ("arrays.npz", lambda b: b[:500], "damaged"),
        ("arrays.npz", lambda b: b[:190] + bytes([~b[190] & 255]) + b[191:], "damaged"),
        ("model.json", lambda b: b.replace(b'"format": 2', b'"format": 99'), "Upgrade trainer"),
        ("model.json", lambda b: b.replace(b'"models.perceptron"', b'"this"'), "not one of"),
    ],
)
def test_load_model_rejects_damaged_or_newer_file(reload, tmp_path, name, damage, message):
    reload(models.Perceptron().fit(X, y))
    path = tmp_path / "model" / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(TrainerError, match=message):
        load_model(path.parent)
