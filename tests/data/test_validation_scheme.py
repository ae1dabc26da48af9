"""Group and time splits, the positive class, shift warnings and sample submissions."""

import numpy as np
import pandas as pd
import pytest

from data import formats
from data.competition import competition
from data.splits import DataError
from data.splitters import make_folds
from data.table import table


def make_visits(row_count=300):
    """Return a synthetic table with five visits per subject and three per day."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "visit": np.arange(row_count) * 7 + 3,
            "subject": rng.permutation(row_count // 5).repeat(5),
            "day": np.datetime64("2024-01-01") + rng.permutation(row_count) // 3,
            "dose": rng.normal(size=row_count).round(3),
            "outcome": rng.choice(["ill", "well"], row_count, p=[0.3, 0.7]),
        }
    )
    return frame.rename(columns={"visit": "id"})


def load(directory, frame, is_test=None, **options):
    if is_test is not None:
        frame[is_test].drop(columns="outcome").to_csv(directory / "test.csv", index=False)
        frame = frame[~is_test]
        options["test"] = "test.csv"
    frame.to_csv(directory / "train.csv", index=False)
    return table("train.csv", label="outcome", data_dir=directory, **options)


def look_up(frame, split, column):
    return frame.set_index("id").loc[split.ids.astype(int), column].to_numpy()


def iter_split_pairs(splits):
    yield splits.train, splits.val
    pool, folds = make_folds(splits, 3)
    for train, val in folds:
        yield pool.take(train), pool.take(val)


def test_table_infers_a_time_split_from_later_test_dates(tmp_path):
    frame = make_visits()
    splits = load(tmp_path, frame, frame.day > "2024-03-15")
    assert splits.is_time_split and splits.extrapolated_columns == ("day",)
    assert any("forward in day" in note for note in splits.notes)
    assert len(splits.val) == 45
    for train, val in iter_split_pairs(splits):
        assert look_up(frame, train, "day").max() < look_up(frame, val, "day").min()
    assert not load(tmp_path, frame, frame.day > "2024-03-15", time_column=False).is_time_split


def test_table_infers_groups_that_the_test_file_lacks(tmp_path):
    frame = make_visits()
    splits = load(tmp_path, frame, frame.subject % 4 == 1)
    assert splits.schema.feature_columns == ["day", "dose"]
    assert any("same subject" in note for note in splits.notes)
    for train, val in iter_split_pairs(splits):
        assert not set(look_up(frame, train, "subject")) & set(look_up(frame, val, "subject"))


def test_table_infers_neither_from_a_random_test_file(tmp_path):
    splits = load(tmp_path, make_visits(), np.random.default_rng(1).random(300) < 0.3)
    assert splits.train.groups is None and splits.warnings == ()


def test_table_groups_rows_by_an_id_that_repeats(tmp_path):
    frame = make_visits().drop(columns="id").rename(columns={"subject": "id"})
    for train, val in iter_split_pairs(load(tmp_path, frame)):
        assert not set(train.ids) & set(val.ids)


def test_table_keeps_groups_whole_under_a_time_split(tmp_path):
    frame = make_visits()
    for train, val in iter_split_pairs(
        load(tmp_path, frame, group_column="subject", time_column="day")
    ):
        assert not set(look_up(frame, train, "subject")) & set(look_up(frame, val, "subject"))
        assert look_up(frame, train, "day").max() < look_up(frame, val, "day").max()


@pytest.mark.parametrize("has_groups", [False, True])
def test_table_split_is_independent_of_dropped_columns(tmp_path, has_groups):
    frame = make_visits()
    frame["dose"] = frame.dose[::2].repeat(2).to_numpy()  # duplicates if it is the only feature
    is_test = frame.subject % 4 == 1 if has_groups else None

    def list_val_ids(drop):
        splits = load(tmp_path, frame, is_test, drop=drop)
        return [val.ids.tolist() for _, val in iter_split_pairs(splits)]

    assert list_val_ids([]) == list_val_ids(["subject", "day"])


@pytest.mark.parametrize("seed", range(5))
def test_holdout_size_and_class_shares_survive_a_block_of_duplicates(tmp_path, seed):
    frame = make_visits().drop(columns="id")
    frame = pd.concat([frame, frame.iloc[[0] * 200]])
    splits = load(tmp_path, frame, seed=seed)
    expected = (frame.outcome.value_counts() * 0.2).round().sort_index().tolist()
    assert np.unique(splits.val.y, return_counts=True)[1].tolist() == expected


@pytest.mark.parametrize(
    ("common", "rare", "pos_label", "expected"),
    [
        ("normal", "fraud", None, "fraud"),
        ("normal", "fraud", "Normal", "normal"),
        ("Yes", "No", None, "Yes"),
        ("Yes", "No", False, "No"),
        (1, 0, None, "1"),
        (1, 2, None, "2"),
        (True, False, None, "True"),
    ],
)
def test_table_chooses_and_notes_the_positive_class(tmp_path, common, rare, pos_label, expected):
    frame = make_visits()
    frame["outcome"] = frame.outcome.map({"well": common, "ill": rare})
    splits = load(tmp_path, frame, pos_label=pos_label)
    assert str(splits.classes[splits.positive_index]) == expected
    assert f"The positive class is {expected} (dataset.pos_label)." in splits.notes


def test_table_rejects_an_unknown_positive_class(tmp_path):
    with pytest.raises(DataError, match="sick is not one of the classes ill, well"):
        load(tmp_path, make_visits(), pos_label="sick")


def test_table_warns_of_shifted_columns_with_their_shares(tmp_path):
    frame = make_visits()
    is_test = np.arange(300) % 3 == 0
    frame["ward"] = np.where(is_test & (np.arange(300) < 240), "north", ["east", "west"] * 150)
    frame.loc[is_test, "dose"] += 100
    categories, numbers = load(tmp_path, frame, is_test).warnings
    assert categories.endswith("ward (80%).") and numbers.endswith("dose (100%).")


def write_competition(directory, sample):
    frame = make_visits(60)
    frame[:56].to_csv(directory / "Train.csv", index=False)
    frame[56:].drop(columns="outcome").to_csv(directory / "test.csv", index=False)
    (directory / "sampleSubmission.csv").write_text(sample)
    return frame


def test_competition_writes_the_columns_order_and_ids_of_the_sample(tmp_path):
    sample = "Result,ID\nill,0416\nill,0395\nill,0402\nill,0409\n"
    frame = write_competition(tmp_path, sample)
    splits = competition(tmp_path)
    assert splits.test.X.dose.tolist() == frame.dose[[59, 56, 57, 58]].tolist()
    path = tmp_path / splits.schema.prediction_file
    formats.write_predictions(splits.schema, path, splits.test, np.array(["ill"] * 4))
    assert (path.name, path.read_text()) == ("submission.csv", sample)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ("id,outcome\n395,ill\n", "has 1 rows, but the test file has 4"),
        ("id,outcome\n395,a\n402,a\n409,a\n5,a\n", "line 5.*'5' is not in the test file"),
        ("id,outcome\n395,a\n402,a\n409,a\n409,a\n", "line 5.*'409' is repeated"),
        ("id,ill,fit\n395,0,1\n402,0,1\n409,0,1\n416,0,1\n", "no column for the class 'well'"),
    ],
)
def test_competition_rejects_a_sample_that_does_not_match(tmp_path, sample, message):
    write_competition(tmp_path, sample)
    with pytest.raises(DataError, match=message):
        competition(tmp_path)
