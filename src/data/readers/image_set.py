"""The images and annotations of one split, found in a directory or through an annotation file."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np

from data.readers.annotations.base import DEFAULT_MAX_ANNOTATION_MB, Annotations, AnnotationSource
from data.readers.annotations.boxes import BoxConverter
from data.readers.annotations.formats import ANNOTATION_SUFFIXES, read_annotations
from data.readers.image_list import IMAGE_SUFFIXES, ImageList, list_input_files
from data.splits import DataError, Split, require_file


@dataclass(frozen=True)
class ImageSet:
    """Image files, with their annotations if they have any."""

    location: Path  # the directory or annotation file that the user named
    directory: Path
    image_paths: list[Path]
    annotations: Annotations | None

    @classmethod
    def load(
        cls,
        location: Path,
        other_splits: Collection[Path] = (),
        annotation_format: str | None = None,
        max_annotation_mb: float = DEFAULT_MAX_ANNOTATION_MB,
    ) -> Self:
        """Find the files of `location`, except those of `other_splits` that are nested in it."""
        is_file = location.suffix.lower() in ANNOTATION_SUFFIXES and not location.is_dir()
        directory = location
        if is_file:
            directory = require_file(location).absolute().parent
            if directory.name.lower() == "annotations":
                directory = directory.parent
            other_splits = ()  # the file lists its own images
        paths = list_input_files(directory, IMAGE_SUFFIXES | ANNOTATION_SUFFIXES, other_splits)
        image_paths = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
        if not image_paths:
            raise DataError(f"{directory}: contains no image")
        candidates = [location.absolute()] if is_file else paths
        source = AnnotationSource(location, image_paths, candidates, max_annotation_mb)
        annotations = read_annotations(source, annotation_format)
        if is_file and annotations is None:
            raise DataError(
                f'{location}: is not an annotation file, such as COCO JSON with an "images" key'
            )
        return cls(location, directory, image_paths, annotations)

    def list_unannotated_images(self) -> list[Path]:
        """Return the images of an annotated directory that its annotations do not list."""
        if self.annotations is None or not self.location.is_dir():
            return []
        annotated = {image.path for image in self.annotations.images}
        return [path for path in self.image_paths if path not in annotated]

    def make_split(self, label: str | None) -> tuple[Split, list[str]]:
        """Return the annotated images with their boxes of `label`, and notes for the summary."""
        if self.annotations is None:
            return self.make_unlabeled_split(label), []
        images = self.annotations.images
        converter = BoxConverter(label)
        boxes = list(map(converter.convert_boxes, images))
        notes = [*self.annotations.notes, *converter.get_notes()]
        unannotated = self.list_unannotated_images()
        if unannotated:
            notes.append(
                f"Omitted for lack of an annotation: {len(unannotated)} of "
                f"{len(self.image_paths)} images, such as {unannotated[0].name}."
            )
        paths = [image.path for image in images]
        split = self._load_images(paths, [image.image_id for image in images], label)
        return replace(split, y=boxes), notes

    def make_unlabeled_split(self, label: str | None) -> Split:
        """Return every image, without boxes. Annotated images keep their ids."""
        images = self.annotations.images if self.annotations else []
        known_ids = {image.path: image.image_id for image in images}
        integer_ids = [value for value in known_ids.values() if isinstance(value, int)]
        new_ids = count(max(integer_ids, default=0) + 1)
        image_ids = [
            known_ids[path] if path in known_ids else next(new_ids) for path in self.image_paths
        ]
        return self._load_images(self.image_paths, image_ids, label)

    def _load_images(
        self, paths: list[Path], image_ids: list[int | str], label: str | None
    ) -> Split:
        category_id = self.annotations.find_category_id(label) if self.annotations else None
        names = np.array([path.relative_to(self.directory).as_posix() for path in paths])
        return Split(ImageList.from_files(paths, image_ids, category_id), ids=names)
