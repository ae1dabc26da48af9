"""Building the ensemble of finished runs, as one more run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from data.splits import Splits
from trainer.artifacts.result import MODEL_DIRECTORY, Result
from trainer.artifacts.run_files import TEST_RESPONSE_FILE
from trainer.artifacts.serialization import load_model, read_arrays
from trainer.job import JobOptions, run_job
from trainer.selection.candidates import RunPredictions
from trainer.selection.ensembling import MemberRun, make_ensemble_config
from trainer.selection.leaderboard import Leaderboard
from trainer.training.callbacks import Callback

MAX_CANDIDATES = 25


def select_candidates(leaderboard: Leaderboard) -> dict[str, Result]:
    """Return the best runs by label, of those with a saved model and the best run's features."""
    candidates: dict[str, Result] = {}
    for row in leaderboard.rows:
        for run in row.runs:
            if MODEL_DIRECTORY in run.files and not run.members:
                label = row.label if len(row.runs) == 1 else f"{row.label} seed={run.config.seed}"
                if label in candidates:
                    label = f"{label} ({len(candidates)})"
                candidates[label] = run
    data_hash = next((run.hashes["data"] for run in candidates.values()), None)
    compatible = [item for item in candidates.items() if item[1].hashes["data"] == data_hash]
    return dict(compatible[:MAX_CANDIDATES])


def run_ensemble(
    candidates: dict[str, Result],
    dataset: Splits,
    output_directory: Path,
    overrides: list[str],
    callbacks: Sequence[Callback],
    options: JobOptions,
    trust: Sequence[str] = (),
) -> Result:
    """Select weights for `candidates`, which are ordered best first, and write the ensemble."""
    configs = {label: replace(run.config, refit=run.refitted) for label, run in candidates.items()}
    member_runs = [_read_member(run, trust) for run in candidates.values()]
    config = make_ensemble_config(configs, overrides)
    return run_job(
        config, dataset, output_directory, callbacks, replace(options, member_runs=member_runs)
    )


def _read_member(run: Result, trust: Sequence[str]) -> MemberRun:
    test_response = None
    if TEST_RESPONSE_FILE in run.files:
        test_response = read_arrays(run.job_directory / TEST_RESPONSE_FILE)["response"]
    load = partial(load_model, run.job_directory / MODEL_DIRECTORY, trust)
    return MemberRun(RunPredictions.read(run), load, test_response)
