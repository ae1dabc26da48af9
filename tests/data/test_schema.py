"""The schema, its JSON form, and the ways to give one to `Splits`."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from data.diabetes import diabetes
from data.formats import read_samples, write_predictions
from data.schema import Schema
from data.splits import DataError, Split, Splits
from data.submissions import escape_formula
from data.table import table
from tables import make_passengers

X = np.arange(12.0).reshape(4, 3)
SAMPLES = Split(X, np.array([0, 1, 0, 1]))
NAMED = {
    "reader": "matrix",
    "writer": "lines",
    "file": "out.csv",
    "features": 3,
    "feature_names": ["a", "b", "c"],
    "label_kind": "number",
}


def test_schema_round_trips_through_json(tmp_path):
    rows = make_passengers().assign(Day="31/01/2024", Unused=1)
    rows.to_csv(tmp_path / "t.csv", index=False)
    schema = table(str(tmp_path / "t.csv"), label="Survived", drop="Unused").schema
    assert {column.role for column in schema.columns} == {"feature", "label", "id", "ignored"}
    for expected in (schema, diabetes().schema, Schema("images", category_name="cat")):
        assert Schema.from_dict(json.loads(json.dumps(expected.to_dict()))) == expected


def test_splits_accepts_a_dict_by_position_or_as_layout(tmp_path):
    schema = Splits("regression", SAMPLES, SAMPLES, None, NAMED).schema
    assert schema == Splits("regression", SAMPLES, SAMPLES, layout=NAMED).schema
    write_predictions(schema, tmp_path / schema.prediction_file, SAMPLES, [1.5, 2.5])
    assert (tmp_path / "out.csv").read_text() == "1.5\n2.5\n"


@pytest.mark.parametrize("convert", [np.array, sparse.csr_matrix, pd.DataFrame])
def test_splits_derives_a_schema_from_the_samples(convert, tmp_path):
    samples = Split(convert(X), np.array(["no", "yes"] * 2))
    schema = Splits("classification", samples, samples).schema
    (tmp_path / "new.csv").write_text("0,1,2,label\n5.0,6.0,7.0,Yes\n")
    actual = read_samples(schema, tmp_path / "new.csv")
    assert type(actual.X) is type(samples.X)
    assert sparse.csr_matrix(actual.X).toarray().tolist() == [[5, 6, 7]]
    assert actual.y.tolist() == ["yes"]


def test_validate_table_matches_named_features_by_name():
    schema = Schema.from_dict(NAMED)
    frame = pd.DataFrame(X, columns=["a", "B", "c"])
    np.testing.assert_array_equal(schema.validate_table(frame.iloc[:, ::-1].assign(z="x")), X)
    np.testing.assert_array_equal(schema.validate_table(pd.DataFrame(X)), X)
    for names in (["c", "typo", "a"], ["b", "c", "other"]):
        with pytest.raises(ValueError, match="lacks the feature columns"):
            schema.validate_table(frame.set_axis(names, axis=1))


@pytest.mark.parametrize(
    "text, message",
    [
        ("c,typo,a\n1,2,3\n", "lacks the feature columns b"),
        ("a,b,c\n1,2,3\n,,\n4,5,6\n", "a row above line 4 has only empty cells"),
    ],
)
def test_read_samples_rejects_misaligned_matrix_input(text, message, tmp_path):
    (tmp_path / "new.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        read_samples(Schema.from_dict(NAMED), tmp_path / "new.csv")


@pytest.mark.parametrize("text", ["=1+1", "\t=A1", "@SUM(A1)", "-2+cmd|x", "+a!A1", "＝1+1"])
def test_escape_formula_prefixes_formulas(text):
    assert escape_formula(text) == f"'{text}"


@pytest.mark.parametrize("text", ["-5", "+ve", "@name", "-1e-05", "<=50K", "f(x)", ""])
def test_escape_formula_leaves_other_text_unchanged(text):
    assert escape_formula(text) == text
