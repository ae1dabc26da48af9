"""A user's images with bounding-box annotations, for detection."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from data.image_folder import read_pixel_samples
from data.readers.annotations.base import DEFAULT_MAX_ANNOTATION_MB
from data.readers.annotations.boxes import select_objects
from data.readers.image_list import IMAGE_SUFFIXES, ImageList, find_split_directories, locate_splits
from data.readers.image_set import ImageSet
from data.schema import Schema, SubmissionFormat
from data.splits import DataError, Split, Splits, require_file
from data.splitters import ImageHoldout

VAL_FILE = "val_detections.json"
COCO_SCHEMA = Schema("images", submission=SubmissionFormat("coco", "detections.json"))
MAX_LISTED_LABELS = 10


def images(
    data_dir: str = ".",
    train: str | None = None,
    val: str | None = None,
    test: str | None = None,
    label: str | None = None,
    val_fraction: float = 0.2,
    split_seed: int = 0,
    annotation_format: str | None = None,
    max_annotation_mb: float = DEFAULT_MAX_ANNOTATION_MB,
) -> Splits:
    """Load a detection data set. Each split is a directory or annotation file in `data_dir`."""
    if not isinstance(max_annotation_mb, int | float) or not max_annotation_mb > 0:
        raise DataError(f"dataset.max_annotation_mb must be positive, not {max_annotation_mb!r}")
    root = Path(data_dir).expanduser()
    label = None if label is None else str(label)
    load = partial(
        ImageSet.load, annotation_format=annotation_format, max_annotation_mb=max_annotation_mb
    )
    locations = locate_splits(root, train=train, val=val, test=test)
    notes = []
    if train is None:
        directories = find_split_directories(root)
        if directories and load(directories["train"]).annotations is not None:
            unnamed = {name: path for name, path in directories.items() if name not in locations}
            notes += [f"{name}: Read from {path}." for name, path in unnamed.items()]
            locations = directories | locations
    locations = {"train": root} | locations

    image_sets = {name: load(path, locations.values()) for name, path in locations.items()}
    category_id, category_notes = _select_category(image_sets["train"], label)
    notes += category_notes
    splits = {}
    for name, image_set in image_sets.items():
        splits[name], split_notes = image_set.make_split(label)
        notes += [f"{name}: {note}" for note in split_notes]
        if name != "test" and not _has_objects(splits[name]):
            raise DataError(f"{locations[name]}: has no annotated box for the {name} split")

    carving_note = ""
    if "val" not in splits:
        pool = splits["train"]
        objects = list(map(select_objects, pool.y))
        fold = next(ImageHoldout(val_fraction, split_seed).split(pool.X, objects))
        splits["train"], splits["val"] = map(pool.take, fold)
        carving_note = f"Images held out at random for validation: {len(splits['val'])}."
    return Splits(
        "detection",
        splits["train"],
        splits["val"],
        splits.get("test"),
        replace(COCO_SCHEMA, category_name=label, category_id=category_id),
        val_is_carved="val" not in locations,
        notes=tuple(notes),
        extras={VAL_FILE: splits["val"]},
        carving_note=carving_note,
    )


def read_images(schema: Schema, path: Path) -> Split:
    """Read an image, annotation file or directory; with boxes if every image is annotated."""
    if schema.matrix.feature_count:  # a classifier of dataset=image_folder
        return read_pixel_samples(schema, path)
    if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir():
        return Split(ImageList.from_files([require_file(path)]), ids=np.array([path.name]))
    image_set = ImageSet.load(path)
    if image_set.list_unannotated_images():
        return image_set.make_unlabeled_split(schema.category_name)
    split, _ = image_set.make_split(schema.category_name)
    return split if _has_objects(split) else replace(split, y=None)


def _has_objects(split: Split) -> bool:
    return any(len(select_objects(boxes)) for boxes in split.y or [])


def _select_category(train: ImageSet, label: str | None) -> tuple[int | str, list[str]]:
    """Return the COCO category id of the results, and a note if several labels are merged."""
    if train.annotations is None:
        raise DataError(f"{train.location}: contains no COCO, PASCAL VOC, YOLO or dlib annotations")
    counts = train.annotations.count_labels()
    if not counts:
        raise DataError(f"{train.location}: has no annotated box for the train split")
    listing = ", ".join(sorted(counts)[:MAX_LISTED_LABELS])
    if len(counts) > MAX_LISTED_LABELS:
        listing += ", ..."
    if label is not None and label not in counts:
        raise DataError(f"{train.location}: no box has label={label!r}; the labels are {listing}")
    result_label = counts.most_common(1)[0][0] if label is None else label
    category_id = train.annotations.category_ids.get(result_label, COCO_SCHEMA.category_id)
    if label is not None or len(counts) == 1:
        return category_id, []
    note = f"Merged {listing} into one class with id {category_id}; dataset.label selects one."
    return category_id, [note]
