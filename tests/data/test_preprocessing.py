"""The preprocessor is fitted on the training rows only, and reports each step."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import decomposition, preprocessing
from sklearn.utils.estimator_checks import parametrize_with_checks

from data.parsing.categories import normalize_category
from data.parsing.numbers import MISSING_VALUES
from models import Preprocessor
from models.features import categories, encoding, matrices
from tables import make_passengers

TRAIN, NEW = np.random.default_rng(0).normal(3, 2, (2, 40, 6))
TRAIN[:, 2] = 0.1


@pytest.mark.parametrize(
    "method, reference, as_input",
    [
        ("l2", preprocessing.Normalizer(), np.array),
        ("standardize", preprocessing.StandardScaler(), np.array),
        ("scale", preprocessing.StandardScaler(), np.array),
        ("pca", decomposition.PCA(3), np.array),
        ("l2", preprocessing.Normalizer(), sparse.csr_matrix),
        ("standardize", preprocessing.StandardScaler(with_mean=False), sparse.csr_matrix),
        ("scale", preprocessing.MaxAbsScaler(), sparse.csr_matrix),
        ("pca", decomposition.PCA(3), sparse.csr_matrix),
    ],
)
def test_preprocessor_matches_scikit_learn(method, reference, as_input):
    actual = Preprocessor(method, 3).fit(as_input(TRAIN)).transform(as_input(NEW))
    expected = reference.fit(TRAIN).transform(NEW)
    assert sparse.issparse(actual) == (as_input is not np.array and method != "pca")
    np.testing.assert_allclose(sparse.csr_matrix(actual).toarray(), expected, atol=1e-9)


@parametrize_with_checks([Preprocessor("scale"), Preprocessor("pca", 2)])
def test_preprocessor_passes_estimator_checks(estimator, check):
    check(estimator)


def test_preprocessor_uses_training_statistics():
    train = pd.DataFrame({"age": [1, 3, np.nan, 8], "port": ["S", "C", "S", "Q"]})
    new = pd.DataFrame({"port": ["X", "C"], "age": [np.nan, 1000]})
    fitted = Preprocessor("scale").fit(train)
    ages = np.array([1, 3, 3, 8])
    scaled = (np.array([3, 1000]) - ages.mean()) / ages.std()
    assert fitted.get_feature_names() == ["age", "port=C", "port=Q", "port=S"]
    np.testing.assert_allclose(fitted.transform(new), np.c_[scaled, [[0, 0, 0], [1, 0, 0]]])


def test_get_notes_lists_each_step():
    assert Preprocessor("scale").fit(make_passengers().iloc[:, 2:]).get_notes() == [
        "Filled empty cells with the training median in: Age.",
        "Encoded as 0/1 features: Sex, Embarked.",
        "Left out as names or free text: Name, Ticket.",
        "Standardized 3 of 8 features.",
    ]


def test_encoding_normalizes_category_spellings():
    fitted = Preprocessor().fit(pd.DataFrame({"a": ["red", "07", None, "blue"] * 2}))
    variants = pd.DataFrame({"a": [" Red", 7.0, "NA", "BLUE"]})
    assert fitted.transform(variants).argmax(axis=1).tolist() == [3, 1, 0, 2]


def test_encoding_is_case_sensitive_only_for_frequent_variants():
    frame = pd.DataFrame({"port": [*"SCQSCQSCs"], "gene": ["AA", "Aa", "aa"] * 3})
    names = ["port=C", "port=Q", "port=S", "gene=AA", "gene=Aa", "gene=aa"]
    assert Preprocessor().fit(frame).get_feature_names() == names


def test_encoding_converts_dates_to_spreadsheet_days():
    fitted = Preprocessor().fit(pd.DataFrame({"day": pd.to_datetime(["2021-03-14", None])}))
    assert fitted.transform(pd.DataFrame({"day": ["2021-03-15", None]})).tolist() == [
        [44270],
        [44269],
    ]
    with pytest.raises(ValueError, match="must hold dates like"):
        fitted.transform(pd.DataFrame({"day": ["01/02/2021"]}))


def test_encoding_limits_category_count():
    rows = np.arange(50_000)
    frame = pd.DataFrame({"each": rows.astype(str), "many": (rows % 5000).astype(str)})
    assert Preprocessor().fit(frame).n_features_in_ == encoding.MAX_CATEGORIES


def test_encoding_rejects_too_many_cells(monkeypatch):
    monkeypatch.setattr(matrices, "MAX_CELLS", 100)
    with pytest.raises(ValueError, match="exceed the limit of 100 cells"):
        Preprocessor().fit(make_passengers())


@pytest.mark.parametrize("parameters", [{"method": "log"}, {"method": "pca", "components": 0}])
def test_preprocessor_rejects_invalid_parameters(parameters):
    with pytest.raises(ValueError, match="must be"):
        Preprocessor(**parameters).fit(TRAIN)


def test_encoding_agrees_with_the_label_rules_of_data():
    """`models` cannot import `data`, so this test keeps their rules consistent."""
    assert set(MISSING_VALUES) >= categories.PANDAS_MISSING_VALUES
    for text in ("Yes", "NO", "no.", "Aa", "Ｒed", "Straße", ">50K."):
        assert categories.normalize_category(text, case_sensitive=True) == normalize_category(text)


def test_describe_uninformative_columns_names_missing_and_unseen_columns():
    fitted = Preprocessor().fit(pd.DataFrame({"age": [1.0, 2, 3, 4], "port": [*"SCQS"]}))
    unseen = pd.DataFrame({"age": [np.nan], "port": ["X"]})
    assert fitted.describe_uninformative_columns(unseen).endswith(": age, port.")
    assert fitted.describe_uninformative_columns(unseen.assign(age=1.0, port="S")) == ""
