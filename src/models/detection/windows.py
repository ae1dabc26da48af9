"""The positions and sizes of the sliding windows of an image."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from models.base import Array
from models.detection.boxes import Box, get_centers, get_sizes, make_boxes

MAX_CELL_COUNT = 4_000_000
MAX_LEVEL_COUNT = 200
POSITION_FEATURE_COUNT = 9  # x, y, log size, and their six products


@dataclass(frozen=True)
class Search:
    """The search space of windows. Sizes are in image pixels, and other lengths in cells."""

    rows: int
    columns: int
    min_size: float
    max_size: float
    scale_step: float = 1.2
    padding: int = 0  # how far a box may extend past the edge of the image
    context: int = 0  # the margin that a window adds on each side of its box
    position: float = 0.0  # the scale of the position features; 0 disables them

    def __post_init__(self) -> None:
        if not 1 <= self.level_count <= MAX_LEVEL_COUNT:
            raise ValueError(
                f"min_size={self.min_size:g}, max_size={self.max_size:g} and "
                f"scale_step={self.scale_step:g} must give 1 to {MAX_LEVEL_COUNT} scales"
            )

    @property
    def level_count(self) -> int:
        return 1 + math.floor(math.log(self.max_size / self.min_size, self.scale_step) + 1e-9)

    @property
    def window_shape(self) -> tuple[int, int]:
        return self.rows + 2 * self.context, self.columns + 2 * self.context

    @property
    def position_feature_count(self) -> int:
        return POSITION_FEATURE_COUNT if self.position else 0

    def get_cell_sizes(self, box_sizes: Array) -> Array:
        """Return the side of a cell, in image pixels, for boxes of these sizes."""
        return box_sizes / math.sqrt(self.rows * self.columns)

    def make_windows(self, centers: Array, box_sizes: Array, margin: int = 0) -> Array:
        """Return boxes with the template's aspect ratio, plus `margin` cells on every side."""
        cell_counts = np.array([self.columns, self.rows]) + 2 * margin
        return make_boxes(centers, self.get_cell_sizes(box_sizes)[:, None] * cell_counts)

    def compute_position_features(self, boxes: Array, height: int, width: int) -> Array:
        """Return the terms of a quadratic in each box's center and log size, one row a box."""
        if not self.position:
            return np.empty((len(boxes), 0), np.float32)
        # The constants center each variable and give it a spread of about 1.
        x, y = (5 * (get_centers(boxes) / (width, height) - 0.5)).T
        size = 2 * np.log(get_sizes(boxes) / (0.3 * math.sqrt(height * width)))
        products = np.array([x * x, y * y, size * size, x * y, x * size, y * size]) / 2
        return (self.position * np.vstack([x, y, size, products]).T).astype(np.float32)


@dataclass(frozen=True)
class Level:
    """One scale of a pyramid: a region centered on the image, divided into cells."""

    region: Box
    rows: int
    columns: int


@dataclass(frozen=True, eq=False)
class WindowGrid:
    """All windows of an image, indexed by level and then in row-major order."""

    levels: list[Level]
    level_offsets: Array  # the index of each level's first window
    boxes: Array
    clipped_boxes: Array  # clipped to the image
    position_features: Array

    @property
    def nbytes(self) -> int:
        return self.boxes.nbytes + self.clipped_boxes.nbytes + self.position_features.nbytes


@lru_cache(maxsize=4)
def build_window_grid(search: Search, height: int, width: int) -> WindowGrid:
    """Enumerate the windows of a `height`×`width` image, from the largest to the smallest."""
    levels = []
    level_boxes = [np.empty((0, 4))]
    cell_count = 0
    border = 2 * (search.padding + search.context)
    window_rows, window_columns = search.window_shape
    box_sizes = search.max_size / search.scale_step ** np.arange(search.level_count)
    for box_size, cell_size in zip(box_sizes, search.get_cell_sizes(box_sizes), strict=True):
        rows = round(height / cell_size) + border
        columns = round(width / cell_size) + border
        grid_shape = (rows - window_rows + 1, columns - window_columns + 1)
        if min(grid_shape) < 1:
            continue
        cell_count += rows * columns
        if cell_count > MAX_CELL_COUNT:
            raise ValueError(
                f"searching a {width}×{height} image with min_size={search.min_size:.0f} needs "
                f"more than {MAX_CELL_COUNT:,} cells; raise min_size or downscale the image"
            )
        left = (width - columns * cell_size) / 2
        top = (height - rows * cell_size) / 2
        levels.append(Level((left, top, width - left, height - top), rows, columns))
        offsets = np.indices(grid_shape).reshape(2, -1)[::-1].T
        centers = (left, top) + cell_size * (offsets + np.array([window_columns, window_rows]) / 2)
        level_boxes.append(search.make_windows(centers, np.array([box_size])))
    boxes = np.concatenate(level_boxes)
    return WindowGrid(
        levels=levels,
        level_offsets=np.cumsum(list(map(len, level_boxes))),
        boxes=boxes,
        clipped_boxes=boxes.clip(0, (width, height, width, height)),
        position_features=search.compute_position_features(boxes, height, width),
    )
