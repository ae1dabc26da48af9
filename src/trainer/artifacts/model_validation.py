"""Checks of a loaded model. Compiled code reads these arrays without checking bounds."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from models._numeric.validation import check_integer
from models.base import Array
from trainer.artifacts.migrations import list_class_paths
from trainer.artifacts.trust import is_own_module

# Checks are registered by class path, so that loading imports only the classes that a model uses.
Fitted: TypeAlias = Any

# scikit-learn sets these on any estimator.
_SKLEARN_ATTRIBUTES = {
    "n_features_in_",
    "feature_names_in_",
    "_metadata_request",
    "_sklearn_output_config",
}
_GRADIENT_BOOSTING = "sklearn.ensemble._gb.BaseGradientBoosting"
_TREE_LEAF = -1
_BITSET_WORD_COUNT = 8


def list_objects(root: object) -> list[object]:
    """Return each object that is reachable from `root` once, except numbers and strings."""
    objects: dict[int, object] = {}
    pending = [root]
    while pending:
        value = pending.pop()
        if id(value) not in objects and not isinstance(value, str | int | float | None):
            objects[id(value)] = value
            pending.extend(_iter_children(value))
    return list(objects.values())


def _iter_children(value: object) -> Iterator[object]:
    if inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value):
        return
    if isinstance(value, Mapping):
        yield from (*value.keys(), *value.values())
    elif isinstance(value, list | tuple | set):
        yield from value
    elif isinstance(value, np.ndarray) and value.dtype == object:
        yield from np.asarray(value).flat
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    if hasattr(value, "__dict__"):
        yield from vars(value).values()


def validate_objects(objects: list[object]) -> None:
    """Raise `ValueError` if one of `objects` has an unknown attribute or inconsistent arrays."""
    for value in objects:
        _validate_object(value)
    for value in objects:  # this predicts, so every nested estimator must be valid already
        if _GRADIENT_BOOSTING in list_class_paths(value) and "estimators_" in vars(value):
            _check_initial_scores(value)


def _validate_object(value: object) -> None:
    cls: type = type(value)
    try:
        if is_own_module(cls.__module__):
            _check_known_attributes(value)
        elif isinstance(value, BaseEstimator) and cls.__module__.startswith("sklearn."):
            _check_sklearn_attributes(value)
        if sparse.issparse(value):
            _check_sparse_matrix(value)
        for class_path in list_class_paths(value):
            if class_path in _CHECKS:
                _CHECKS[class_path](value)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"invalid {cls.__name__}: {error}") from error


@cache
def _list_known_attributes(cls: type) -> set[str]:
    names = _SKLEARN_ATTRIBUTES | set(inspect.signature(cls).parameters)
    for base in cls.__mro__:
        names |= inspect.get_annotations(base).keys()
        names |= {name for name, value in vars(base).items() if isinstance(value, cached_property)}
    return names


def _check_known_attributes(instance: object) -> None:
    cls: type = type(instance)
    unknown_names = sorted(vars(instance).keys() - _list_known_attributes(cls))
    _require(not unknown_names, f"unknown attribute {', '.join(unknown_names)}")


def _check_sklearn_attributes(estimator: Fitted) -> None:
    attributes = vars(estimator)
    for name in attributes:  # replacing a method would bypass the estimator's input validation
        is_method = inspect.isfunction(inspect.getattr_static(type(estimator), name, None))
        _require(not is_method, f"the attribute {name} replaces a method")
    _require(attributes.get("input") != "filename", "input='filename' would read arbitrary files")
    if "memory" in attributes:  # a cache of pickle files, which only fitting uses
        estimator.memory = None


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _check_range(name: str, indices: Array, start: int | Array, stop: int) -> None:
    _require(np.all((start <= indices) & (indices < stop)), f"a {name} index is out of range")


def _check_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    _require(array.shape == shape, f"{name} has shape {array.shape}, expected {shape}")


def _check_sparse_matrix(matrix: Fitted) -> None:
    if matrix.format in ("csr", "csc", "bsr"):
        # SciPy skips its check of indptr if the matrix has no entries.
        _require(np.all(np.diff(matrix.indptr) >= 0), "indptr decreases")
        matrix.check_format(full_check=True)


def _check_children(left: Array, right: Array, is_split: Array) -> None:
    """Children follow their parent, so that a traversal ends."""
    _require(len(is_split) > 0, "it has no nodes")
    for children in (left, right):
        _check_range("child", children[is_split], np.flatnonzero(is_split) + 1, len(is_split))


def _check_tree(tree: Fitted) -> None:
    _require(0 < tree.node_count <= tree.capacity, "node_count does not match the nodes")
    _require(min(tree.n_outputs, tree.max_n_classes) > 0, "it has no values")
    is_split = tree.children_left != _TREE_LEAF
    _check_children(tree.children_left, tree.children_right, is_split)
    _check_range("feature", tree.feature[is_split], 0, tree.n_features)


def _check_decision_tree(estimator: Fitted) -> None:
    if "tree_" in vars(estimator):  # ensembles also hold an unfitted template
        _require(estimator.tree_.n_features == estimator.n_features_in_, "feature counts differ")


def _check_gradient_boosting(estimator: Fitted) -> None:
    if "estimators_" not in vars(estimator):
        return
    for stage in estimator.estimators_.flat:
        _require(stage.tree_.n_features == estimator.n_features_in_, "feature counts differ")
    column_count = estimator.estimators_.shape[1]
    _require(column_count == estimator.n_trees_per_iteration_, "tree counts differ")


def _check_initial_scores(estimator: Fitted) -> None:
    """Each stage is added in place to the scores of `init_`."""
    scores = estimator._raw_predict_init(np.zeros((2, estimator.n_features_in_), np.float32))
    _check_shape("the output of init_", scores, (2, estimator.n_trees_per_iteration_))


def _check_histogram_boosting(estimator: Fitted) -> None:
    if "_predictors" not in vars(estimator):
        return
    is_categorical = np.asarray(estimator._bin_mapper.is_categorical_, bool)
    _check_shape("is_categorical_", is_categorical, (estimator.n_features_in_,))
    for predictors in estimator._predictors:
        for predictor in predictors:
            nodes = predictor.nodes
            is_split = nodes["is_leaf"] == 0
            _check_children(nodes["left"], nodes["right"], is_split)
            _check_range("feature", nodes["feature_idx"][is_split], 0, len(is_categorical))
            categorical_nodes = nodes[is_split & (nodes["is_categorical"] != 0)]
            bitsets = predictor.raw_left_cat_bitsets
            _check_shape("raw_left_cat_bitsets", bitsets, (len(bitsets), _BITSET_WORD_COUNT))
            _check_range("bitset", categorical_nodes["bitset_idx"], 0, len(bitsets))
            has_categories = is_categorical[categorical_nodes["feature_idx"]].all()
            _require(has_categories, "a numeric feature has a categorical split")


def _check_libsvm(estimator: Fitted) -> None:
    if "support_" not in vars(estimator):
        return
    vector_count = len(estimator.support_)
    class_count = len(estimator._n_support)
    pair_count = class_count * (class_count - 1) // 2
    _check_shape("_dual_coef_", estimator._dual_coef_, (class_count - 1, vector_count))
    _check_shape("_intercept_", estimator._intercept_, (pair_count,))
    for coefficients in (estimator._probA, estimator._probB):
        _require(len(coefficients) in (0, pair_count), "the probability model has a wrong size")
    if estimator._impl in ("c_svc", "nu_svc"):
        _check_range("support vector", estimator._n_support, 0, vector_count + 1)
        _require(estimator._n_support.sum() == vector_count, "_n_support does not match support_")
    if estimator.kernel == "precomputed" or callable(estimator.kernel):
        _check_range("support vector", estimator.support_, 0, estimator.shape_fit_[0])
    else:
        shape = (vector_count, estimator.n_features_in_)
        _check_shape("support_vectors_", estimator.support_vectors_, shape)


def _check_neighbor_tree(tree: Fitted) -> None:
    samples, indices, nodes, bounds = map(np.asarray, tree.get_arrays())
    _check_shape("idx_array", indices, (len(samples),))
    _check_range("sample", indices, 0, len(samples))
    for name in ("idx_start", "idx_end"):
        _check_range("sample", nodes[name], 0, len(samples) + 1)
    parents = np.flatnonzero(nodes["is_leaf"] == 0)
    _check_range("child", np.append(2 * parents + 2, 0), 0, len(nodes))
    bound_count = 2 if type(tree).__name__.startswith("KDTree") else 1
    _check_shape("node_bounds", bounds, (bound_count, len(nodes), samples.shape[1]))


def _check_neighbors(estimator: Fitted) -> None:
    if "_fit_X" not in vars(estimator):
        return
    sample_count = estimator.n_samples_fit_
    _check_shape("_fit_X", estimator._fit_X, (sample_count, estimator.n_features_in_))
    if "classes_" in vars(estimator) and not estimator.outputs_2d_:
        _check_shape("_y", estimator._y, (sample_count,))
        _check_range("class", estimator._y, 0, len(estimator.classes_))


def _check_kmeans(estimator: Fitted) -> None:
    if "cluster_centers_" in vars(estimator):
        centers = estimator.cluster_centers_
        _check_shape("cluster_centers_", centers, (max(len(centers), 1), estimator.n_features_in_))


def _check_spline(spline: Fitted) -> None:
    type(spline)(spline.t, spline.c, spline.k)  # the constructor validates the knots


def _check_kernel_machine(estimator: Fitted) -> None:
    if "support_vectors_" in vars(estimator):
        shape = (len(estimator.support_), estimator.n_features_in_)
        _check_shape("support_vectors_", estimator.support_vectors_, shape)


def _check_naive_bayes(estimator: Fitted) -> None:
    if "means_" in vars(estimator):
        columns = estimator.gaussian_columns_
        _check_shape("gaussian_columns_", columns, (len(columns),))
        _check_range("feature", columns, 0, estimator.n_features_in_)
        shape = (len(estimator.classes_), len(columns))
        _check_shape("means_", estimator.means_, shape)
        _check_shape("variances_", estimator.variances_, shape)


def _check_scanner(scanner: Fitted) -> None:
    from models.detection.detector import INTEGER_RANGES

    search = scanner.search
    search.__post_init__()
    sizes = {"cell": scanner.features.cell, "context": search.context, "padding": search.padding}
    for name, size in sizes.items():
        minimum, maximum = INTEGER_RANGES[name]
        _require(check_integer(name, size, minimum) <= maximum, f"{name} exceeds {maximum}")
    check_integer("rows", search.rows, 2)
    check_integer("columns", search.columns, 2)


_CHECKS: dict[str, Callable[[Fitted], None]] = {
    "models.detection.pyramid.Scanner": _check_scanner,
    "models.kernel_machine.KernelMachine": _check_kernel_machine,
    "models.kernel_ridge._BaseKernelRidge": _check_kernel_machine,
    "models.trees.forest.Forest": lambda forest: forest.validate(),
    "models.naive_bayes.NaiveBayes": _check_naive_bayes,
    "scipy.interpolate._bsplines.BSpline": _check_spline,
    "sklearn.cluster._kmeans._BaseKMeans": _check_kmeans,
    _GRADIENT_BOOSTING: _check_gradient_boosting,
    "sklearn.ensemble._hist_gradient_boosting.gradient_boosting.BaseHistGradientBoosting": (
        _check_histogram_boosting
    ),
    "sklearn.neighbors._ball_tree.BinaryTree64": _check_neighbor_tree,
    "sklearn.neighbors._base.NeighborsBase": _check_neighbors,
    "sklearn.neighbors._kd_tree.BinaryTree64": _check_neighbor_tree,
    "sklearn.svm._base.BaseLibSVM": _check_libsvm,
    "sklearn.tree._classes.BaseDecisionTree": _check_decision_tree,
    "sklearn.tree._tree.Tree": _check_tree,
}
