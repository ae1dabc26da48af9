"""Arbitrary class labels for a classifier that accepts only 0, 1, 2, ..."""

from sklearn.base import BaseEstimator, ClassifierMixin

from models.base import Array, ArrayLike


class LabelEncodedClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that was fitted to the indices of its classes.

    Parameters
    ----------
    estimator : classifier
        The fitted classifier.
    classes : ndarray of shape (n_classes,)
        The sorted class labels.
    """

    def __init__(self, estimator: BaseEstimator, classes: Array) -> None:
        self.estimator = estimator
        self.classes = classes

    @property
    def classes_(self) -> Array:
        """The class labels, in the order of the probability columns."""
        return self.classes

    def predict(self, X: ArrayLike) -> Array:
        """Return the class labels."""
        return self.classes[self.estimator.predict(X)]

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return one probability column per class."""
        return self.estimator.predict_proba(X)
