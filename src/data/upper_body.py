"""The frames and annotations of the Stony Brook CSE512 upper-body assignment."""

import re
from pathlib import Path

import numpy as np

from data.images import COCO_SCHEMA, read_images
from data.readers.annotations.base import ONE_BASED_OFFSET
from data.readers.annotations.boxes import has_positive_area
from data.readers.image_list import IMAGE_SUFFIXES, ImageList, list_input_files
from data.readers.mat import read_mat
from data.schema import Schema, SubmissionFormat
from data.splits import DataError, Split, Splits

RESERVED_NAMES = ("val_rects", "val_rects_before_mining")


def upper_body(data_dir: str = ".", submission_id: str | int | None = None) -> Splits:
    """Load the assignment's files from `data_dir`. `submission_id` names the result file."""
    root = Path(data_dir).expanduser()
    stem = "rects" if submission_id is None else str(submission_id)
    if not re.fullmatch(r"\w[\w.-]{0,99}", stem) or stem in RESERVED_NAMES:
        raise DataError(f"submission_id must be a student ID, such as 012345679, not {stem!r}")
    train = _read_split(root / "trainIms", is_annotated=True)
    val = _read_split(root / "valIms", is_annotated=True)
    test = None
    if (root / "testIms").is_dir():
        test = _read_split(root / "testIms", is_annotated=False)
    extras = {"val_rects.mat": val}
    if (root / "testRegs").is_dir():
        regions = read_images(COCO_SCHEMA, root / "testRegs")
        names = np.char.add("testRegs/", regions.ids)  # so that no name starts like a formula
        extras["region_scores.csv"] = Split(regions.X, ids=names)
    schema = Schema("frames", submission=SubmissionFormat("rects", f"{stem}.mat"))
    return Splits("detection", train, val, test, schema, extras=extras)


def read_frames(schema: Schema, path: Path) -> Split:
    """Read a directory of the assignment with the annotations beside it, or any other images."""
    if path.name in ("trainIms", "valIms", "testIms"):
        return _read_split(path, is_annotated=_get_annotation_path(path).exists())
    return read_images(schema, path)


def _get_annotation_path(directory: Path) -> Path:
    return directory.with_name(directory.name.removesuffix("Ims") + "Anno.mat")


def _read_split(directory: Path, is_annotated: bool) -> Split:
    """Pair frames with annotations by the number in the file name, and skip other files."""
    paths = [
        path
        for path in list_input_files(directory, IMAGE_SUFFIXES)
        if path.parent == directory and re.fullmatch(r"\d{4,}\.jpg", path.name, re.IGNORECASE)
    ]
    if not paths:
        raise DataError(f"{directory}: contains no frame; expected 0001.jpg, 0002.jpg, ...")
    for number, path in enumerate(paths, 1):
        if int(path.stem) != number:
            raise DataError(f"{directory}: expected {number:04d}.jpg, but found {path.name}")
    boxes = None
    if is_annotated:
        annotation_path = _get_annotation_path(directory)
        boxes = _read_boxes(annotation_path)
        if len(boxes) != len(paths):
            raise DataError(
                f"{annotation_path}: annotates {len(boxes)} images, "
                f"but {directory} contains {len(paths)}"
            )
    return Split(ImageList.from_files(paths), boxes, np.array([path.name for path in paths]))


def _read_boxes(path: Path) -> list[np.ndarray]:
    cells = read_mat(path, ["ubAnno"]).get("ubAnno")
    if not isinstance(cells, np.ndarray) or cells.dtype != object:
        raise DataError(f"{path}: has no cell array named ubAnno")
    return [
        _parse_cell(np.asarray(cell), f"{path}: cell {number} of ubAnno")
        for number, cell in enumerate(cells.ravel(), 1)
    ]


def _parse_cell(cell: np.ndarray, location: str) -> np.ndarray:
    if not cell.size:
        return np.empty((0, 4))
    if cell.ndim != 2 or len(cell) != 4 or cell.dtype.kind not in "iuf":
        raise DataError(f"{location}: is not a numeric matrix with 4 rows")
    boxes = cell.T - ONE_BASED_OFFSET
    is_valid = np.isfinite(boxes).all(axis=1) & has_positive_area(boxes)
    if not is_valid.all():
        raise DataError(
            f"{location}: box {is_valid.argmin() + 1} needs a finite, positive width and height"
        )
    return boxes
