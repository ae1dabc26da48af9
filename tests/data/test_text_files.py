"""Each variant of a text file gives the clean file's samples, or an error with the cause."""

import csv
import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from data.formats import read_samples
from data.splits import DataError
from data.table import table
from tables import make_passengers, rewrite_csv, write_text

CLEAN = make_passengers().to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


def map_decimals(format_number):
    return lambda cell: format_number(float(cell)) if re.fullmatch(r"\d+\.\d+", cell) else cell


def format_european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


CSV_VARIANTS = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": rewrite_csv(CLEAN, delimiter="\t"),
    "bars": rewrite_csv(CLEAN, delimiter="|"),
    "semicolons": rewrite_csv(CLEAN, delimiter=";"),
    "decimal commas": rewrite_csv(
        CLEAN, map_decimals(lambda x: str(x).replace(".", ",")), delimiter=";"
    ),
    "quoted decimal commas": rewrite_csv(CLEAN, map_decimals(lambda x: str(x).replace(".", ","))),
    "thousands points": rewrite_csv(CLEAN, map_decimals(format_european), delimiter=";"),
    "thousands commas": rewrite_csv(CLEAN, map_decimals("{:,.2f}".format)),
    "currency": rewrite_csv(CLEAN, map_decimals("${:,.2f}".format)),
    "exponents": rewrite_csv(CLEAN, map_decimals("{:.8E}".format)),
    "padded numbers": rewrite_csv(CLEAN, map_decimals(" {} ".format)),
    "all quoted": rewrite_csv(CLEAN, quoting=csv.QUOTE_ALL),
    "title": "Passengers, by ticket\n\n" + CLEAN,
    "long title": "Passengers, crew, ports, fares, and more\n# a,b,c,d,e,f,g,h,i\n" + CLEAN,
    "padded title": "\ufeffPassengers,,,,,,,,\r\n,,,,,,,,\r\n" + CLEAN,
    "separator line": "sep=;\n" + rewrite_csv(CLEAN, delimiter=";"),
    "empty rows": CLEAN.replace("\n005", "\n\n  \n,,,,,,,,\n005") + ",,,,,,,,\n\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "capitals": f"{HEADER.upper()}\n{BODY}",
    "spaced names": f"{HEADER.replace(',', ' , ').replace('rId', 'r Id')}\n{BODY}",
}


def assert_same_samples(actual, expected):
    np.testing.assert_array_equal(actual.y, expected.y)
    np.testing.assert_array_equal(actual.ids, expected.ids)
    pd.testing.assert_frame_equal(actual.X.set_axis(expected.X.columns, axis=1), expected.X)


@pytest.fixture
def clean_path(tmp_path):
    return write_text(tmp_path / "clean.csv", CLEAN)


def test_table_matches_pandas_on_clean_file(clean_path):
    samples = table(clean_path, val=clean_path, label="Survived").train
    expected = make_passengers()
    assert samples.ids.tolist() == expected.pop("PassengerId").tolist()
    assert samples.y.tolist() == expected.pop("Survived").tolist()
    for name in ("Pclass", "Age", "Fare"):
        np.testing.assert_array_equal(samples.X[name], expected[name])
    for name in ("Name", "Sex", "Ticket", "Embarked"):
        assert (
            samples.X[name].astype(object).fillna("").tolist() == expected[name].fillna("").tolist()
        )


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_table_reads_csv_variants(variant, clean_path, tmp_path):
    variant_path = write_text(tmp_path / "saved.csv", CSV_VARIANTS[variant])
    for train, val in ((variant_path, clean_path), (clean_path, variant_path)):
        splits = table(train, val=val, label="Survived")
        assert_same_samples(splits.train, splits.val)
        assert len(splits.train) == 120


@pytest.mark.parametrize(
    "name, variant", [("a.csv.gz", "bom"), ("a.tsv.gz", "tabs"), ("A.CSV.GZ", "cr")]
)
def test_table_reads_gzipped_files(name, variant, clean_path, tmp_path):
    (tmp_path / name).write_bytes(gzip.compress(CSV_VARIANTS[variant].encode()))
    splits = table(clean_path, val=str(tmp_path / name), label="Survived")
    assert_same_samples(splits.val, splits.train)


def test_table_notes_skipped_title(tmp_path):
    splits = table(write_text(tmp_path / "t.csv", CSV_VARIANTS["title"]), label="Survived")
    assert "t.csv: skipped line 1 as a title (dataset.skip_rows)." in splits.notes


def test_table_strips_quotes_after_a_space(tmp_path):
    path = write_text(tmp_path / "t.csv", '"a", "b", "y"\n"1", "2", "p"\n"3", "4", "q"\n')
    samples = table(path, val=path).train
    assert (samples.X["b"].tolist(), samples.y.tolist()) == ([2, 4], ["p", "q"])


def test_table_resolves_ambiguous_decimals_by_key_or_training_file(tmp_path):
    ambiguous = write_text(tmp_path / "unclear.csv", "a;y\n1.500;p\n950;q\n")
    for flag, expected in ((True, 1500), (False, 1.5)):
        assert table(ambiguous, val=ambiguous, decimal_comma=flag).train.X["a"][0] == expected
    train = write_text(tmp_path / "train.csv", "a;y\n2,5;p\n1.200,5;q\n")
    splits = table(train, val=ambiguous)
    assert splits.val.X["a"][0] == read_samples(splits.schema, Path(ambiguous)).X["a"][0] == 1500


def make_csv_with_cell(row, column, text):
    rows = make_passengers().astype(object)
    rows.loc[row, column] = text
    return rows.to_csv(index=False)


INVALID_FILES = {
    "line 9, column 'Fare': '12o' is not a number": make_csv_with_cell(7, "Fare", "12o"),
    "line 102, column 'Pclass': '#DIV/0!' is not a number": make_csv_with_cell(
        100, "Pclass", "#DIV/0!"
    ),
    "line 9, column 'Age': 'inf' is not a finite": make_csv_with_cell(7, "Age", "inf"),
    "line 11, column 'Age'": "Title\n\n" + make_csv_with_cell(7, "Age", "old"),
    "line 5, column 'Survived': 'l' is the only label": make_csv_with_cell(3, "Survived", "l"),
    "line 122: has 2 cells where 9": CLEAN + "121,1\n",
    "line 6: has 10 cells where 9": CLEAN.replace("\n005", "\n005,"),
    "line 122: 'Total' marks a row of totals": CLEAN + "Total,50,,,,,,999,\n",
    "line 3: a quotation mark is not closed": 'a,Survived,b\n1,0,x\n2,1,"y\n3,0,z\n4,1,w\n',
    "line 2: the comma in '1,234' may mark": "a\tSurvived\n1,234\t0\n2,345\t1\n",
    "line 2: the point in '1.500' may mark": "a;Survived\n1.500;0\n950;1\n",
    "has one column": "a:Survived\n1:0\n2:1\n",
    "line 4, column 'Survived': the label 'Yes' is": "a,Survived\n1,yes\n2,yes\n3,Yes\n4,no\n",
    "2 columns are named 'a'": "a,a,Survived\n1,2,0\n3,4,1\n",
    "has a header but no rows": HEADER,
    "is empty": "\n",
    "every label in 'Survived' is 1": "a,Survived\n1,1\n2,1\n",
    "dataset.label=Survived is not a column; the columns are a, b": "a,b\n1,0\n2,1\n",
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_table_reports_file_location_and_cause(message, tmp_path):
    with pytest.raises(DataError, match=re.escape(message)) as caught:
        table(write_text(tmp_path / "bad.csv", INVALID_FILES[message]), label="Survived")
    assert "bad.csv" in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("row", [0, 3000])
def test_table_rejects_other_encodings(encoding, row, tmp_path):
    text = "a,b,y\n" + "1,x,0\n" * row + "2,é,1\n3,x,0\n"
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    with pytest.raises(DataError, match="not UTF-8"):
        table(str(tmp_path / "t.csv"))


@pytest.mark.parametrize("first", ["0,1,2", "1,2,3", "0,,1"])
def test_table_reads_numeric_first_row_as_sample(first, tmp_path):
    path = write_text(tmp_path / "t.csv", f"{first}\n4,5,1\n7,8,2\n9,3,1\n")
    assert len(table(path, val=path).train) == 4


def test_table_accepts_numeric_column_names(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).random((9, 3)))
    path = write_text(tmp_path / "t.csv", rows.to_csv(index=False))
    assert len(table(path, val=path).train) == 9
    path = write_text(tmp_path / "t.csv", "2019,2020,kind\n1,2,a\n3,4,b\n5,6,a\n")
    assert table(path, val=path, label="kind").train.y.tolist() == ["a", "b", "a"]


def test_table_round_trips_random_tables(tmp_path):
    random = np.random.default_rng(0)
    words = np.array(["a,b", "c;d", 'say "x"', "two\nlines", "tab\there", "谰", "x y"])
    for _ in range(40):
        row_count = random.integers(4, 300)
        rows = pd.DataFrame(
            {
                "size": random.normal(size=row_count) * 10.0 ** random.integers(-8, 8),
                "word": random.choice(words, row_count),
                "y": np.arange(row_count) % 2,
            }
        )
        delimiter, decimal = [",.", ";,", "\t.", "\t,", ";."][random.integers(5)]
        path = tmp_path / "t.csv"
        rows.to_csv(path, index=False, sep=delimiter, decimal=decimal)
        actual = table(str(path), val=str(path)).train
        assert actual.X.to_dict("list") == rows[["size", "word"]].to_dict("list")


DAYS = pd.date_range("2021-01-05", periods=40, freq="9D")


def write_dates(path, days):
    rows = pd.DataFrame({"day": days, "y": np.arange(len(days)) % 2})
    return write_text(path, rows.to_csv(index=False))


@pytest.mark.parametrize(
    "date_format",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y"),
        *(
            "%d-%b-%y",
            "%d %B %Y",
            "%Y.%m.%d",
            "%B %d, %Y",
            "%Y-%m-%dT%H:%M:%SZ",
            "%m/%d/%Y %I:%M %p",
            "%d.%m.%y %H:%M",
        ),
    ],
)
def test_table_parses_date_formats(date_format, tmp_path):
    days = DAYS + pd.Timedelta("13:30:00" if ":" in date_format else 0)
    path = write_dates(tmp_path / "t.csv", days.strftime(date_format))
    assert table(path, val=path).train.X["day"].tolist() == days.tolist()


def test_table_rejects_ambiguous_dates(tmp_path):
    ambiguous = write_dates(tmp_path / "unclear.csv", ["01/02/2024", "03/02/2024"])
    with pytest.raises(DataError, match=r"line 2, column 'day': '01/02/2024' may start with"):
        table(ambiguous, val=ambiguous)
    assert table(ambiguous, val=ambiguous, day_first=False).val.X["day"][0].month == 1
    train = write_dates(tmp_path / "train.csv", DAYS.strftime("%d/%m/%Y"))
    assert table(train, val=ambiguous).val.X["day"][0].month == 2


def test_table_locates_invalid_date(tmp_path):
    path = write_dates(tmp_path / "t.csv", ["2024-01-31", "", "2024-02-31", "2024-03-31"])
    with pytest.raises(DataError, match="line 4, column 'day': '2024-02-31' is not a date"):
        table(path)


def test_table_parses_mixed_date_formats_in_any_letter_case(tmp_path):
    path = write_dates(tmp_path / "t.csv", ["05-JAN-21", "6 may 2021", "31/01/2021", "2021-02-01"])
    expected = pd.to_datetime(["2021-01-05", "2021-05-06", "2021-01-31", "2021-02-01"])
    assert table(path, val=path).train.X["day"].tolist() == expected.tolist()
