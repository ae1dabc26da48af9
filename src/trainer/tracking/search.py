"""The runs of the store as a data frame."""

from pathlib import Path

import pandas as pd

from trainer.tracking.client import open_tracker
from trainer.tracking.messages import SearchRuns
from trainer.tracking.uri import get_sqlite_path, get_tracking_uri

RUN_COLUMNS = ["run_id", "name", "experiment", "kind", "status", "start_time", "parent_run_id"]


def search_runs(experiment: str | None, filter_string: str) -> pd.DataFrame:
    """Return a row for each matching run. A missing SQLite store has none, and is not created."""
    uri = get_tracking_uri(Path.cwd())
    database_path = get_sqlite_path(uri)
    records = []
    if database_path is None or database_path.exists():
        records = open_tracker(uri, Path.cwd()).call(SearchRuns(experiment, filter_string))
    other_columns = {name for record in records for name in record} - set(RUN_COLUMNS)
    runs = pd.DataFrame(records, columns=[*RUN_COLUMNS, *sorted(other_columns)])
    runs["start_time"] = pd.to_datetime(runs["start_time"], unit="ms", utc=True)
    return runs
