"""scikit-learn estimators that can be evaluated after each step, and their optimizers."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that a run loads only the model that it trains.
_MODULES = {
    "AveragedPerceptron": "perceptron",
    "Perceptron": "perceptron",
    "KernelPerceptron": "kernel_perceptron",
    "SVM": "svm",
    "MulticlassSVM": "multiclass_svm",
    "SMO": "solvers.smo",
    "QP": "solvers.qp",
    "DualCD": "solvers.dual_cd",
    "SGD": "solvers.sgd",
    "Optimizer": "solvers.optimizer",
    "DualProblem": "solvers.dual",
    "DualSolution": "solvers.dual",
    "MulticlassProblem": "solvers.crammer_singer",
    "MulticlassSolution": "solvers.crammer_singer",
    "Pegasos": "solvers.plugins.pegasos",
    "compute_polynomial_kernel": "kernels",
    "compute_gram_matrix": "kernels",
    "Ridge": "ridge",
    "RidgeClassifier": "ridge",
    "NaiveBayes": "naive_bayes",
    "LogisticRegression": "logistic_regression",
    "GradientBoostingClassifier": "gradient_boosting",
    "GradientBoostingRegressor": "gradient_boosting",
    "ExtraTreesClassifier": "extra_trees",
    "ExtraTreesRegressor": "extra_trees",
    "MLPClassifier": "mlp",
    "MLPRegressor": "mlp",
    "KernelRidge": "kernel_ridge",
    "KernelRidgeClassifier": "kernel_ridge",
    "Detector": "detection.detector",
    "Preprocessor": "preprocessing",
    "TableEncoder": "features.table_encoder",
    "HOGTransformer": "detection.hog_transformer",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'models' has no attribute {name!r}")
    return getattr(import_module(f"models.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
