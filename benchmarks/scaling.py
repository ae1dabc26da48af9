"""Print the time and memory of whole commands that have no peer, on synthetic tables.

The first table runs every tabular model at three sizes, and the second holds extreme settings.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks import inputs
from benchmarks.workspace import CommandMeasurement, Workspace

ROW_COUNTS = (200, 5000, 50_000)
NUMBER_COLUMN_COUNT = 20
# Each model's overrides, and a sweep of four jobs.
MODELS = {
    "perceptron": "iters=5,10,15,20",
    "averaged_perceptron": "iters=5,10,15,20",
    "kernel_perceptron": "p=1,2,3,4",
    "svm": "C=0.01,0.1,1,10",
    "svm kernel=rbf": "C=0.1,0.3,1,3",
    "multiclass_svm": "C=0.01,0.1,1,10",
    "logistic_regression": "C=0.01,0.1,1,10",
    "naive_bayes": "seed=0,1,2,3",
    "ridge": "lam=0.1,1,10,100",
    "kernel_ridge": "gamma_factor=0.1,0.3,1,3",
    "gradient_boosting": "max_leaf_nodes=4,8,16,32",
    "extra_trees": "min_samples_leaf=1,2,4,8",
    "mlp": "width=16,32,64,128",
}


def make_table(row_count: int, category_column_count: int = 2) -> pd.DataFrame:
    """Generate numbers, columns of 100 categories, and a noisy nonlinear target."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(row_count, NUMBER_COLUMN_COUNT))
    codes = rng.integers(100, size=(row_count, category_column_count))
    table = pd.DataFrame(numbers.round(4)).add_prefix("number")
    table = table.join("c" + pd.DataFrame(codes).astype(str).add_prefix("category"))
    signal = numbers[:, :4].sum(axis=1) + numbers[:, 4] * numbers[:, 5] + np.sin(codes[:, 0])
    return table.assign(target=(signal + rng.normal(size=row_count)).round(4))


def write_table(
    workspace: Workspace, table: pd.DataFrame, is_regression: bool = False
) -> list[str]:
    """Write train.csv, and return the overrides that select it."""
    if not is_regression:
        table = table.assign(target=np.where(table["target"] > 0, "yes", "no"))
    table.to_csv(workspace.directory / "train.csv", index=False)
    return ["dataset=table", "dataset.train=train.csv", "dataset.label=target"]


def format_measurement(measurement: CommandMeasurement) -> str:
    return f"{measurement.seconds:.1f} s, {measurement.peak_bytes / 1e9:.1f} GB"


def print_model_table(workspace: Workspace, names: list[str]) -> None:
    print("| Model |", *(f"{count:,} rows: one job; four |" for count in ROW_COUNTS))
    print("| --- |", "---: |" * len(ROW_COUNTS))
    for name in names:
        cells = []
        for row_count in ROW_COUNTS:
            arguments = write_table(workspace, make_table(row_count), name.endswith("ridge"))
            arguments += f"model={name}".split()
            job = workspace.measure_trainer(*arguments)
            sweep = workspace.measure_trainer(*arguments, MODELS[name])
            cells.append(f"{job.seconds:.1f} s; {format_measurement(sweep)} |")
        print(f"| `{name}` |", *cells, flush=True)


def print_extreme_table(workspace: Workspace) -> None:
    print("\n| Command | Input | Time and memory |\n| --- | --- | ---: |")
    cases = [
        ("model=perceptron iters=100000", "300 rows", make_table(300)),
        ("model=logistic_regression folds=300", "15,000 rows", make_table(15_000)),
        ("model=logistic_regression", "30,000 × 100 categorical", make_table(30_000, 100)),
    ]
    for command, description, table in cases:
        measurement = workspace.measure_trainer(*write_table(workspace, table), *command.split())
        print(f"| `{command}` | {description} | {format_measurement(measurement)} |", flush=True)
    data_directory = inputs.generate_course_files("ucf101")
    measurement = workspace.measure_trainer("experiment=ucf101", f"data_dir={data_directory}")
    print(f"| `experiment=ucf101` | The stand-in | {format_measurement(measurement)} |")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("models", nargs="*", help="measure only these rows of the first table")
    options = parser.parse_args()
    if unknown_names := set(options.models) - set(MODELS):
        parser.error(f"unknown models {sorted(unknown_names)}; choose from {list(MODELS)}")
    workspace = Workspace()
    workspace.run_trainer("model=perceptron")  # creates the MLflow store
    print_model_table(workspace, options.models or list(MODELS))
    if not options.models:
        print_extreme_table(workspace)


if __name__ == "__main__":
    main()
