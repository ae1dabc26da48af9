"""Images to classify, with one subdirectory for each class."""

import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from data.inference.duplicates import find_duplicate_groups
from data.readers.image_list import (
    IMAGE_SUFFIXES,
    find_split_directories,
    list_input_files,
    locate_splits,
    read_image,
)
from data.schema import LabelFormat, MatrixFormat, Schema, SubmissionFormat
from data.splits import DataError, Split, Splits, require_file
from data.splitters import RandomHoldout

MIN_IMAGE_SIZE = 4
MAX_IMAGE_SIZE = 512
MAX_SPLIT_BYTES = 4 * 2**30


def image_folder(
    data_dir: str = ".",
    train: str | None = None,
    val: str | None = None,
    test: str | None = None,
    image_size: int = 64,
    grayscale: bool = True,
    val_fraction: float = 0.2,
    split_seed: int = 0,
    verbatim: bool = False,
) -> Splits:
    """Load images, resized to `image_size` pixels a side, as rows of float32 values in [0, 1]."""
    _check_parameters(image_size, grayscale, val_fraction)
    image_shape = (image_size, image_size) if grayscale else (image_size, image_size, 3)
    root = Path(data_dir).expanduser()
    directories = {"train": root}
    if train is None:
        directories |= find_split_directories(root)
    directories |= locate_splits(root, train=train, val=val, test=test)

    splits = {}
    notes = []
    for name, directory in directories.items():
        splits[name] = _read_directory(directory, image_shape, directories.values())
        notes.append(f"{name}: Read {len(splits[name])} images from {directory}.")
        if name != "test":
            _check_all_labeled(splits[name], directory)
    classes = tuple(np.unique(splits["train"].y).tolist())
    if len(classes) < 2:
        raise DataError(
            f"{directories['train']}: has only the subdirectory {classes[0]}; set dataset.train "
            "to a directory with one subdirectory for each class"
        )
    if "test" in splits:
        splits["test"] = _drop_unknown_labels(splits["test"], classes)

    carving_note = ""
    if "val" not in splits:
        pool = splits["train"]
        holdout = RandomHoldout(val_fraction, split_seed, stratify=True)
        fold = next(holdout.split(pool.X, pool.y, find_duplicate_groups(pool)))
        splits["train"], splits["val"] = map(pool.take, fold)
        if not len(splits["val"]):
            raise DataError(f"{directories['train']}: has too few images to hold any out")
        carving_note = f"Images held out at random for validation: {len(splits['val'])}."
    schema = Schema(
        "images",
        matrix=MatrixFormat(math.prod(image_shape), dtype="float32"),
        labels=LabelFormat("text", classes),
        submission=SubmissionFormat(verbatim=verbatim),
        id_column="file",
    )
    return Splits(
        "classification",
        splits["train"],
        splits["val"],
        splits.get("test"),
        schema,
        val_is_carved="val" not in directories,
        notes=tuple(notes),
        image_shape=image_shape,
        carving_note=carving_note,
    )


def read_pixel_samples(schema: Schema, path: Path) -> Split:
    """Read an image or a directory; with labels if every image is in the directory of a class."""
    value_count = schema.matrix.feature_count
    side = math.isqrt(value_count)
    image_shape: tuple[int, ...] = (side, side)
    if side * side != value_count:  # three times a square is never a square
        side = math.isqrt(value_count // 3)
        image_shape = (side, side, 3)
    if not path.is_dir():
        return Split(_read_pixels([require_file(path)], image_shape), ids=np.array([path.name]))
    return _drop_unknown_labels(_read_directory(path, image_shape), schema.labels.text_classes)


def _read_directory(
    directory: Path, image_shape: tuple[int, ...], other_splits: Collection[Path] = ()
) -> Split:
    """Label each image with its top-level subdirectory, or with "" if it has none."""
    paths = list_input_files(directory, IMAGE_SUFFIXES, other_splits)
    if not paths:
        raise DataError(f"{directory}: contains no image")
    byte_count = len(paths) * math.prod(image_shape) * np.float32().itemsize
    if byte_count > MAX_SPLIT_BYTES:
        raise DataError(
            f"{directory}: {len(paths):,} images need {byte_count / 2**30:.1f} GB, more than the "
            f"limit of {MAX_SPLIT_BYTES >> 30} GB; use fewer images or lower dataset.image_size"
        )
    names = [path.relative_to(directory).as_posix() for path in paths]
    labels = [name.partition("/")[0] if "/" in name else "" for name in names]
    return Split(_read_pixels(paths, image_shape), np.array(labels), np.array(names))


def _read_pixels(paths: list[Path], image_shape: tuple[int, ...]) -> np.ndarray:
    side = image_shape[0]
    mode = "L" if len(image_shape) == 2 else "RGB"
    pixels = np.empty((len(paths), math.prod(image_shape)), np.float32)
    for index, path in enumerate(paths):
        image = Image.fromarray(read_image(path)).convert(mode)
        pixels[index] = np.asarray(image.resize((side, side), Image.Resampling.BILINEAR)).ravel()
    pixels /= 255
    return pixels


def _drop_unknown_labels(split: Split, classes: tuple[str, ...]) -> Split:
    """Return `split` without labels unless all are in `classes`."""
    return split if np.isin(split.y, classes).all() else replace(split, y=None)


def _check_all_labeled(split: Split, directory: Path) -> None:
    unlabeled = split.ids[split.y == ""]
    if len(unlabeled):
        raise DataError(
            f"{directory / unlabeled[0]}: has no class; each training and validation image must "
            "be in a subdirectory that is named after its class"
        )


def _check_parameters(image_size: object, grayscale: object, val_fraction: object) -> None:
    if not isinstance(image_size, int) or not MIN_IMAGE_SIZE <= image_size <= MAX_IMAGE_SIZE:
        raise DataError(
            f"dataset.image_size must be an integer from {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE}, "
            f"not {image_size!r}"
        )
    if not isinstance(grayscale, bool):
        raise DataError(f"dataset.grayscale must be true or false, not {grayscale!r}")
    if not isinstance(val_fraction, float) or not 0 < val_fraction < 1:
        raise DataError(f"dataset.val_fraction must be between 0 and 1, not {val_fraction!r}")
