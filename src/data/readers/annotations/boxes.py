"""Validation of annotated boxes, and their conversion to arrays on the upright image."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from data.readers.annotations.base import AnnotatedImage, BoxKind
from data.readers.image_list import TRANSPOSING_ORIENTATIONS, ImageGeometry, read_image_geometry
from data.splits import DataError

SIZE_TOLERANCE = 1  # pixels by which a declared width or height may differ from the image's


@dataclass
class BoxConverter:
    """Converts the boxes of a split's images, and records what it omitted or tolerated."""

    label: str | None  # None selects all boxes
    _kind_counts: Counter[BoxKind] = field(default_factory=Counter)
    _degenerate_boxes: list[str] = field(default_factory=list)  # the image name of each
    _inexact_sizes: list[str] = field(default_factory=list)

    def convert_boxes(self, image: AnnotatedImage) -> np.ndarray:
        """Return (k, 4) boxes, with a fifth column of `BoxKind` if any is an ignored region."""
        location = f"{image.annotation_path}: {image.path.name}"
        if self.label is not None:
            location += f", label {self.label}"
        selected = [box for box in image.boxes if self.label in (None, box.label)]
        if not selected:
            return np.empty((0, 4))
        boxes = np.array([box.corners for box in selected], float)
        _check_each_box(np.isfinite(boxes).all(axis=1), location, "has a non-finite coordinate")

        geometry = read_image_geometry(image.path)
        if all(image.declared_size):
            boxes = self._apply_declared_size(boxes, image, geometry, location)
        has_area = has_positive_area(boxes)
        is_inside = (boxes[:, :2] < geometry.upright_size).all(axis=1)
        is_inside &= (boxes[:, 2:] > 0).all(axis=1)
        _check_each_box(is_inside | ~has_area, location, "is entirely outside the image")

        self._degenerate_boxes += [image.path.name] * int(np.sum(~has_area))
        kinds = np.array([box.kind for box in selected])[has_area]
        self._kind_counts.update(map(BoxKind, kinds))
        if (kinds == BoxKind.OBJECT).all():
            return boxes[has_area]
        return np.column_stack([boxes[has_area], kinds])

    def get_notes(self) -> list[str]:
        """Return one sentence for each kind of irregularity in the boxes converted so far."""
        notes = []
        if self._degenerate_boxes:
            notes.append(
                f"Boxes omitted for having no area: {len(self._degenerate_boxes)}, "
                f"the first in {self._degenerate_boxes[0]}."
            )
        if self._inexact_sizes:
            notes.append(
                f"Images whose annotated size is one pixel off: {len(self._inexact_sizes)}, "
                f"such as {self._inexact_sizes[0]}. Their boxes are not rescaled."
            )
        for kind in (BoxKind.DIFFICULT, BoxKind.CROWD):
            if self._kind_counts[kind]:
                notes.append(
                    f"Boxes marked {kind.name.lower()}, which AP and mining ignore: "
                    f"{self._kind_counts[kind]}."
                )
        return notes

    def _apply_declared_size(
        self, boxes: np.ndarray, image: AnnotatedImage, geometry: ImageGeometry, location: str
    ) -> np.ndarray:
        """Check the declared size, and rotate `boxes` if it predates the EXIF rotation."""
        upright_error = np.abs(np.subtract(image.declared_size, geometry.upright_size)).max()
        stored_error = np.abs(np.subtract(image.declared_size, geometry.stored_size)).max()
        size_error = min(upright_error, stored_error)
        if not size_error <= SIZE_TOLERANCE:  # also rejects NaN
            raise DataError(
                "{}: is annotated as {:g}×{:g} pixels, but has {}×{}".format(
                    location, *image.declared_size, *geometry.upright_size
                )
            )
        if size_error:
            self._inexact_sizes.append(image.path.name)
        if upright_error <= stored_error:
            return boxes
        corners = boxes.reshape(-1, 2, 2)
        flips = TRANSPOSING_ORIENTATIONS[geometry.orientation]
        flipped = np.where(flips, geometry.stored_size - corners[:, ::-1], corners)
        return flipped[..., ::-1].reshape(-1, 4)


def has_positive_area(boxes: np.ndarray) -> np.ndarray:
    """Return the mask of the boxes with a positive width and height."""
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


def select_objects(boxes: np.ndarray) -> np.ndarray:
    """Return the rows of an image's boxes that are not ignored regions."""
    return boxes[(boxes[:, 4:] == BoxKind.OBJECT).all(axis=1)]


def _check_each_box(is_valid: np.ndarray, location: str, problem: str) -> None:
    if not is_valid.all():
        raise DataError(f"{location}: box {is_valid.argmin() + 1} {problem}")
