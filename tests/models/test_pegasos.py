"""The example of an optimizer plug-in."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits

from models import SGD, SVM, DualCD, KernelPerceptron, MulticlassSVM, Pegasos


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_pegasos_approaches_the_optimum(fit_intercept, convert):
    X, y = load_digits(n_class=3, return_X_y=True)
    X = convert(X / 64)
    model = MulticlassSVM(C=0.1, class_weight={0: 2}, fit_intercept=fit_intercept)
    optimum = model.set_params(optimizer=DualCD(tol=1e-6)).fit(X, y).objective_
    rows = list(model.set_params(optimizer=Pegasos(iters=40)).steps(X, y))
    assert len(rows) == 40
    assert optimum <= rows[-1]["objective"] <= 1.01 * optimum


def test_get_step_name_follows_the_optimizer_and_classes():
    X, y = load_digits(n_class=3, return_X_y=True)
    assert MulticlassSVM().get_step_name() == "iteration"
    assert MulticlassSVM(optimizer="pegasos").get_step_name() == "epoch"
    assert KernelPerceptron().get_step_name() == "iteration"
    assert SVM().fit(X, y == 0).get_step_name() == "iteration"
    assert SVM().fit(X, y).get_step_name() == "pairwise classifier"


def test_sgd_best_step_rule_is_a_parameter():
    assert MulticlassSVM(optimizer="sgd").best_step_rule() == "validation"
    assert MulticlassSVM(optimizer=SGD(best_step_rule="last")).best_step_rule() == "last"
    with pytest.raises(ValueError, match="best_step_rule must be one of validation, last"):
        MulticlassSVM(optimizer=SGD(best_step_rule="first")).fit(np.eye(2), [0, 1])
