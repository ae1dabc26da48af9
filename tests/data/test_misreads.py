"""Files that are easily misread give the right samples, or an error that names the key."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from data.formats import read_samples
from data.schema import Schema
from data.splits import DataError
from data.table import table
from tables import write_text

_random = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "shade": _random.choice(["dark", "pale"], 30),
        "width": _random.integers(100, 900, 30) + 0.25,
        "depth": _random.integers(1, 90, 30) + 0.5,
        "label": _random.choice(["oak", "elm"], 30),
    }
)
CLEAN = ROWS.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
LINES = BODY.splitlines(keepends=True)


@pytest.fixture
def load(tmp_path):
    """Load text or a data frame as both the training and the validation file."""

    def load_table(content, **options):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        path = write_text(tmp_path / "t.txt", text)
        return table(path, val=path, **options)

    return load_table


def assert_clean_samples(samples):
    assert samples.X.to_dict("list") == ROWS.drop(columns="label").to_dict("list")
    assert samples.y.tolist() == ROWS["label"].tolist()


SPELLINGS = {
    "trailing delimiter in rows": (HEADER + "\n" + BODY.replace("\n", ",\n"), {}),
    "trailing delimiter in header": (HEADER + ",\n" + BODY, {}),
    "row names": (ROWS.to_csv(index_label=False), {}),
    "write.table": (ROWS.to_csv(index_label=False, sep=" ", quoting=csv.QUOTE_NONNUMERIC), {}),
    "aligned": (ROWS.to_string(index=False), {}),
    "concatenated": ("".join([HEADER, "\n", *LINES[:9], "\ufeff", HEADER, "\n", *LINES[9:]]), {}),
    "repeating index": (ROWS.set_axis([*range(15)] * 2).to_csv(), {}),
    "index saved twice": (ROWS.reset_index(names="Unnamed: 0.1").to_csv(), {}),
    "title of full width": ("Timber,by,size,2nd draft\n" + CLEAN, {}),
    "given delimiter": (CLEAN.replace(",", "^"), {"delimiter": "^"}),
    "given title": ("1,2,3,4\n" * 300 + CLEAN, {"skip_rows": 300}),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_table_reads_clean_samples_from_spelling(name, load, tmp_path):
    text, options = SPELLINGS[name]
    splits = load(text, **options)
    schema = Schema.from_dict(splits.schema.to_dict())
    for samples in (splits.train, splits.val, read_samples(schema, tmp_path / "t.txt")):
        assert_clean_samples(samples)


def test_read_samples_finds_header_despite_skip_rows(load, tmp_path):
    schema = load("a\nb\n" + CLEAN, skip_rows=2).schema
    assert_clean_samples(read_samples(schema, Path(write_text(tmp_path / "new.csv", CLEAN))))


@pytest.mark.parametrize(
    "notes", [['"worn', '12"'], ['"', '"'], ['"worn', "x"], ["two\nlines"] * 2]
)
def test_table_keeps_rows_between_quotes_in_tsv(notes, load):
    rows = ROWS.copy()
    rows.loc[[3, 20], "shade"] = notes
    text = rows.to_csv(index=False, sep="\t")
    if "\n" not in notes[0]:
        text = rows.to_csv(index=False, sep="\t", quoting=csv.QUOTE_NONE, quotechar="'")
    assert load(text).train.X["shade"].tolist() == rows["shade"].tolist()


def test_table_keeps_empty_cells_between_single_spaces(load):
    samples = load("1 2 0\n3  1\n5 6 0\n7 8 1\n").train
    np.testing.assert_array_equal(samples.X["column_1"], [2, np.nan, 6, 8])


def test_read_samples_keeps_sparse_first_row(load, tmp_path):
    schema = load(BODY, header=False).schema
    path = Path(write_text(tmp_path / "new.csv", "pale,,\ndark,1,2\npale,3,4\n"))
    assert read_samples(schema, path).X["column_0"].tolist() == ["pale", "dark", "pale"]


NUMBERS = "".join(f"{row}.5,{row % 7}.25,{row % 5}.75\n" for row in range(20))
AMBIGUOUS_FILES = {
    "line 1: these numbers are unlike those below": "2019,2020,2021\n" + NUMBERS,
    "line 2: looks like a second header or a row of units": f"{HEADER}\n-,cm,cm,-\n{BODY}",
    "if this is a row of units": "a,b\nkg,p\n" + "1,p\n2,q\n" * 3,
    "dataset.decimal_comma=true or false": "a;y\n2,450;p\n870;q\n",
    "'03/25/55' may be in 1955 or 2055": "born,y\n01/13/90,p\n03/25/55,q\n",
    "the label may be y, or the last column, cost": "x,y,cost\n" + NUMBERS,
    "line 3: a quotation mark is not closed": 'a,b,y\n1,p,0\n2,"p,1\n3,q,0\n4,q",1\n',
    "line 4, column 't': 'noon' is not a time": "t,y\n1:00,p\n2:00,q\nnoon,p\n",
    "line 5, column 'a': 'x' is not a number": "a,y\n1,p\n2,\n3,q\nx,p\n5,q\n",
    "no row has a label": "a,label\n1,\n2,\n",
}


@pytest.mark.parametrize("message", AMBIGUOUS_FILES)
def test_table_names_cause_of_ambiguity(message, load):
    with pytest.raises(DataError, match=re.escape(message)):
        load(AMBIGUOUS_FILES[message], label="label" if "no row" in message else None)


@pytest.mark.parametrize("header, row_count", [(True, 20), (False, 21)])
def test_table_resolves_numeric_header_by_key(header, row_count, load):
    assert len(load("2019,2020,2021\n" + NUMBERS, header=header).train) == row_count


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_table_stores_encoding_with_schema(encoding, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("town,y\nUmeå,p\nMalmö,q\n", encoding=encoding)
    schema = Schema.from_dict(table(str(path), val=str(path), encoding=encoding).schema.to_dict())
    assert read_samples(schema, path).X["town"].tolist() == ["Umeå", "Malmö"]


@pytest.mark.parametrize(
    "labels, options, classes",
    [
        (["p", "q", ""], {}, ["p", "q"]),
        (["p", "q", "?"], {}, ["p", "q"]),
        (["TRUE", "FALSE", "NA"], {}, ["FALSE", "TRUE"]),
        (["0", "1", "None"], {}, [0, 1]),
        (["mild", "severe", "None"], {}, ["None", "mild", "severe"]),
        (["EU", "AS", "NA"], {"keep": "y"}, ["AS", "EU", "NA"]),
        (["hod", "hOd", "had"], {}, ["hOd", "had", "hod"]),
        (["yes", "Yes", "no"], {"keep": "y"}, ["Yes", "no", "yes"]),
    ],
)
def test_table_separates_classes_from_missing_labels(labels, options, classes, load):
    splits = load(pd.DataFrame({"x": np.arange(12) / 2, "y": labels * 4}), **options)
    rows = [row for row in range(12) if row % 3 < len(classes)]
    for samples in (splits.train, splits.val):
        assert np.unique(samples.y).tolist() == classes
        assert (2 * samples.X["x"]).tolist() == rows
    assert splits.train.row_indices.tolist() == rows


def test_table_holdout_keeps_row_indices_and_groups_without_unlabeled_rows(tmp_path):
    rows = pd.DataFrame({"x": np.arange(60) / 2, "g": np.arange(60) // 6, "y": ["p", "", "q"] * 20})
    splits = table(write_text(tmp_path / "t.csv", rows.to_csv(index=False)), group_column="g")
    np.testing.assert_array_equal(splits.val.row_indices, 2 * splits.val.X["x"])
    assert not set(splits.train.row_indices // 6) & set(splits.val.row_indices // 6)
    assert any("without a label (20)" in note for note in splits.notes)


def test_table_infers_regression_for_counts_but_not_class_codes(load):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.random(400), "y": random.poisson(10, 400)})
    assert load(rows).task == "regression"
    assert load(rows.assign(y=random.integers(0, 20, 400))).task == "classification"


@pytest.mark.parametrize("name, is_feature", [("Sr. No.", False), ("case", False), ("week", True)])
def test_table_drops_row_counter_in_regression(name, is_feature, load):
    rows = pd.DataFrame({name: range(1, 31)}).join(ROWS)
    assert (name in load(rows, label="width").train.X) == is_feature


def test_table_uses_kept_id_as_feature(load):
    rows = ROWS.assign(day=pd.date_range("2024-01-01", periods=30))
    splits = load(rows, label="label", id="day", keep="day", categorical="depth")
    assert splits.val.ids[1] == "2024-01-02" and splits.val.X["day"].tolist() == [*rows["day"]]
    assert Schema.from_dict(splits.schema.to_dict()).categorical_columns == ["depth", "day"]


def test_table_passes_category_cells_unchanged(load):
    codes = ["3.1", "3.10", "NA", "03.1"]
    samples = load(pd.DataFrame({"code": codes, "y": [*"pqpq"]}), categorical="code").train
    assert samples.X["code"].tolist() == codes


def test_table_converts_times_of_day_to_seconds(load):
    rows = pd.DataFrame({"at": ["21:30:05", "9:30 PM", "12:01 am", None], "y": [*"pqpq"]})
    splits = load(rows)
    expected = [77405, 77400, 60, np.nan]
    np.testing.assert_array_equal(splits.val.X["at"], expected)
    np.testing.assert_array_equal(splits.schema.validate_table(rows)["at"], expected)


@pytest.mark.parametrize(
    "index",
    [pd.RangeIndex(5, 35), pd.RangeIndex(30, name="id"), pd.Index(np.arange(30)[::-1], name="id")],
)
def test_table_reads_parquet_index_as_id(index, tmp_path):
    path = str(tmp_path / "t.parquet")
    ROWS.rename(columns={"label": "tree"}).set_axis(index).to_parquet(path)
    samples = table(path, val=path).train
    assert_clean_samples(samples)
    assert samples.ids.tolist() == list(map(str, index))


@pytest.mark.parametrize(
    "options",
    [{"encoding": "rot13"}, {"delimiter": "::"}, {"skip_rows": -1}, {"max_columns": "many"}],
)
def test_table_rejects_invalid_file_options(options, load):
    with pytest.raises(DataError, match=f"dataset.{next(iter(options))}"):
        load(CLEAN, **options)
