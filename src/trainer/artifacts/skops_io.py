"""Objects from other packages, saved with skops and loaded only if their types are trusted."""

import io
import json
import zipfile

from trainer.artifacts.files import JsonValue
from trainer.artifacts.migrations import FORMAT, migrate_class_path
from trainer.artifacts.trust import TrustPolicy
from trainer.utils.errors import TrainerError, format_error

_SCHEMA_FILE = "schema.json"


class UnsavableError(TrainerError):
    """The estimator holds an object that cannot be saved without pickle."""


def dump_archive(value: object) -> bytes:
    """Serialize `value` as a skops archive."""
    import skops.io

    try:
        return skops.io.dumps(value)
    except Exception as error:
        raise UnsavableError(
            f"The model cannot be saved without pickle: {format_error(error)}"
        ) from error


def load_archive(archive: bytes, policy: TrustPolicy, version: int) -> object:
    """Deserialize a skops archive from a model of format `version`."""
    import skops.io

    if version < FORMAT:
        archive = _migrate_archive(archive)
    # The names that skops does not trust by default. Listing them imports nothing.
    names = skops.io.get_untrusted_types(data=archive)
    policy.check_model_names(names)
    return skops.io.loads(archive, trusted=names)


def _migrate_archive(archive: bytes) -> bytes:
    """Return a copy of `archive` with current class paths."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(buffer, "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            if name == _SCHEMA_FILE:
                content = json.dumps(json.loads(content, object_hook=_migrate_node)).encode()
            copy.writestr(name, content)
    return buffer.getvalue()


def _migrate_node(node: JsonValue) -> JsonValue:
    if isinstance(node.get("__loader__"), str):
        path = migrate_class_path(node["__module__"], node["__class__"])
        node["__module__"], node["__class__"] = path
    return node
