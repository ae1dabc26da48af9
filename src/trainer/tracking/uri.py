"""Store URIs: defaults, SQLite paths, and removal of credentials."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

TRACKING_URI_VARIABLE = "MLFLOW_TRACKING_URI"
REGISTRY_URI_VARIABLE = "MLFLOW_REGISTRY_URI"
SQLITE_PREFIX = "sqlite:///"
DEFAULT_TRACKING_URI = f"{SQLITE_PREFIX}mlflow.db"

_USER_INFO = re.compile(r"(?<=://)(?!/)\S*@")
_PASSWORD_PARAMETER = re.compile(r"(?<=[?&])(password|passwd|pwd)=[^&\s]*&?", re.IGNORECASE)


def get_tracking_uri(working_directory: Path) -> str:
    """Return the tracking URI without credentials, which is safe to print and to store."""
    uri = os.environ.get(TRACKING_URI_VARIABLE) or DEFAULT_TRACKING_URI
    return remove_credentials(_make_absolute(uri, working_directory))


def restore_credentials(tracking_uri: str) -> str:
    """Return MLFLOW_TRACKING_URI if it is `tracking_uri` with credentials, else `tracking_uri`."""
    configured_uri = os.environ.get(TRACKING_URI_VARIABLE, "")
    if remove_credentials(configured_uri) == tracking_uri:
        return configured_uri
    return tracking_uri


def get_registry_uri(tracking_uri: str, working_directory: Path) -> str:
    """Return the URI of the model registry, with its credentials."""
    uri = os.environ.get(REGISTRY_URI_VARIABLE) or restore_credentials(tracking_uri)
    return _make_absolute(uri, working_directory)


def remove_credentials(text: str) -> str:
    """Remove the user name and password from each URI in `text`."""
    return _PASSWORD_PARAMETER.sub("", _USER_INFO.sub("", text))


def is_server_uri(uri: str) -> bool:
    """Return whether `uri` names an MLflow server."""
    return uri.startswith(("http://", "https://"))


def get_sqlite_path(uri: str) -> Path | None:
    """Return the database file of a SQLite URI, or None for any other URI."""
    if not uri.startswith(SQLITE_PREFIX):
        return None
    return Path(unquote(uri.removeprefix(SQLITE_PREFIX).partition("?")[0]))


def make_sqlite_uri(database_path: Path) -> str:
    """Return the URI of a SQLite file."""
    return f"{SQLITE_PREFIX}{quote_path(database_path)}"


def quote_path(path: Path) -> str:
    """Percent-encode the characters of `path` that SQLAlchemy and MLflow parse as URI syntax."""
    return re.sub("[%?#]", lambda match: f"%{ord(match[0]):02X}", str(path))


def _make_absolute(uri: str, working_directory: Path) -> str:
    database_path = get_sqlite_path(uri)
    if database_path is None:
        return uri
    _, separator, query = uri.partition("?")
    return f"{make_sqlite_uri(working_directory / database_path)}{separator}{query}"
