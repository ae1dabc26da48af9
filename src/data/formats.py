"""Reading new input and writing predictions in the formats that a schema names."""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from data.schema import Schema, Targets
from data.splits import DataError, Split

# A schema is loaded from a file, so it selects from these registries and never names code.
READERS = {
    "images": "data.images:read_images",
    "frames": "data.upper_body:read_frames",
    "matrix": "data.conversion.matrix:read_matrix",
    "frame": "data.conversion.frame:read_frame",
}
WRITERS = {
    "coco": "data.detections:write_coco",
    "rects": "data.detections:write_rects",
    "lines": "data.submissions:write_lines",
    "csv": "data.submissions:write_csv",
}


def read_samples(schema: Schema, path: Path) -> Split:
    """Read `path` into the form of the training samples, with `y` if it has labels."""
    return _resolve_format(READERS, schema.reader)(schema, path)


def write_predictions(schema: Schema, path: Path, split: Split, y_pred: Targets) -> None:
    """Write `y_pred` to `path` in the submission format, with any companion files."""
    _resolve_format(WRITERS, schema.submission.writer)(schema, path, split, y_pred)


def _resolve_format(registry: dict[str, str], name: str) -> Callable[..., Any]:
    if name not in registry:
        supported = ", ".join(registry)
        raise DataError(f"the model uses the format {name!r}; this version has {supported}")
    return resolve_name(registry[name])
