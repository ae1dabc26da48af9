"""Synthetic tables and file writers for the reader tests."""

import csv
import io

import h5py
import numpy as np
import pandas as pd
from scipy import sparse


def make_passengers(row_count=120):
    """Generate a synthetic table with the columns and defects of Kaggle's Titanic table."""
    random = np.random.default_rng(0)
    sex = random.choice(["male", "female"], row_count)
    tickets = random.integers(1000, 400_000, row_count)
    return pd.DataFrame(
        {
            "PassengerId": [f"{row:03}" for row in range(1, row_count + 1)],
            "Survived": ((sex == "female") ^ (random.random(row_count) < 0.15)).astype(int),
            "Pclass": random.integers(1, 4, row_count),
            "Name": [f'Zoë {row}, "Z"' for row in range(row_count)],
            "Sex": sex,
            "Age": np.where(
                random.random(row_count) < 0.2, np.nan, random.integers(2, 150, row_count) / 2
            ),
            "Ticket": [f"A/5 {number}" if number % 4 == 0 else str(number) for number in tickets],
            "Fare": random.exponential(900, row_count).round(2),
            "Embarked": random.choice(["S", "C", "Q", None], row_count, p=[0.5, 0.25, 0.2, 0.05]),
        }
    )


def rewrite_csv(text, transform=lambda cell: cell, **dialect):
    """Apply `transform` to each cell of CSV text, and write it in `dialect`."""
    output = io.StringIO()
    rows = ([transform(cell) for cell in row] for row in csv.reader(io.StringIO(text)))
    csv.writer(output, lineterminator="\n", **dialect).writerows(rows)
    return output.getvalue()


def write_text(path, text):
    path.write_text(text, encoding="utf-8", newline="")
    return str(path)


def save_mat73(path, variables):
    """Save dense or sparse matrices of doubles in the layout of MATLAB's -v7.3."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if sparse.issparse(value):
                matrix = value.tocsc()
                node = file.create_group(name)
                node.update(data=matrix.data, ir=matrix.indices, jc=matrix.indptr)
                node.attrs["MATLAB_sparse"] = value.shape[0]
            else:
                node = file.create_dataset(name, data=np.atleast_2d(value).astype(float).T)
            node.attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
