"""Feature pyramids, and the scores of all their windows.

A window's feature vector is its cells, scaled to unit L2 norm, followed by its position features.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar
from weakref import WeakSet

import numpy as np

from models._numeric.jit import jit
from models._numeric.threads import limit_blas_threads, map_chunks
from models.base import Array
from models.detection.boxes import get_centers, get_sizes
from models.detection.features import Features
from models.detection.resampling import Mipmap
from models.detection.windows import Search, WindowGrid, build_window_grid

T = TypeVar("T")

# Added to a squared norm, so that a uniform window has a zero vector.
_NORM_EPSILON = np.float32(1e-10)


@dataclass(frozen=True, eq=False)
class Scanner:
    """The parameters that map a box of an image to a feature vector."""

    features: Features
    search: Search

    @property
    def template_shape(self) -> tuple[int, int]:
        rows, columns = self.search.window_shape
        return rows - self.features.trimmed_cell_count, columns - self.features.trimmed_cell_count

    def extract_cells(self, mipmap: Mipmap, box: Array) -> Array:
        """Return the cells of the window that has the center and area of `box`."""
        # With padding, every window of a pyramid has neighboring cells that affect its HOG.
        border = min(self.search.padding, 1)
        rows, columns = self.search.window_shape
        boxes = box[None]
        margin = self.search.context + border
        (region,) = self.search.make_windows(get_centers(boxes), get_sizes(boxes), margin)
        cells = self.features.compute_cells(mipmap, region, rows + 2 * border, columns + 2 * border)
        return cells[:, 1:-1, 1:-1] if border else cells

    def extract_vectors(self, mipmap: Mipmap, boxes: Array) -> list[Array]:
        """Return the feature vector of each box."""
        positions = self.search.compute_position_features(boxes, mipmap.height, mipmap.width)
        vectors = []
        for box, position in zip(boxes, positions, strict=True):
            cells = self.extract_cells(mipmap, box).ravel()
            norm = np.sqrt(cells @ cells + _NORM_EPSILON)
            vectors.append(np.concatenate([cells / norm, position]))
        return vectors


class Pyramid:
    """The cells of one image at every scale."""

    def __init__(self, scanner: Scanner, image: Array) -> None:
        mipmap = scanner.features.make_mipmap(image)
        self.template_shape = scanner.template_shape
        self.grid = build_window_grid(scanner.search, mipmap.height, mipmap.width)
        self.inverse_norms = np.zeros(len(self.grid.boxes), np.float32)

        def compute_level(index: int) -> Array:
            level = self.grid.levels[index]
            cells = scanner.features.compute_cells(mipmap, level.region, level.rows, level.columns)
            output = self.inverse_norms[self.grid.level_offsets[index] :]
            _compute_inverse_norms(cells, *self.template_shape, output)
            return cells

        # Outside a worker thread the levels run in parallel, the most expensive first.
        self.levels = _map_indices(compute_level, range(len(self.grid.levels))[::-1])[::-1]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.levels, self.inverse_norms))

    def score_windows(self, weights: Array, bias: float) -> Array:
        """Return w·x + b for every window, as a cross-correlation of the cells with the template.

        One matrix product gives the response of every cell to every cell of the template. The
        score of a window is a sum of shifted responses.
        """
        positions = self.grid.position_features
        template, position_weights = np.split(weights, [len(weights) - positions.shape[1]])
        rows, columns = self.template_shape
        filters = template.reshape(-1, rows * columns).T
        scores = np.zeros(len(positions), np.float32)
        for cells, offset in zip(self.levels, self.grid.level_offsets, strict=False):
            responses = filters @ cells.reshape(len(cells), -1)
            _sum_shifted(responses, cells.shape[1], cells.shape[2], rows, columns, scores[offset:])
        scores *= self.inverse_norms
        if len(position_weights):
            scores += positions @ position_weights + np.float32(bias)
        else:
            scores += np.float32(bias)
        return scores

    def get_vector(self, window_index: int) -> Array:
        """Return the feature vector of one window."""
        level_index = np.searchsorted(self.grid.level_offsets, window_index, side="right") - 1
        cells = self.levels[level_index]
        rows, columns = self.template_shape
        index_in_level = window_index - self.grid.level_offsets[level_index]
        top, left = divmod(index_in_level, cells.shape[2] - columns + 1)
        window = cells[:, top : top + rows, left : left + columns]
        normalized = window * self.inverse_norms[window_index]
        return np.concatenate([normalized.ravel(), self.grid.position_features[window_index]])


class PyramidCache:
    """The pyramids of a sequence of images, computed on demand.

    A pyramid is cached while all caches of the process fit in `max_megabytes`, and recomputed on
    each access otherwise. Every pass visits every image, so no eviction policy would do better.
    """

    _instances: ClassVar[WeakSet["PyramidCache"]] = WeakSet()
    _lock: ClassVar = threading.Lock()

    def __init__(self, scanner: Scanner, images: Sequence[Array], max_megabytes: float) -> None:
        self.scanner = scanner
        self.images = images
        self.max_bytes = max_megabytes * 2**20
        self.nbytes = 0
        self._pyramids: dict[int, Pyramid] = {}
        self._grids: set[WindowGrid] = set()  # images of equal size share a grid
        with self._lock:
            self._instances.add(self)

    def __getitem__(self, index: int) -> Pyramid:
        if index in self._pyramids:
            return self._pyramids[index]
        pyramid = Pyramid(self.scanner, self.images[index])
        with self._lock:
            added_bytes = pyramid.nbytes
            if pyramid.grid not in self._grids:
                added_bytes += pyramid.grid.nbytes
            if added_bytes + sum(cache.nbytes for cache in self._instances) <= self.max_bytes:
                self._pyramids[index] = pyramid
                self._grids.add(pyramid.grid)
                self.nbytes += added_bytes
        return pyramid


def map_images(function: Callable[[int], T], indices: Sequence[int]) -> list[T]:
    """Return `function(index)` for each image index, in order, computed on all cores."""
    with limit_blas_threads():  # also for one image, whose scores would otherwise round differently
        return _map_indices(function, indices)


def _map_indices(function: Callable[[int], T], indices: Sequence[int]) -> list[T]:
    return map_chunks(lambda start, _: function(indices[start]), len(indices), size=1)


@jit(error_model="numpy")
def _sum_shifted(
    responses: Array, rows: int, columns: int, height: int, width: int, output: Array
) -> None:
    """Sum (height × width, cells) responses over each window, into the start of `output`."""
    output_rows = rows - height + 1
    output_columns = columns - width + 1
    # Windows that wrap around the right edge are summed too, so the inner loop is contiguous.
    sums = np.zeros((output_rows - 1) * columns + output_columns, np.float32)
    for y in range(height):
        for x in range(width):
            shifted = responses[(y * width + x) % len(responses), y * columns + x :]
            for i in range(len(sums)):
                sums[i] += shifted[i]
    for y in range(output_rows):
        for x in range(output_columns):
            output[y * output_columns + x] = sums[y * columns + x]


@jit(error_model="numpy")
def _compute_inverse_norms(cells: Array, height: int, width: int, output: Array) -> None:
    """Write 1 / L2 norm of each `height`×`width` window to the start of `output`."""
    channel_count, rows, columns = cells.shape
    flat = cells.reshape(channel_count, rows * columns)
    energy = np.zeros((1, rows * columns), np.float32)  # one response, shared by all shifts
    for channel in range(channel_count):
        for i in range(rows * columns):
            energy[0, i] += flat[channel, i] * flat[channel, i]
    _sum_shifted(energy, rows, columns, height, width, output)
    for i in range((rows - height + 1) * (columns - width + 1)):
        output[i] = np.float32(1) / np.sqrt(output[i] + _NORM_EPSILON)
