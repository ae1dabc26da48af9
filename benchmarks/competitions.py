"""Run `experiment=competition` on competitions with known answers, and print their test errors.

A competition is a directory with a Kaggle download, and two files that trainer does not read:
answers.csv (the id and label of each test row) and competition.json (its `metric`).
"""

import argparse
import json
import statistics
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from sklearn import metrics

from benchmarks import inputs
from benchmarks.workspace import Workspace

METADATA_FILE = "competition.json"
# Test errors of AutoGluon 1.6.3 (best_quality, 60 s, two cores); see docs/competitions.md.
AUTOGLUON_ERRORS = {
    "churn": 0.0683,
    "credit": 0.4333,
    "diamonds": 526.0,
    "doctor": 5.512,
    "flights": 0.2292,
    "hotel": 23.26,
    "houses": 0.1345,
    "leaves": 0.0842,
    "queue": 0.2160,
    "reviews": 0.1522,
}
ERROR_FUNCTIONS: dict[str, Callable[[pd.Series, pd.Series], float]] = {
    "roc_auc": lambda y_true, y_score: 1 - metrics.roc_auc_score(y_true, y_score),
    "accuracy": metrics.zero_one_loss,
    "f1": lambda y_true, y_pred: 1 - metrics.f1_score(y_true, y_pred),
    "macro_f1": lambda y_true, y_pred: 1 - metrics.f1_score(y_true, y_pred, average="macro"),
    "log_loss": metrics.log_loss,
    "rmse": metrics.root_mean_squared_error,
    "rmsle": metrics.root_mean_squared_log_error,
    "mae": metrics.mean_absolute_error,
}


def compute_error(submission: pd.DataFrame, answers: pd.DataFrame, metric: str) -> float:
    """Return the error of a submission. Both tables have the id in their first column."""
    if not submission.iloc[:, 0].equals(answers.iloc[:, 0]):
        raise ValueError("the ids of the submission differ from those of answers.csv")
    y_true = answers.iloc[:, 1]
    if submission.shape[1] == 2:
        return float(ERROR_FUNCTIONS[metric](y_true, submission.iloc[:, 1]))
    classes = sorted(submission.columns[1:])
    return float(metrics.log_loss(y_true.astype(str), submission[classes], labels=classes))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.competitions", description=__doc__)
    parser.add_argument("--directory", type=Path, help="by default TRAINER_REFERENCE_DATA")
    parser.add_argument("overrides", nargs="*", help="for trainer, such as time_budget=60")
    options = parser.parse_args()
    try:
        root = options.directory or inputs.get_reference_directory()
    except inputs.MissingInputError as error:
        parser.error(str(error))
    directories = sorted(path.parent for path in root.rglob(METADATA_FILE))
    if not directories:
        parser.error(f"no directory under {root} has a {METADATA_FILE}")

    print("| Competition | Metric | Error | AutoGluon | Ratio | Seconds | Peak GB |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    ratios = []
    for directory in directories:
        metric = json.loads((directory / METADATA_FILE).read_text())["metric"]
        arguments = ["experiment=competition", f"data_dir='{directory.resolve()}'"]
        # Each command has a new working directory, so it also creates the MLflow store.
        result = Workspace().measure_trainer(*arguments, f"metric={metric}", *options.overrides)
        submission = pd.read_csv(result.output_directory / "submission.csv")
        error = compute_error(submission, pd.read_csv(directory / "answers.csv"), metric)
        comparison = " | "
        if reference_error := AUTOGLUON_ERRORS.get(directory.name):
            ratios.append(error / reference_error)
            comparison = f"{reference_error:.4g} | {ratios[-1]:.3f}"
        print(
            f"| `{directory.name}` | `{metric}` | {error:.4g} | {comparison} "
            f"| {result.seconds:.1f} | {result.peak_bytes / 1e9:.1f} |",
            flush=True,
        )
    if ratios:
        win_count = sum(ratio < 1 for ratio in ratios)
        mean_ratio = statistics.geometric_mean(ratios)
        print(f"\nGeometric mean ratio {mean_ratio:.3f}; lower on {win_count} of {len(ratios)}.")


if __name__ == "__main__":
    main()
