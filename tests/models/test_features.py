"""The encodings of tables, on synthetic columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import SplineTransformer
from sklearn.preprocessing import TargetEncoder as ReferenceTargetEncoder

from models import Preprocessor, TableEncoder
from models.features import dates, matrices, projections, targets, text
from models.features.columns import convert_to_days
from models.features.scaling import Scaler

RNG = np.random.default_rng(0)
WORDS = [f"w{index}" for index in range(40)]
TEXTS = pd.Series([" ".join(RNG.choice(WORDS, 8)) for _ in range(300)])
TABLE = pd.DataFrame(
    {
        "size": np.where(RNG.random(300) < 0.1, np.nan, RNG.lognormal(size=300)),
        "color": RNG.choice(["red", "green", "blue"], 300),
        "shop": RNG.integers(70, size=300).astype(str),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(300) // 15, "D"),
        "review": TEXTS,
        "name": [f"n{index}" for index in range(300)],
    }
)
Y = RNG.normal(size=300)


def encode(encoder, frame, y=Y):
    X = encoder.fit_transform(frame, y)
    return pd.DataFrame(np.asarray(X, float), columns=encoder.get_feature_names())


@pytest.mark.parametrize("encoder", [Preprocessor(), TableEncoder("raw")])
@pytest.mark.parametrize("values", [["3.1", "3.10", "4"], ["NA", None, "EU"], ["07", "7", "8"]])
def test_encoders_keep_spellings_that_training_distinguishes(encoder, values):
    frame = pd.DataFrame({"code": values * 2})
    X = encoder.fit_transform(frame, Y[:6])
    assert sorted(X[:3].tolist()) == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]
    np.testing.assert_array_equal(encoder.transform(frame.astype("category")), X)


@pytest.mark.parametrize("encoder_type", [Preprocessor, TableEncoder])
def test_encoders_keep_named_categorical_columns(encoder_type):
    frame = TABLE[["size", "name"]]
    assert "name=N1" not in encoder_type().fit(frame, Y).get_feature_names()
    assert "name=N1" in encoder_type(categorical_columns=["name"]).fit(frame, Y).get_feature_names()


def test_preprocessor_encodes_hundreds_of_categories():
    frame = pd.DataFrame({"code": (np.arange(900) % 300).astype(str)})
    np.testing.assert_array_equal(Preprocessor().fit_transform(frame).sum(axis=0), [3] * 300)


@pytest.mark.parametrize("encoder", [Preprocessor("scale"), TableEncoder()])
def test_encoders_give_the_same_values_when_sparse(encoder, monkeypatch):
    frame = TABLE[["size", "shop"]].assign(count=np.arange(300) % 3)
    new = frame.assign(shop=frame["shop"].replace("1", "unseen"))
    expected = encoder.fit(frame, Y).transform(new)
    monkeypatch.setattr(matrices, "MIN_SPARSE_CELLS", 100)
    actual = encoder.fit(frame, Y).transform(new)
    assert sparse.issparse(actual)
    np.testing.assert_allclose(actual.toarray(), expected)


def test_compute_part_matches_pandas():
    column = pd.Series(pd.date_range("1890-02-27 01:30", periods=900, freq="1733h"))
    column[5] = pd.NaT
    expected = {
        "time_of_day": (column.dt.hour + 0.5) / 24,
        "weekday": column.dt.day_of_week,
        "day_of_month": column.dt.day - 1,
        "day_of_year": column.dt.day_of_year - 1,
    }
    for part, values in expected.items():
        actual = dates.compute_part(convert_to_days(column), part)
        np.testing.assert_allclose(actual, values, atol=1e-6)


def test_table_encoder_omits_extrapolated_values_and_uncovered_cycles():
    frame = TABLE[["day"]].assign(counter=np.arange(300.0))
    encoder = TableEncoder("raw", "native", extrapolated_columns=["day", "counter"])
    assert list(encode(encoder, frame)) == ["day weekday"]
    assert encoder.get_notes()[-1].endswith("training range in new rows: day, counter.")
    assert list(encode(encoder.set_params(extrapolate=True), frame))[:2] == ["day", "counter"]
    names = set(encode(TableEncoder("raw"), frame))
    assert {"day", "counter", "day day_of_year", "day day target mean 1"} <= names


def test_fit_category_means_matches_scikit_learn():
    codes = np.arange(300) % 70
    means, _ = targets.fit_category_means(codes, targets.make_target_matrix(Y), 70)
    reference = ReferenceTargetEncoder(smooth=targets.PRIOR_SAMPLE_COUNT).fit(codes[:, None], Y)
    np.testing.assert_allclose(means[:, 0] + Y.mean(), [*reference.encodings_[0], Y.mean()])


@pytest.mark.parametrize("name", ["shop target mean 1", "review text score 1"])
def test_table_encoder_does_not_leak_a_noise_target(name):
    encoder = TableEncoder("raw")
    cross_fitted = encode(encoder, TABLE)
    in_sample = encoder.transform(TABLE)[:, list(cross_fitted).index(name)]
    assert abs(np.corrcoef(cross_fitted[name], Y)[0, 1]) < 0.2 < np.corrcoef(in_sample, Y)[0, 1]


def test_tf_idf_and_scores_match_scikit_learn():
    counts = text.count_terms(TEXTS)
    X = text.TfIdf.from_counts(counts).transform(counts)
    expected = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(TEXTS)
    np.testing.assert_allclose((X @ X.T).toarray(), (expected @ expected.T).toarray())
    weights, _ = targets.fit_linear_scores(X, Y[:, None])
    reference = Ridge(targets.TEXT_PENALTY, fit_intercept=False).fit(expected.toarray(), Y)
    np.testing.assert_allclose(X @ weights[:, 0], reference.predict(expected), atol=0.02)


def test_scaler_imputes_and_bounds_outliers():
    values = stats.norm.ppf(np.linspace(0.001, 0.999, 999))
    scaler = Scaler.from_numbers(np.append(10 + 3 * values, np.nan)[:, None], "robust")
    actual = scaler.transform(np.array([[13], [np.nan], [1e200]]))
    np.testing.assert_allclose(actual, [[1, 0], [0, 1], [5, 0]], atol=0.03)


def test_scaler_maps_quantiles_to_normal_scores():
    scaler = Scaler.from_numbers(np.exp(np.linspace(0, 9, 3201))[:, None], "quantile")
    actual = scaler.transform(np.exp([[2.25], [4.5], [6.75]]))[:, 0]
    np.testing.assert_allclose(actual, stats.norm.ppf([0.25, 0.5, 0.75]), atol=0.03)


def test_scaler_spans_linear_splines():
    x = np.linspace(0, 1, 257)[:, None] ** 2
    X = Scaler.from_numbers(x, "splines").transform(x)
    basis = SplineTransformer(9, degree=1, knots="quantile").fit_transform(x)
    np.testing.assert_allclose(LinearRegression().fit(X, basis).predict(X), basis, atol=1e-8)


@pytest.mark.parametrize(
    "settings",
    [
        ("raw", "native", "score"),
        ("splines", "one_hot", "tfidf"),
        ("quantile", "target", "score"),
        ("robust", "one_hot", "score", False, "whiten"),
        ("robust", "one_hot", "score", False, "relevance"),
    ],
)
def test_table_encoder_encodes_each_row_independently(settings):
    encoder = TableEncoder(*settings).fit(TABLE, np.arange(300) % 3)
    new = TABLE.iloc[:20].copy()
    new.loc[0] = None
    outputs = [encoder.transform(frame) for frame in (new, new.iloc[:1, ::-1])]
    rows = [np.asarray(X.toarray() if sparse.issparse(X) else X, float)[0] for X in outputs]
    np.testing.assert_allclose(*rows, atol=1e-12)
    assert encoder.describe_uninformative_columns(new.assign(color="pink")).endswith(": color.")
    with pytest.raises(ValueError, match="lacks columns that training had: review"):
        encoder.transform(new.drop(columns="review"))


def test_fit_whitening_makes_the_within_class_covariance_spherical():
    labels = np.arange(300) % 3
    X = np.random.default_rng(1).normal(size=(300, 2)) @ [[3, 1], [0, 0.2]] + labels[:, None]
    whitened = X @ projections.fit_whitening(X, labels, 1e-12)
    covariance = sum(np.cov(whitened[labels == label].T) for label in range(3))
    np.testing.assert_allclose(covariance / covariance[0, 0], np.eye(2), atol=1e-8)


def test_fit_relevance_finds_interacting_features():
    X = np.random.default_rng(1).normal(size=(300, 6))
    weights = projections.fit_relevance(X, X[:, 0] * X[:, 1] > 0)
    assert weights[:2].min() > 3 * weights[2:].max()


def test_table_encoder_rejects_a_table_without_features():
    with pytest.raises(ValueError, match=r"no column can be a feature: name \(names\)"):
        TableEncoder().fit(TABLE[["name"]], Y)
