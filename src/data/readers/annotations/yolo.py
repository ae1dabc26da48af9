"""YOLO text: one file for each image, with lines of class, center x, center y, width and height.

The four coordinates are fractions of the upright image's width and height.
"""

import re
from pathlib import Path

import numpy as np
import yaml

from data.readers.annotations.base import AnnotatedImage, Annotations, AnnotationSource, LabeledBox
from data.readers.image_list import read_image_geometry
from data.splits import DataError

MAX_COORDINATE = 1.01  # allows for rounding
CLASS_NAME_FILES = ("data.yaml", "dataset.yaml", "classes.txt", "obj.names")
CLASS_NAME_SEARCH_DEPTH = 3  # reaches the root from labels/train/ and from train/labels/
_LABEL_LINE_START = re.compile(r"\s*\d+(\.0*)?[ \t]+-?[\d.]")


def read_yolo(source: AnnotationSource) -> Annotations | None:
    """Read the label file of each image. In a labeled directory, one without is background."""
    if not source.location.is_dir():
        return None
    label_paths = {}
    for image_path in source.image_paths:
        label_path = _find_label_file(image_path)
        if label_path is not None:
            label_paths[image_path] = label_path
    texts = {image_path: _read_text(source, path) for image_path, path in label_paths.items()}
    if not any(map(_LABEL_LINE_START.match, texts.values())):  # captions, for example
        return None

    class_names = _read_class_names(source, next(iter(label_paths.values())))
    labeled_directories = {path.parent for path in label_paths}
    image_paths = [path for path in source.image_paths if path.parent in labeled_directories]
    annotations = Annotations([], {name: index for index, name in class_names.items()})
    for image_id, image_path in enumerate(image_paths, 1):
        image = AnnotatedImage(image_path, image_id, label_paths.get(image_path, image_path))
        size = read_image_geometry(image_path).upright_size
        for number, line in enumerate(texts.get(image_path, "").splitlines(), 1):
            if line.strip():
                class_index, corners = _parse_line(line, f"{image.annotation_path}: line {number}")
                label = class_names.get(class_index, str(class_index))
                annotations.category_ids[label] = class_index
                image.boxes.append(LabeledBox(label, (corners * np.tile(size, 2)).tolist()))
        annotations.images.append(image)
    unlabeled_count = len(image_paths) - len(label_paths)
    if unlabeled_count:
        annotations.notes.append(
            f"Images without a YOLO label file are background: {unlabeled_count} of "
            f"{len(image_paths)}."
        )
    return annotations


def _find_label_file(image_path: Path) -> Path | None:
    """Look in the labels/ directory that parallels the nearest images/, then beside the image."""
    sibling = image_path.absolute().with_suffix(".txt")
    candidates = [
        parent.with_name("labels") / sibling.relative_to(parent)
        for parent in sibling.parents
        if parent.name == "images"
    ]
    return next(filter(Path.is_file, [*candidates[:1], sibling]), None)


def _read_text(source: AnnotationSource, path: Path) -> str:
    return source.read_bytes(path).decode("utf-8-sig", errors="replace")


def _parse_line(line: str, location: str) -> tuple[int, np.ndarray]:
    """Return the class index, and the corners as fractions of the image."""
    try:
        class_index, x, y, width, height = map(float, line.split())
    except ValueError as error:
        raise DataError(
            f"{location}: expected 5 numbers (class, center x, center y, width, height); "
            "polygons and keypoints are not supported"
        ) from error
    if not class_index.is_integer() or class_index < 0:
        raise DataError(f"{location}: the class must be an integer from 0, not {class_index:g}")
    if max(x, y, width, height) > MAX_COORDINATE:
        raise DataError(f"{location}: coordinates must be fractions of the image, from 0 to 1")
    corners = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
    return int(class_index), corners


def _read_class_names(source: AnnotationSource, label_path: Path) -> dict[int, str]:
    """Return the names by class index from the nearest file of `CLASS_NAME_FILES`, if any."""
    directories = label_path.parents[:CLASS_NAME_SEARCH_DEPTH]
    candidates = (directory / name for directory in directories for name in CLASS_NAME_FILES)
    path = next(filter(Path.is_file, candidates), None)
    if path is None:
        return {}
    text = _read_text(source, path)
    if path.suffix != ".yaml":
        return dict(enumerate(map(str.strip, text.strip().splitlines())))
    try:
        # BaseLoader builds only strings, lists and dicts, so a class named "no" stays text.
        names = yaml.load(text, yaml.BaseLoader).get("names", [])
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return {int(index): name.strip() for index, name in pairs}
    except (yaml.YAMLError, AttributeError, ValueError, RecursionError) as error:
        raise DataError(f"{path}: expected YAML with a list or mapping of class names") from error
