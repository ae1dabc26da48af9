"""The annotated boxes of an image: objects to detect, and regions to ignore."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from models.base import Array
from models.detection.boxes import BACKGROUND_IOU, find_best_overlaps, get_extents

# The values of the optional fifth column of an image's boxes.
OBJECT = 0
DIFFICULT = 1
CROWD = 2


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The (k, 4) boxes of one image, by kind."""

    objects: Array
    difficult: Array  # PASCAL VOC's `difficult` objects
    crowds: Array  # COCO's `iscrowd` regions

    @classmethod
    def from_boxes(cls, boxes: ArrayLike) -> Self:
        """Validate rows of left, top, right, bottom and optionally kind, and group them by kind."""
        rows = np.array(boxes, float)
        if not rows.size:
            rows = np.empty((0, 4))
        if rows.shape[1:] == (4,):
            rows = np.column_stack([rows, np.full(len(rows), OBJECT)])
        if rows.shape[1:] != (5,) or not np.isfinite(rows).all() or (get_extents(rows) <= 0).any():
            raise ValueError("expected rows of left, top, right, bottom with a positive area")
        groups = [rows[rows[:, 4] == kind, :4] for kind in (OBJECT, DIFFICULT, CROWD)]
        if sum(map(len, groups)) < len(rows):
            raise ValueError("expected 0 (object), 1 (difficult) or 2 (crowd) in column 5")
        return cls(*groups)

    def match_boxes(self, boxes: Array) -> tuple[Array, Array]:
        """Return each box's highest IoU, and its index in `objects` followed by `difficult`."""
        return find_best_overlaps(boxes, np.vstack([self.objects, self.difficult]))

    def compute_crowd_overlaps(self, boxes: Array) -> Array:
        """Return the largest fraction of each box's area that one crowd region covers."""
        return find_best_overlaps(boxes, self.crowds, use_union=False)[0]

    def is_background(self, boxes: Array) -> Array:
        """Return the mask of the boxes that may be negatives."""
        overlaps, _ = self.match_boxes(boxes)
        if len(self.crowds):
            overlaps = np.maximum(overlaps, self.compute_crowd_overlaps(boxes))
        return overlaps < BACKGROUND_IOU


def parse_ground_truths(y: Sequence[ArrayLike]) -> list[GroundTruth]:
    """Convert the boxes of each image. An error names the image."""
    ground_truths = []
    for number, boxes in enumerate(y, 1):
        try:
            ground_truths.append(GroundTruth.from_boxes(boxes))
        except ValueError as error:
            raise ValueError(f"the boxes of image {number} are invalid: {error}") from error
    return ground_truths
