"""Box geometry, non-maximum suppression and box voting.

A box is (left, top, right, bottom) in pixels from the top left corner of the image, so its width
is right − left. A detection is a box followed by its score.
"""

import numpy as np

from models._numeric.jit import jit
from models.base import Array

MATCH_IOU = 0.5  # the minimum IoU at which a detection matches an object
BACKGROUND_IOU = 0.3  # a window is a negative if its IoU with every object is below this
NEGATIVE_MARGIN = -1.0  # a negative with a higher score violates the SVM's margin

Box = tuple[float, float, float, float]


def get_extents(boxes: Array) -> Array:
    """Return the width and height of each box."""
    return boxes[:, 2:4] - boxes[:, :2]


def get_centers(boxes: Array) -> Array:
    """Return the x and y of each box's center."""
    return (boxes[:, :2] + boxes[:, 2:4]) / 2


def get_sizes(boxes: Array) -> Array:
    """Return the square root of each box's area."""
    return np.sqrt(get_extents(boxes).prod(axis=1))


def make_boxes(centers: Array, extents: Array) -> Array:
    """Return the boxes with these centers, widths and heights."""
    return np.hstack([centers - extents / 2, centers + extents / 2])


def find_best_overlaps(boxes: Array, others: Array, use_union: bool = True) -> tuple[Array, Array]:
    """Return each box's highest overlap with `others`, and the index in `others` that gives it.

    The overlap is the intersection over the union if `use_union`, else over the box's own area.
    """
    return _find_best_overlaps(_get_corners(boxes), _get_corners(others), use_union)


def select_top_indices(scores: Array, count: int) -> Array:
    """Return the indices of the `count` highest scores, in descending order of score."""
    indices = np.arange(len(scores))
    if count < len(scores):
        indices = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]


def suppress_non_maxima(
    boxes: Array, scores: Array, max_overlap: float, use_union: bool, max_count: int
) -> Array:
    """Return the indices of up to `max_count` boxes that greedy suppression keeps, best first.

    A box is dropped if it has no area, or if a kept box overlaps it by more than `max_overlap`.
    The overlap is the intersection over the union if `use_union`, else over the box's own area.
    """
    order = _argsort_descending(scores)
    return _suppress_in_order(_get_corners(boxes), order, float(max_overlap), use_union, max_count)


def apply_box_voting(boxes: Array, scores: Array, kept_indices: Array, temperature: float) -> Array:
    """Return each kept box as a weighted mean of the overlapping boxes that score no higher.

    A box has the weight exp(score difference / `temperature`), or 0 if its score is at most
    `NEGATIVE_MARGIN`.
    """
    scores = np.array(scores, np.float64)
    voter_indices = np.flatnonzero(scores > NEGATIVE_MARGIN)
    corners = _get_corners(boxes)
    return _average_boxes(corners, scores, kept_indices, voter_indices, float(temperature))


def _argsort_descending(scores: Array) -> Array:
    """Stable descending argsort of float32 scores. Sorting packed int64 keys is much faster."""
    bits = np.asarray(scores, np.float32).view(np.int32)
    keys = ~(bits ^ ((bits >> 31) & 0x7FFFFFFF))
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(bits))) & 0xFFFFFFFF


def _get_corners(boxes: Array) -> Array:
    """Return the first four columns in the one array type that the loops are compiled for."""
    return np.require(boxes[:, :4], np.float64, ["C", "W"])


@jit(error_model="numpy")
def _get_box(boxes: Array, index: int) -> Box:
    """Return a row as a tuple, which unlike an array stays in registers."""
    return boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]


@jit(error_model="numpy")
def _compute_overlap(box: Box, other: Box, use_union: bool) -> float:
    width = min(box[2], other[2]) - max(box[0], other[0])
    height = min(box[3], other[3]) - max(box[1], other[1])
    intersection = max(width, 0.0) * max(height, 0.0)
    area = (box[2] - box[0]) * (box[3] - box[1])
    if use_union:
        area += (other[2] - other[0]) * (other[3] - other[1]) - intersection
    return intersection / max(area, 1e-300)


@jit(error_model="numpy")
def _find_best_overlaps(boxes: Array, others: Array, use_union: bool) -> tuple[Array, Array]:
    best_overlaps = np.zeros(len(boxes))
    best_indices = np.zeros(len(boxes), np.int64)
    for i in range(len(boxes)):
        for j in range(len(others)):
            overlap = _compute_overlap(_get_box(boxes, i), _get_box(others, j), use_union)
            if overlap > best_overlaps[i]:
                best_overlaps[i] = overlap
                best_indices[i] = j
    return best_overlaps, best_indices


@jit(error_model="numpy")
def _suppress_in_order(
    boxes: Array, order: Array, max_overlap: float, use_union: bool, max_count: int
) -> Array:
    kept_indices = np.empty(min(max_count, len(boxes)), np.int64)
    kept_count = 0
    lefts, tops, rights, bottoms = np.empty((4, len(kept_indices)))
    for i in order:
        if kept_count == max_count:
            break
        box = _get_box(boxes, i)
        violation_count = int(box[2] <= box[0] or box[3] <= box[1])
        for k in range(kept_count):  # no early exit, so that the loop is vectorized
            kept_box = lefts[k], tops[k], rights[k], bottoms[k]
            violation_count += _compute_overlap(box, kept_box, use_union) > max_overlap
        if not violation_count:
            kept_indices[kept_count] = i
            lefts[kept_count], tops[kept_count], rights[kept_count], bottoms[kept_count] = box
            kept_count += 1
    return kept_indices[:kept_count]


@jit(error_model="numpy")
def _average_boxes(
    boxes: Array, scores: Array, kept_indices: Array, voter_indices: Array, temperature: float
) -> Array:
    means = np.empty((len(kept_indices), 4))
    for row, i in enumerate(kept_indices):
        total_weight = 1.0
        weighted_sum = boxes[i].copy()
        for j in voter_indices:
            if j == i or scores[j] > scores[i]:
                continue
            if _compute_overlap(_get_box(boxes, i), _get_box(boxes, j), True) > BACKGROUND_IOU:
                weight = np.exp((scores[j] - scores[i]) / temperature)
                total_weight += weight
                for side in range(4):
                    weighted_sum[side] += weight * boxes[j, side]
        for side in range(4):
            means[row, side] = weighted_sum[side] / total_weight
    return means
