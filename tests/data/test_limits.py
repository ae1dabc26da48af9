"""A file above a size limit is refused before it is held in memory."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from data.splits import DataError
from data.table import table
from tables import save_mat73, write_text

ZEROS = {"X": np.zeros((2000, 10)), "y": np.arange(2000) % 2}
FRAME = pd.DataFrame(ZEROS["X"]).add_prefix("x").assign(y=ZEROS["y"])
WRITERS = {
    "t.csv": FRAME.to_csv,
    "t.csv.gz": FRAME.to_csv,
    "t.csv.zip": FRAME.to_csv,
    "t.parquet": FRAME.to_parquet,
    "t.xlsx": FRAME[:500].to_excel,
    "t.npz": lambda path: np.savez_compressed(path, **ZEROS),
    "t.mat": lambda path: savemat(path, ZEROS, do_compression=True),
    "t73.mat": lambda path: save_mat73(path, ZEROS),
}
# After the imports, the address space may grow by 600 MB.
CAPPED_SCRIPT = """
import resource, sys, psutil, pyarrow
from data.table import table
pyarrow.set_memory_pool(pyarrow.system_memory_pool())
cap = psutil.Process().memory_info().vms + 600_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    try:
        table(path)
    except ValueError as error:
        print(error)
"""


@pytest.mark.parametrize("name", WRITERS)
def test_table_applies_max_megabytes(name, tmp_path):
    WRITERS[name](tmp_path / name)
    with pytest.raises(DataError, match=rf"{name}: .* 0.05 MB; raise dataset.max_megabytes"):
        table(str(tmp_path / name), max_megabytes=0.05)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_table_applies_max_columns(name, tmp_path):
    WRITERS[name](tmp_path / name)
    with pytest.raises(DataError, match=r"columns; the limit is 10 \(dataset.max_columns\)"):
        table(str(tmp_path / name), max_columns=10)


def test_table_applies_max_cell_length(tmp_path):
    path = write_text(tmp_path / "t.csv", "a,y\n" + "p,0\nq,1\n" * 150 + "r" * 9_000_000 + ",1\n")
    with pytest.raises(DataError, match=r"line 302: a cell has 9,000,000 .*max_cell_length"):
        table(path)
    assert len(table(path, val=path, max_cell_length=10**7).train) == 301


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_table_refuses_oversized_files_under_memory_cap(tmp_path):
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 5_000_000) * 200)  # 4 GB
    write_text(tmp_path / "wide.csv", "0," * 5_000_000 + "1\n")
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive, archive.open("X.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 200)}
        np.lib.format.write_array_header_1_0(file, header)
    paths = [tmp_path / name for name in ("big.csv.gz", "wide.csv", "big.npz")]
    command = [sys.executable, "-c", CAPPED_SCRIPT, *paths]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    expected = ("dataset.max_megabytes", "dataset.max_columns", "does not fit in the available")
    for line, path, cause in zip(lines, paths, expected, strict=True):
        assert line.startswith(str(path)) and cause in line
