"""The input and output types of an annotation reader.

A box is (left, top, right, bottom) in pixels from the top left corner, so its width is
right − left.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from data.splits import DataError

DEFAULT_MAX_ANNOTATION_MB = 512
# MATLAB and PASCAL VOC count pixels from 1 and include both ends: subtract this from their boxes.
ONE_BASED_OFFSET = np.array([1.0, 1.0, 0.0, 0.0])


class BoxKind(IntEnum):
    """The values that `models.Detector` accepts in the fifth column of an image's boxes."""

    OBJECT = 0
    DIFFICULT = 1
    CROWD = 2


class LabeledBox(NamedTuple):
    """One annotated object or ignored region."""

    label: str
    corners: Sequence[float]
    kind: BoxKind = BoxKind.OBJECT


@dataclass
class AnnotatedImage:
    """An image file and its boxes."""

    path: Path
    image_id: int | str
    annotation_path: Path
    declared_size: tuple[float, ...] = (0, 0)  # width and height; 0 if the annotation has none
    boxes: list[LabeledBox] = field(default_factory=list)


@dataclass
class Annotations:
    """The annotated images of one split."""

    images: list[AnnotatedImage]
    category_ids: dict[str, int | str] = field(default_factory=dict)  # by label
    notes: list[str] = field(default_factory=list)

    def count_labels(self) -> Counter[str]:
        """Count the objects of each label, without the ignored regions."""
        boxes = (box for image in self.images for box in image.boxes)
        return Counter(box.label for box in boxes if box.kind == BoxKind.OBJECT)

    def find_category_id(self, label: str | None) -> int | str | None:
        """Return the id of `label`, which defaults to the only label in use; None if unknown."""
        if label is None:
            labels = list(self.count_labels())
            if len(labels) != 1:
                return None
            label = labels[0]
        return self.category_ids.get(label)


class AnnotationSource:
    """The images of a split, and the files that may annotate them."""

    def __init__(
        self, location: Path, image_paths: list[Path], file_paths: list[Path], max_file_mb: float
    ) -> None:
        self.location = location  # the directory or annotation file that the user named
        self.image_paths = image_paths
        self._file_paths = file_paths
        self._max_file_mb = max_file_mb
        self._images_by_stem = defaultdict(list)
        for path in image_paths:
            self._images_by_stem[path.stem].append(path)

    def list_files(self, suffix: str) -> list[Path]:
        """Return the candidate annotation files with this lowercase suffix."""
        return [path for path in self._file_paths if path.suffix.lower() == suffix]

    def read_bytes(self, path: Path) -> bytes:
        """Return the content of `path`, unless it exceeds the size limit."""
        try:
            megabytes = path.stat().st_size / 2**20
            if megabytes <= self._max_file_mb:
                return path.read_bytes()
        except OSError as error:
            raise DataError(f"{path}: cannot be read ({error.strerror})") from error
        raise DataError(
            f"{path}: has {megabytes:,.1f} MB, more than "
            f"dataset.max_annotation_mb={self._max_file_mb:g}"
        )

    def parse_xml(self, path: Path) -> ElementTree.Element:
        """Return the root element. Expat limits entity expansion and loads no external entity."""
        content = self.read_bytes(path)
        try:
            return ElementTree.fromstring(content)
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise DataError(f"{path}: is not valid XML ({error})") from error

    def find_images_by_name(self, name: str) -> list[Path]:
        """Return the images with the file name of `name`; if several, with its directories too."""
        target = PureWindowsPath(name)  # accepts both kinds of slash
        matches = [path for path in self._images_by_stem[target.stem] if path.name == target.name]
        if len(matches) > 1:
            return [path for path in matches if path.parts[-len(target.parts) :] == target.parts]
        return matches

    def find_images_by_stem(self, annotation_path: Path) -> list[Path]:
        """Return the images with the stem of `annotation_path`, preferring its directory."""
        matches = self._images_by_stem[annotation_path.stem]
        return [path for path in matches if path.parent == annotation_path.parent] or matches

    def resolve_image(self, name: str, annotation_path: Path) -> Path:
        """Return the one image that `name` refers to, preferring a path relative to the file."""
        matches = self.find_images_by_name(name)
        relative_path = annotation_path.parent.joinpath(*PureWindowsPath(name).parts)
        if relative_path in matches:
            return relative_path
        return require_one_image(matches, name, annotation_path)

    def check_single_file(self, paths: Sequence[Path]) -> None:
        """Raise `DataError` if `paths` has several files that each describe a whole split."""
        if len(paths) > 1:
            first, second = (path.relative_to(self.location) for path in paths[:2])
            raise DataError(
                f"{self.location}: contains both {first} and {second}; set dataset.train, "
                "dataset.val or input to one annotation file instead of the directory"
            )


def require_one_image(matches: list[Path], name: str, annotation_path: Path) -> Path:
    """Return the only element of `matches`, or raise `DataError`."""
    if not matches:
        raise DataError(f"{annotation_path}: the image {name} is not in the directory")
    if len(matches) > 1:
        raise DataError(
            f"{annotation_path}: the image {name} matches {matches[0]} and {matches[1]}"
        )
    return matches[0]


def parse_image_size(width: str, height: str) -> tuple[float, ...]:
    """Parse the text of a declared size. A side that is not an integer is 0."""
    return tuple(int(side) if side.strip().isdecimal() else 0 for side in (width, height))
