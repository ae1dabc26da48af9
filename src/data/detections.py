"""The result files of a detector, whose predictions are one (k, 5) array for each image."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from data.readers.annotations.base import ONE_BASED_OFFSET
from data.schema import Schema
from data.splits import Split

# Replaces the header's timestamp, so that equal results give identical files.
_MAT_HEADER = b"MATLAB 5.0 MAT-file".ljust(116)


def write_coco(schema: Schema, path: Path, split: Split, y_pred: Sequence[np.ndarray]) -> None:
    """Write the COCO results format, with each image's `file_name` added."""
    results = [
        {
            "image_id": entry.image_id,
            "file_name": str(name),
            "category_id": schema.category_id if entry.category_id is None else entry.category_id,
            "bbox": [round(value, 2) for value in (left, top, right - left, bottom - top)],
            "score": round(score, 6),
        }
        for entry, name, detections in zip(split.X.entries, split.ids, y_pred, strict=True)
        for left, top, right, bottom, score in detections.tolist()
    ]
    path.write_text(json.dumps(results) + "\n", encoding="utf-8")


def write_rects(schema: Schema, path: Path, split: Split, y_pred: Sequence[np.ndarray]) -> None:
    """Write COCO results, and the assignment's MAT file unless `path` ends in .json."""
    from scipy.io import savemat

    write_coco(schema, path.with_suffix(".json"), split, y_pred)
    if path.suffix == ".json":
        return
    rects = np.empty((1, len(y_pred)), object)
    for index, detections in enumerate(y_pred):
        rects[0, index] = (detections + np.append(ONE_BASED_OFFSET, 0)).T
    with path.open("wb") as file:
        savemat(file, {"rects": rects})
        file.seek(0)
        file.write(_MAT_HEADER)
