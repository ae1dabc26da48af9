"""An example of a custom model: the binary passive-aggressive classifier (PA-I)."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class PassiveAggressive(ClassifierMixin, BaseEstimator):
    """Corrects each margin violation by the smallest update, with a step size of at most `C`."""

    def __init__(self, C: float = 1.0, iters: int = 10, random_state: int = 0) -> None:
        self.C = C
        self.iters = iters
        self.random_state = random_state

    def steps(self, X: np.ndarray, y: np.ndarray) -> Iterator[dict[str, float]]:
        """Yield metrics to log and plot after each epoch, when the model is ready to predict."""
        self.classes_ = np.unique(y)
        if len(self.classes_) != 2:
            raise ValueError(f"PassiveAggressive takes two classes, not {len(self.classes_)}.")
        signs = np.where(y == self.classes_[1], 1.0, -1.0)
        self.coef_ = np.zeros(X.shape[1])
        self.intercept_ = 0.0
        rng = np.random.default_rng(self.random_state)
        for _ in range(self.iters):
            total_loss = 0.0
            for i in rng.permutation(len(X)):
                loss = max(0.0, 1 - signs[i] * self.decision_function(X[i]))
                update = signs[i] * min(self.C, loss / (X[i] @ X[i] + 1))
                self.coef_ += update * X[i]
                self.intercept_ += update
                total_loss += loss
            yield {"loss": total_loss / len(X)}

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        for _ in self.steps(X, y):
            pass
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_ + self.intercept_

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[(self.decision_function(X) > 0).astype(int)]
