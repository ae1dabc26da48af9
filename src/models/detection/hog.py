"""The 31-channel histogram of oriented gradients (HOG) of Felzenszwalb et al. (2010).

The values equal those of VLFeat's "UoCTTI" variant. Arrays are channel-first, so that every inner
loop runs along a row and is vectorized.
"""

import numpy as np
from numpy import float32

from models._numeric.jit import jit
from models.base import Array

ORIENTATION_COUNT = 9  # unsigned bins
DIRECTION_COUNT = 2 * ORIENTATION_COUNT  # signed bins
BLOCK_COUNT = 4  # the 2×2 blocks that contain a cell
CHANNEL_COUNT = DIRECTION_COUNT + ORIENTATION_COUNT + BLOCK_COUNT

_MAX_BIN_VALUE = float32(0.2)
_ENERGY_EPSILON = float32(1e-4)
_TEXTURE_SCALE = float32(DIRECTION_COUNT**-0.5)
# The slopes of the boundaries between the direction bins of the first quadrant.
_BOUNDARY_SLOPES = tuple(np.tan(np.radians([10, 30, 50, 70])).astype(float32))


def compute_hog(planes: Array, cell_size: int = 8) -> Array:
    """Return (31, rows, columns) features of float32 (colors, height, width) pixels in [0, 1].

    With several color planes, each pixel uses the plane with the largest gradient magnitude.
    """
    rows, columns = ((side + cell_size // 2) // cell_size for side in planes.shape[1:])
    # Cell indices start at 1: a border of cells receives the weight that falls outside the image.
    histograms = np.zeros((rows + 3, DIRECTION_COUNT * (columns + 3)), float32)
    _accumulate_histograms(planes, cell_size, histograms)
    signed_bins = histograms.reshape(rows + 3, DIRECTION_COUNT, -1)[1:-2, :, 1:-2]
    features = np.zeros((CHANNEL_COUNT, rows, columns), float32)
    features[:DIRECTION_COUNT] = signed_bins.transpose(1, 0, 2)
    _normalize_histograms(features.reshape(CHANNEL_COUNT, -1), rows, columns)
    return features


@jit(error_model="numpy")
def _accumulate_histograms(planes: Array, cell_size: int, histograms: Array) -> None:
    """Add each gradient magnitude bilinearly to its four nearest cells: in x first, then in y."""
    _, height, width = planes.shape
    stride = histograms.shape[1] // DIRECTION_COUNT
    inner_width = max(width - 2, 0)
    gx = np.empty(inner_width, float32)
    gy = np.empty(inner_width, float32)
    magnitudes = np.empty(inner_width, float32)
    bin_indices = np.empty(inner_width, np.uint32)
    left_cells = np.empty(inner_width, np.int32)
    right_weights = np.empty(inner_width, float32)
    for x in range(inner_width):
        cell_x = (x + 1.5) / cell_size + 0.5
        left_cells[x] = int(cell_x)
        right_weights[x] = cell_x - int(cell_x)
    row_histogram = np.zeros(histograms.shape[1], float32)

    for y in range(1, height - 1):
        _compute_row_gradients(planes, y, gx, gy)
        for x in range(inner_width):
            magnitudes[x] = np.sqrt(gx[x] * gx[x] + gy[x] * gy[x])
            offset = np.int32(_quantize_direction(gx[x], gy[x]) * float32(stride))
            bin_indices[x] = offset + left_cells[x]
        # Adjacent pixels often share a bin. A stride of one cell avoids that data dependency.
        for phase in range(min(cell_size, inner_width)):
            right_weight = right_weights[phase]
            for step in range((inner_width - phase + cell_size - 1) // cell_size):
                pixel = np.uint64(phase + step * cell_size)
                bin_index = np.uint64(bin_indices[pixel])
                right_part = right_weight * magnitudes[pixel]
                row_histogram[bin_index] += magnitudes[pixel] - right_part
                row_histogram[bin_index + np.uint64(1)] += right_part
        cell_y = (y + 0.5) / cell_size + 0.5
        upper = histograms[int(cell_y)]
        lower = histograms[int(cell_y) + 1]
        lower_weight = float32(cell_y - int(cell_y))
        for i in range(len(row_histogram)):
            upper[i] += (float32(1) - lower_weight) * row_histogram[i]
            lower[i] += lower_weight * row_histogram[i]
            row_histogram[i] = 0


@jit(error_model="numpy")
def _compute_row_gradients(planes: Array, y: int, gx: Array, gy: Array) -> None:
    """Write the largest gradient over the planes at each inner pixel of row `y` to `gx`, `gy`."""
    for plane in range(len(planes)):
        above = planes[plane, y - 1]
        row = planes[plane, y]
        below = planes[plane, y + 1]
        for x in range(len(gx)):
            dx = row[x + 2] - row[x]
            dy = below[x + 1] - above[x + 1]
            best_dx = gx[x]
            best_dy = gy[x]
            is_larger = (plane == 0) | (dx * dx + dy * dy > best_dx * best_dx + best_dy * best_dy)
            # Conditional expressions compile to branch-free vector selects.
            gx[x] = dx if is_larger else best_dx
            gy[x] = dy if is_larger else best_dy


@jit(error_model="numpy")
def _quantize_direction(gx: float, gy: float) -> float32:
    """Return the index of the nearest multiple of 20°. Straight down is 4 and straight up is 13."""
    run = abs(gx)
    rise = abs(gy)
    steps = float32(0)  # float32 keeps the vector width of the gradients
    for slope in _BOUNDARY_SLOPES:
        steps += float32(1) if rise > run * slope else float32(0)
    half_turn = float32(ORIENTATION_COUNT)
    downward = half_turn - steps if gx < 0 else steps
    upward_right = half_turn + half_turn - steps if steps else steps
    upward = half_turn + steps if gx <= 0 else upward_right
    return upward if gy < 0 else downward


@jit(error_model="numpy")
def _normalize_histograms(features: Array, rows: int, columns: int) -> None:
    """Convert the 18 signed histograms in the first rows of (31, cells) to features, in place."""
    cell_count = rows * columns
    energy = np.zeros(cell_count, float32)
    for k in range(ORIENTATION_COUNT):
        forward = features[k]
        backward = features[k + ORIENTATION_COUNT]
        unsigned = features[k + DIRECTION_COUNT]
        for i in range(cell_count):
            unsigned[i] = forward[i] + backward[i]
            energy[i] += unsigned[i] * unsigned[i]

    factors = _compute_block_factors(energy, rows, columns)
    for block in range(BLOCK_COUNT):
        factor = factors[block]
        texture = features[DIRECTION_COUNT + ORIENTATION_COUNT + block]
        for k in range(ORIENTATION_COUNT):
            unsigned = features[k + DIRECTION_COUNT]
            for i in range(cell_count):
                texture[i] += min(unsigned[i] * factor[i], _MAX_BIN_VALUE) * _TEXTURE_SCALE
    for k in range(DIRECTION_COUNT + ORIENTATION_COUNT):
        channel = features[k]
        for i in range(cell_count):
            total = float32(0)
            for block in range(BLOCK_COUNT):
                total += min(channel[i] * factors[block, i], _MAX_BIN_VALUE)
            channel[i] = float32(0.5) * total


@jit(error_model="numpy")
def _compute_block_factors(energy: Array, rows: int, columns: int) -> Array:
    """Return (4, cells) inverse norms of the blocks up-left, up-right, down-left and down-right."""
    factors = np.empty((BLOCK_COUNT, rows * columns), float32)
    row_factors = np.empty(columns + 1, float32)
    for y in range(rows + 1):
        above = max(y - 1, 0) * columns
        below = min(y, rows - 1) * columns
        for x in range(columns + 1):
            left = max(x - 1, 0)
            right = min(x, columns - 1)
            row_factors[x] = energy[above + left] + energy[above + right]
            row_factors[x] += energy[below + left] + energy[below + right]
        for x in range(columns + 1):
            row_factors[x] = float32(1) / np.sqrt(row_factors[x] + _ENERGY_EPSILON)
        for block in range(BLOCK_COUNT):
            row = y - block // 2
            if 0 <= row < rows:
                source = row_factors[block % 2 :]
                target = factors[block, row * columns :]
                for x in range(columns):
                    target[x] = source[x]
    return factors
