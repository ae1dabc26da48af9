"""The diabetes study of Efron, Hastie, Johnstone and Tibshirani, from scikit-learn."""

from data.schema import MatrixFormat, Schema, SubmissionFormat
from data.splits import Split, Splits
from data.splitters import split_train_val_test


def diabetes() -> Splits:
    """Load 442 patients: ten scaled measurements, and the disease progression after one year."""
    from sklearn.datasets import load_diabetes

    study = load_diabetes()
    train, val, test = split_train_val_test(Split(study.data, study.target))
    schema = Schema(
        matrix=MatrixFormat(len(study.feature_names), tuple(study.feature_names)),
        submission=SubmissionFormat("lines"),
    )
    return Splits("regression", train, val, test, schema)
