"""Inference, hold-out and prediction files of dataset=table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from data.formats import read_samples, write_predictions
from data.schema import Column
from data.splits import DataError, Split
from data.table import table
from tables import make_passengers


@pytest.fixture
def save_csv(tmp_path):
    def write_frame(rows, name="train.csv"):
        pd.DataFrame(rows).to_csv(tmp_path / name, index=False)
        return str(tmp_path / name)

    return write_frame


def has_note(splits, text):
    return any(text in note for note in splits.notes)


@pytest.mark.parametrize("label", ["Survived", "survived", 1, -8, None])
def test_table_finds_label_by_name_position_or_absence_from_test(label, save_csv):
    rows = make_passengers()
    splits = table(
        save_csv(rows), test=save_csv(rows.drop(columns="Survived"), "t.csv"), label=label
    )
    assert (splits.schema.label_column, splits.schema.id_column) == (
        "Survived",
        "PassengerId",
    )
    assert not {"Survived", "PassengerId"} & set(splits.train.X) and splits.test.y is None


def test_table_holdout_is_seeded_and_stratified(save_csv):
    path = save_csv(make_passengers())
    first, repeated, other = (table(path, label="Survived", seed=seed) for seed in (0, 0, 1))
    assert first.content_hash == repeated.content_hash != other.content_hash
    assert sorted([*first.train.ids, *first.val.ids]) == make_passengers()["PassengerId"].tolist()
    assert abs(first.val.y.sum() - 0.2 * make_passengers()["Survived"].sum()) <= 1
    assert first.val_is_carved and "24 of 120 rows to validate (stratified" in first.carving_note


def test_table_holdout_keeps_every_class_in_training(save_csv):
    path = save_csv({"x": np.arange(23) / 2, "y": [*"a" * 20, "b", "c", "c"]})
    assert all(set(table(path, seed=s, val_fraction=0.6).train.y) == {*"abc"} for s in range(5))


@pytest.mark.parametrize(
    "values, task, expected",
    [
        (np.arange(80) % 3, None, "classification"),
        (np.arange(80) % 3, "regression", "regression"),
        (np.arange(80) % 40, None, "regression"),
        (np.arange(80) % 40, "classification", "classification"),
        (np.arange(80) % 3 / 2, None, "regression"),
        ([f"{row % 40:03}" for row in range(80)], None, "classification"),
    ],
)
def test_table_infers_task_unless_given(values, task, expected, save_csv):
    splits = table(save_csv({"x": np.arange(80) / 2, "y": values}), task=task)
    assert splits.task == expected and has_note(splits, expected.capitalize()) == (task is None)


def write_labels_as_predictions(splits, directory, name="out.csv"):
    """Write the validation labels as predictions, and return the file's text."""
    write_predictions(splits.schema, directory / name, splits.val, splits.val.y)
    return (directory / name).read_bytes().decode()


@pytest.mark.parametrize(
    "labels",
    [
        *(("yes", "no"), ("01", "1"), ("+1", "-1"), ("1.0", "0.0"), ("True", "False"), ("+", "-")),
        *(("None", "NA"), ("<=50K", ">50K"), ("+ve", "-ve"), ("Zoë, b", "谰"), ("A", "a")),
    ],
)
def test_write_predictions_preserves_ids_and_labels(labels, save_csv, tmp_path):
    ids = ["007", "1e5", "12345678901234567890", "NA", "-5", "@name"]
    rows = pd.DataFrame({"Id": ids, "x": range(6), "Kind": labels * 3})
    path = save_csv(rows)
    splits = table(path, val=path, test=path)
    assert write_labels_as_predictions(splits, tmp_path) == rows[["Id", "Kind"]].to_csv(index=False)
    assert splits.test.y.tolist() == splits.val.y.tolist()


def test_write_predictions_escapes_formulas_unless_verbatim(save_csv, tmp_path):
    path = save_csv({"id": ["=1+1", "@SUM(A1)", "-2"], "x": [1, 2, 3], "y": ["a", "+cmd|x", "a"]})
    with pytest.warns(UserWarning, match="dataset.verbatim"):
        text = write_labels_as_predictions(table(path, val=path), tmp_path)
    assert text == "id,y\n'=1+1,a\n'@SUM(A1),'+cmd|x\n-2,a\n"
    assert write_labels_as_predictions(
        table(path, val=path, verbatim=True), tmp_path
    ) == text.replace("'", "")


def test_write_predictions_uses_tabs_for_tsv(save_csv, tmp_path):
    path = save_csv({"id": [1, 2], "x": [5, 6], "y": ["a", "b"]})
    assert (
        write_labels_as_predictions(table(path, val=path), tmp_path, "out.tsv")
        == "id\ty\n1\ta\n2\tb\n"
    )


def test_table_matches_test_columns_by_name(save_csv):
    rows = make_passengers()
    shuffled = rows[rows.columns[::-1]].rename(columns=str.lower).assign(extra=1)
    path = save_csv(rows)
    splits = table(path, val=path, test=save_csv(shuffled, "t.csv"), label="Survived")
    assert splits.test.content_hash == splits.train.content_hash
    with pytest.raises(DataError, match=r"t\.csv: lacks the columns Age"):
        read_samples(splits.schema, Path(save_csv(rows.drop(columns="Age"), "t.csv")))
    with pytest.raises(DataError, match="line 2, column 'Age': 'old' is not"):
        read_samples(splits.schema, Path(save_csv(rows.assign(Age="old"), "t.csv")))


def test_table_maps_labels_to_training_spelling(save_csv):
    train = save_csv({"x": [1, 2], "y": ["Yes", "No"]})
    val = save_csv({"x": [1, 2], "y": ["NO", "yes "]}, "val.csv")
    assert table(train, val=val).val.y.tolist() == ["No", "Yes"]


def test_table_leaves_out_unlabeled_rows_except_in_test(save_csv):
    train = save_csv({"x": [1, 2], "y": ["a", "b"]})
    incomplete = save_csv({"x": [1, 2], "y": ["a", ""]}, "g.csv")
    assert table(train, val=train, test=incomplete).test.y is None
    splits = table(train, val=incomplete)
    assert splits.val.y.tolist() == ["a"] and has_note(splits, "g.csv: left out rows without")


def test_table_reads_categorical_and_mixed_columns_as_text(save_csv):
    splits = table(
        save_csv(make_passengers()), label="Survived", categorical="Pclass", drop=["Fare"]
    )
    assert (
        Column("Pclass", type="text", is_kept=True) in splits.schema.features
        and "Fare" not in splits.train.X
    )
    assert has_note(splits, "Read as text, as many cells are not numbers: Ticket ('A/5")


def test_table_drops_leaking_columns(save_csv):
    rows = make_passengers().sort_values("Survived")
    leaky = {"Entry": range(1, 121), "Alive": np.where(rows["Survived"], "yes", "no")}
    rows = pd.DataFrame(leaky | {"booking_id": range(500, 620)} | rows.to_dict("list"))
    splits = table(save_csv(rows), label="Survived", id="PassengerId")
    assert not {"Entry", "Alive", "booking_id"} & set(splits.train.X)
    assert all(has_note(splits, f"(dataset.keep): {name}.") for name in rows.columns[:3])
    kept = table(save_csv(rows), label="Survived", keep=["Entry", "Alive", "booking_id"])
    assert {"Entry", "Alive", "booking_id"} <= set(kept.train.X)
    test = save_csv(rows.drop(columns="Survived"), "test.csv")
    assert "Alive" in table(save_csv(rows), test=test).train.X


def test_table_keeps_first_column_named_paid(save_csv):
    rows = make_passengers().rename(columns={"PassengerId": "paid"}).sample(frac=1, random_state=0)
    assert "paid" in table(save_csv(rows), label="Survived").train.X


def test_table_drops_copy_of_regression_target(save_csv):
    rows = make_passengers().assign(Paid=lambda rows: rows["Fare"])
    assert "Paid" not in table(save_csv(rows), label="Fare").train.X


@pytest.mark.parametrize("as_matrix", [False, True])
def test_table_holdout_keeps_duplicates_together(as_matrix, save_csv, tmp_path):
    X = np.tile(np.random.default_rng(0).random((50, 7)), (3, 1))
    y = np.arange(150) % 2
    np.savez(tmp_path / "t.npz", X=X, y=y)
    splits = table(str(tmp_path / "t.npz") if as_matrix else save_csv(pd.DataFrame(X).assign(y=y)))
    assert (len(splits.train), len(splits.val)) == (120, 30)
    assert not set(np.array(splits.train.X)[:, 0]) & set(np.array(splits.val.X)[:, 0])


def test_table_holdout_ignores_row_hash_collisions(save_csv):
    rows = {"stamp": np.repeat([1e30, 2e30], 50), "y": np.arange(100) % 2}
    rows |= dict(zip("abc", np.random.default_rng(0).random((3, 100)), strict=True))
    assert len(table(save_csv(rows)).val) == 20


def test_table_holdout_splits_chance_duplicates_independently(save_csv):
    cells = np.random.default_rng(0).integers(0, 2, (200, 3))
    assert len(table(save_csv(pd.DataFrame(cells, columns=list("aby")))).val) == 40


@pytest.mark.parametrize(
    "labels, message",
    [
        ([f"note {row}" for row in range(100)], "100 different labels in 100 rows"),
        (["a", "b" * 201] * 50, "line 3, column 'y': the label is longer than 200"),
    ],
)
def test_table_rejects_free_text_labels(labels, message, save_csv):
    with pytest.raises(DataError, match=message):
        table(save_csv({"x": np.arange(100) / 2, "y": labels}))


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"train": None}, "add dataset.train="),
        ({"test": "absent.csv"}, "absent.csv: no such file"),
        ({"task": "ranking"}, "dataset.task must be"),
        ({"val_fraction": 1}, "dataset.val_fraction must"),
        ({"header": "maybe"}, "dataset.header must"),
        ({"id": "Survived"}, "are both 'Survived'"),
        ({"drop": ["Deck"]}, "dataset.drop=Deck is not a column"),
    ],
)
def test_table_rejects_invalid_arguments(arguments, message, save_csv):
    with pytest.raises(DataError, match=message):
        table(**{"train": save_csv(make_passengers()), "label": "Survived"} | arguments)


def test_table_task_note_explains_label_and_task(save_csv):
    path = save_csv({"x": np.arange(8) / 2, "y": [*"ab" * 4]})
    assert table(path).task_note == (
        "The label is y, inferred from its name (dataset.label). "
        "Classification: the label has 2 classes, a, b (dataset.task)."
    )
    assert table(path, label="y", task="classification").task_note == ""


@pytest.mark.parametrize(
    "text, expected, skipped_count",
    [
        ("a,b\n1,p\n,\n3,q\n,\n,\n", [1, np.nan, 3], 2),
        ('a,b\n,\n1,p\n"", \n,\n3,q\n', [np.nan, 1, np.nan, np.nan, 3], 0),
        ("a,b\n\n1,p\n\n3,q\n\n", [1, 3], 0),
        ("id,a,b\n7,1,p\n,,\n8,3,q\n", [1, 3], 1),
    ],
)
def test_read_samples_keeps_inner_empty_rows(text, expected, skipped_count, save_csv, tmp_path):
    train = save_csv({"a": [1, 2, 3, 4], "b": [*"pqpq"], "y": [0, 0, 1, 1]})
    path = tmp_path / "new.csv"
    path.write_text(text)
    splits = table(train, val=train, test=str(path))
    for samples in (splits.test, read_samples(splits.schema, path)):
        np.testing.assert_array_equal(samples.X["a"], expected)
        np.testing.assert_array_equal(samples.X["b"].isna(), np.isnan(expected))
        assert samples.skipped_row_count == skipped_count
    assert has_note(splits, f"only empty cells ({skipped_count})") == bool(skipped_count)


def test_read_samples_keeps_blank_lines_of_a_single_column(save_csv, tmp_path):
    schema = table(save_csv({"a": np.arange(8) / 2, "y": [0, 1] * 4})).schema
    (tmp_path / "new.csv").write_text('a\n1\n\n""\n4\n\n')
    samples = read_samples(schema, tmp_path / "new.csv")
    np.testing.assert_array_equal(samples.X["a"], [1, np.nan, np.nan, 4])


def test_write_predictions_quotes_carriage_returns(save_csv, tmp_path):
    path = save_csv({"id": [1, 2], "x": [5, 6], "y": ["a", "b"]})
    splits = table(path, val=path)
    ids = ["a\r=1+1", "b"]
    write_predictions(splits.schema, tmp_path / "out.csv", Split(splits.val.X, ids=ids), ["a", "b"])
    assert pd.read_csv(tmp_path / "out.csv")["id"].tolist() == ids
