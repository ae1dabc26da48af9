"""Every file format gives the same samples, and reading never runs code."""

import gzip
import io
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from data.formats import read_samples
from data.splits import DataError
from data.table import table
from models import Preprocessor
from tables import make_passengers, save_mat73, write_text

_random = np.random.default_rng(0)
X = _random.integers(1, 99, (30, 5)) / 4 * (_random.random((30, 5)) < 0.6)
Y = np.arange(30) % 3
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(y=Y)


def dump_libsvm(zero_based):
    file = io.BytesIO()
    dump_svmlight_file(X, Y, file, zero_based=zero_based)
    return file.getvalue()


def save_arff(path, is_sparse=False):
    lines = ["% synthetic", "@RELATION r", *(f"@attribute '{name} 1' integer" for name in "abcde")]
    lines += ["@attribute y {0, 1, 2}", "@data"]
    for row in FRAME.itertuples(index=False):
        pairs = ", ".join(f"{index} {value}" for index, value in enumerate(row) if value)
        lines.append(f"{{{pairs}}}" if is_sparse else ", ".join(map(str, row)))
    path.write_text("\n".join(lines))


def save_idx(path):
    path.write_bytes(struct.pack(">4B3I", 0, 0, 0x0E, 3, 30, 5, 1) + X.astype(">f8").tobytes())
    labels = struct.pack(">4BI", 0, 0, 0x08, 1, 30) + Y.astype("u1").tobytes()
    path.with_name("t-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))


def save_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data/t.parquet", FRAME.to_parquet())
        archive.writestr("__MACOSX/data/._t.parquet", b"")


WRITERS = {
    "t.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.json": lambda path: FRAME.to_json(path, orient="records", indent=2),
    "t.arff": save_arff,
    "pairs.arff": lambda path: save_arff(path, is_sparse=True),
    "t-images-idx3-ubyte": save_idx,
    "t.zip": save_zip,
    "t.csv.xz": FRAME.to_csv,
    "t.csv": lambda path: FRAME.to_csv(path, index=False),
    "indexed.csv": FRAME.to_csv,
    "headerless.tsv": lambda path: FRAME.to_csv(path, index=False, header=False, sep="\t"),
    "t.txt": lambda path: np.savetxt(path, FRAME),
    "t.parquet": FRAME.to_parquet,
    "t.npy": lambda path: np.save(path, FRAME),
    "t.npz": lambda path: np.savez(path, X=X, y=Y),
    "columns.npz": lambda path: np.savez_compressed(path, **FRAME),
    "t.mat": lambda path: savemat(path, {"X": X, "y": Y}),
    "transposed.mat": lambda path: savemat(path, {"data": X.T, "labels": Y}),
    "t73.mat": lambda path: save_mat73(path, {"X": X, "y": Y}),
    "sparse.mat": lambda path: savemat(path, {"X": sparse.csc_matrix(X), "y": Y}),
    "sparse73.mat": lambda path: save_mat73(path, {"X": sparse.csc_matrix(X), "y": Y}),
    "sparse.libsvm": lambda path: path.write_bytes(dump_libsvm(False)),
    "sparse.txt": lambda path: path.write_bytes(b"\xef\xbb\xbf" + dump_libsvm(True)),
    "sparse.gz": lambda path: path.write_bytes(
        gzip.compress(dump_libsvm(False).replace(b"\n", b"\r\n"))
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_table_reads_every_format(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    splits = table(str(path), val=str(path))
    for samples in (splits.train, splits.val, read_samples(splits.schema, path)):
        assert sparse.issparse(samples.X) == name.startswith("sparse")
        np.testing.assert_array_equal(sparse.csr_matrix(samples.X).toarray(), X)
        np.testing.assert_array_equal(samples.y, Y)
    scaled = Preprocessor("scale").fit_transform(splits.train.X)
    assert sparse.issparse(scaled) == name.startswith("sparse")


def test_content_hash_is_equal_for_parquet_and_csv(tmp_path):
    rows = make_passengers()
    rows.to_csv(tmp_path / "t.csv", index=False)
    rows.astype({"Sex": "category", "Pclass": "int8"}).to_parquet(tmp_path / "t.parquet")
    csv, parquet = (table(f"{tmp_path}/t.{kind}", label="Survived") for kind in ("csv", "parquet"))
    assert csv.content_hash == parquet.content_hash


def test_table_resizes_libsvm_test_features(tmp_path):
    train = write_text(tmp_path / "train.svm", "+1 1:1 3:2\n-1 2:1\n")
    for line, expected in (("1 2:5\n", [0, 5, 0]), ("1 1:4 9:5\n", [4, 0, 0])):
        splits = table(train, val=train, test=write_text(tmp_path / "test.svm", line))
        assert splits.test.X.toarray().tolist() == [expected]


def test_table_matches_csv_on_selected_sheet(tmp_path):
    rows = make_passengers().assign(Day=pd.date_range("2024-01-01", periods=120))
    rows.to_csv(tmp_path / "t.csv", index=False)
    path = str(tmp_path / "t.xlsx")
    with pd.ExcelWriter(path) as writer:
        FRAME.to_excel(writer, sheet_name="First")
        rows.to_excel(writer, sheet_name="Second", index=False)
    expected = table(str(tmp_path / "t.csv"), label="Survived").content_hash
    for key in ("Second", 1):
        assert table(path, label="Survived", sheet_name=key).content_hash == expected
    assert "t.xlsx: read the sheet First (dataset.sheet_name)." in table(path).notes
    with pytest.raises(DataError, match="the sheets are First, Second"):
        table(path, sheet_name="Third")


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("t.jsonl", '{"a": 1}\n\n{"a": \n', "line 3: is not valid JSON"),
        ("t.jsonl", '{"a": 1}\n{"a": [2]}\n', "line 2, column 'a': holds an array"),
        ("t.arff", "@relation r\n@attribute y {p,q}\n@data\np\nz\n", "not valid ARFF.*line 5"),
        ("t.svm", "1 qid:1 1:1\n0 1:2\n", "only 1 of 2 samples have a qid"),
    ],
)
def test_table_locates_invalid_record(name, text, message, tmp_path):
    with pytest.raises(DataError, match=message):
        table(write_text(tmp_path / name, text))


@pytest.mark.parametrize("train_name", ["t.csv", "t.npz"])
def test_read_samples_never_guesses_libsvm_index_base(train_name, tmp_path):
    WRITERS[train_name](tmp_path / train_name)

    def read_line(line, **options):
        schema = table(str(tmp_path / train_name), **options).schema
        samples = read_samples(schema, Path(write_text(tmp_path / "new.svm", line)))
        return np.asarray(samples.X).tolist()

    assert read_line("1 0:7 2:8") == read_line("1 1:7 3:8 5:0") == [[7, 0, 8, 0, 0]]
    assert read_line("1 2:8", zero_based=True) == [[0, 0, 8, 0, 0]]
    assert read_line("1 2:8", zero_based=False) == [[0, 8, 0, 0, 0]]
    with pytest.raises(DataError, match=r"dataset\.zero_based"):
        read_line("1 2:8")


def test_table_rejects_index_base_that_differs_from_training(tmp_path):
    train = write_text(tmp_path / "train.svm", "1 1:1 2:2\n0 2:1\n")
    for name, text in (("test.svm", "1 0:4 1:5\n"), ("test.csv", "0,4,1\n0,5,0\n")):
        test = write_text(tmp_path / name, text)
        with pytest.raises(DataError, match=r"dataset\.zero_based"):
            table(train, val=train, test=test)
    assert table(train, val=train, test=test, zero_based=True).test.X[0, 1] == 4


def test_table_holdout_keeps_libsvm_queries_whole(tmp_path):
    path = str(tmp_path / "t.svm")
    dump_svmlight_file(X, Y, path, query_id=np.arange(30) // 3)
    splits = table(path)
    np.testing.assert_array_equal(splits.val.groups, splits.val.row_indices // 3)
    assert not set(splits.train.groups) & set(splits.val.groups)


def test_table_leaves_out_matrix_rows_with_nan_label(tmp_path):
    path = str(tmp_path / "t.npz")
    np.savez(path, X=X, y=np.where(Y == 2, np.nan, Y))
    samples = table(path, val=path).train
    np.testing.assert_array_equal(samples.X, X[Y < 2])
    np.testing.assert_array_equal(samples.row_indices, np.flatnonzero(Y < 2))


def test_table_reads_embedded_splits_with_text_labels(tmp_path):
    y = np.array(["cat", "dog", "007"])[Y]
    np.savez(tmp_path / "t.npz", X_train=X, y_train=y, X_test=X[:4].astype(np.float32))
    splits = table(str(tmp_path / "t.npz"))
    assert set(splits.train.y) == set(y) and splits.test.X.shape == (4, 5)


def test_table_accepts_matrix_with_nan_and_keeps_integer_ids(tmp_path):
    path = tmp_path / "t.mat"
    savemat(path, {"X": np.where(X, X, np.nan), "y": Y, "id": 1.0 * Y})
    samples = table(str(path), val=str(path)).train
    assert np.isfinite(Preprocessor().fit_transform(samples.X)).all()
    assert list(map(str, samples.ids[:2])) == ["0", "1"]


class CreatesFileOnLoad:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["t.npz", "t.npy", "t.pkl", "pickled.npz"])
def test_table_rejects_pickles_without_loading(name, tmp_path):
    payload = np.array([CreatesFileOnLoad(tmp_path / "ran")])
    path = tmp_path / name
    writers = {"t.npz": np.savez, "t.npy": np.save}
    writers.get(name, lambda path, payload: path.write_bytes(pickle.dumps(payload)))(path, payload)
    with pytest.raises(DataError, match=name):
        table(str(path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "name",
    [
        "t.parquet",
        "t.npz",
        "t.mat",
        "t73.mat",
        "sparse.gz",
        "t.xlsx",
        "t.json",
        "t.zip",
        "t.csv.xz",
        "t-images-idx3-ubyte",
    ],
)
def test_table_names_truncated_file(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DataError, match=name):
        table(str(path))


@pytest.mark.parametrize(
    "text, message",
    [
        ("1 1:1\n-1 2:x\n1 1:2\n", "line 2: is not a label followed by"),
        ("1 1:1\n\n-1 2:1 1:1\n1 1:2\n", "line 3: is not a label followed by"),
        ("1 1:1\n-1 2:nan\n", "sample 2: holds nan"),
        ("1 1:1\n-1 2000000000:1\n", "the limit is 50,000,000"),
    ],
)
def test_table_rejects_invalid_libsvm(text, message, tmp_path):
    with pytest.raises(DataError, match=message):
        table(write_text(tmp_path / "t.libsvm", text))


def test_table_rejects_label_count_mismatch(tmp_path):
    np.savez(tmp_path / "t.npz", X=X, y=Y[:7])
    with pytest.raises(DataError, match="X has 30 samples, but y has 7"):
        table(str(tmp_path / "t.npz"))
