"""Operations on a SQLite store that MLflow's API lacks or performs too slowly.

The SQL statements depend on MLflow's schema, so pyproject.toml bounds the MLflow version.
"""

import glob
import secrets
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from filelock import FileLock
from mlflow import MlflowClient
from sqlalchemy import Connection, Engine, event

from trainer.tracking.uri import make_sqlite_uri, quote_path

ARTIFACT_ROOT_TAG = "trainer.artifact_root"
BUSY_TIMEOUT_SECONDS = 30
# The tables and columns in which MLflow stores absolute paths. Its API cannot change them.
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("experiment_tags", "value"),
)


class MetricPoint(NamedTuple):
    """One value of a metric, with the fields in the order of `mlflow.entities.Metric`."""

    key: str
    value: float
    timestamp_ms: int
    step: int


def get_artifact_root(database_path: Path) -> str:
    """Return the artifact location that belongs to a database file."""
    return quote_path(database_path.parent / "mlruns")


def prepare_database(database_path: Path) -> None:
    """Create the database if it is missing, and update its artifact paths if it has moved."""
    database_path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(database_path.with_name(f".{database_path.name}.lock")):
        if not database_path.exists() or database_path.stat().st_size == 0:
            _create_database(database_path)
        _relocate_artifacts(database_path)


class BulkWriter:
    """Inserts params and metrics in one transaction each, without the cost of MLflow's ORM."""

    def __init__(self, database_path: Path) -> None:
        self._connection = sqlite3.connect(database_path, timeout=BUSY_TIMEOUT_SECONDS)

    def insert_params(self, run_id: str, params: Mapping[str, str]) -> None:
        """Insert those of `params` that the run does not have."""
        with self._connection:
            self._connection.executemany(
                "INSERT OR IGNORE INTO params (key, value, run_uuid) VALUES (?, ?, ?)",
                [(key, value, run_id) for key, value in params.items()],
            )

    def insert_metrics(self, run_id: str, points: list[MetricPoint]) -> None:
        """Insert `points`, whose values must be finite, and update each metric's latest value."""
        columns = "(key, value, timestamp, step, run_uuid, is_nan) VALUES (?, ?, ?, ?, ?, 0)"
        latest_points = {point.key: point for point in sorted(points, key=attrgetter("step"))}
        with self._connection:
            self._connection.executemany(
                f"INSERT OR IGNORE INTO metrics {columns}", [(*point, run_id) for point in points]
            )
            self._connection.executemany(
                f"INSERT INTO latest_metrics {columns} ON CONFLICT (key, run_uuid) DO UPDATE SET "
                "(value, timestamp, step, is_nan) = "
                "(excluded.value, excluded.timestamp, excluded.step, 0) "
                "WHERE (excluded.step, excluded.timestamp) >= (step, timestamp)",
                [(*point, run_id) for point in latest_points.values()],
            )


def _create_database(database_path: Path) -> None:
    """Let MLflow create a temporary file and rename it, so that a kill leaves no partial schema."""
    draft_prefix = f".{database_path.name}.draft-"
    for path in database_path.parent.glob(f"{glob.escape(draft_prefix)}*"):
        path.unlink()
    # The name is unique because MLflow caches stores by URI.
    draft_path = database_path.with_name(f"{draft_prefix}{secrets.token_hex(4)}")
    engines: set[Engine] = set()

    def disable_sync(connection: Connection) -> None:
        """Skip the fsync after each of MLflow's schema migrations."""
        engines.add(connection.engine)
        cursor = connection.connection.cursor()
        cursor.execute("PRAGMA synchronous = OFF")
        cursor.execute("PRAGMA journal_mode = MEMORY")
        cursor.close()

    event.listen(Engine, "engine_connect", disable_sync)
    try:
        MlflowClient(make_sqlite_uri(draft_path)).search_experiments()
    finally:
        event.remove(Engine, "engine_connect", disable_sync)
        for engine in engines:
            engine.dispose()
    draft_path.replace(database_path)


def _relocate_artifacts(database_path: Path) -> None:
    new_root = get_artifact_root(database_path)
    connection = sqlite3.connect(database_path, timeout=BUSY_TIMEOUT_SECONDS)
    with closing(connection), connection:
        query = "SELECT DISTINCT value FROM experiment_tags WHERE key = ? AND value != ?"
        for (old_root,) in connection.execute(query, (ARTIFACT_ROOT_TAG, new_root)).fetchall():
            if Path(unquote(old_root)).is_dir() and not Path(unquote(new_root)).is_dir():
                continue  # only the database has moved
            for table, column in _PATH_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                    {"old": old_root, "new": new_root},
                )
