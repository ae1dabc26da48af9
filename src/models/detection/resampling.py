"""Antialiased resampling of any region of an image."""

import copy
import math
from typing import Self

import numpy as np

from models._numeric.jit import jit
from models.base import Array
from models.detection.boxes import Box

# A triangle filter spans at most four pixels when it downsamples by a factor of at most 2.
TAP_COUNT = 4
ROWS_PER_BATCH = 4  # the rows of a batch share the loads of each column's weights
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32) / 255
_jit_with_fma = jit(error_model="numpy", fastmath={"contract"})


class Mipmap:
    """An image as float32 planes in [0, 1], with lazily computed copies at 1/2, 1/4, ... scale."""

    def __init__(self, image: Array, use_color: bool) -> None:
        image = np.atleast_2d(image)
        if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)) or not image.size:
            raise ValueError(
                "an image must be a grayscale or RGB array of uint8, "
                f"not {image.dtype} {image.shape}"
            )
        self.height, self.width = image.shape[:2]
        pixels = image.reshape(self.height, self.width, -1)
        if pixels.shape[2] == 3 and not use_color:
            planes = _convert_to_gray(pixels.ravel()).reshape(1, self.height, self.width)
        else:
            planes = np.empty((3 if use_color else 1, self.height, self.width), np.float32)
            np.divide(pixels.transpose(2, 0, 1), np.float32(255), out=planes)
        self._octaves = {0: planes}

    def flip_horizontally(self) -> Self:
        """Return the mipmap of the mirror image."""
        flipped = copy.copy(self)
        flipped._octaves = {0: self._octaves[0][..., ::-1].copy()}
        return flipped

    def resample_box(self, box: Box | Array, height: int, width: int) -> Array:
        """Return `box` as (colors, height, width). Outside the image, edge pixels are repeated."""
        left, top, right, bottom = map(float, box)
        step_x = (right - left) / width
        step_y = (bottom - top) / height
        octave = 0
        while max(step_x, step_y) > 2 ** (octave + 1):
            octave += 1
        left, top, step_x, step_y = (value / 2**octave for value in (left, top, step_x, step_y))
        return _resample_planes(self._get_octave(octave), left, top, step_x, step_y, height, width)

    def _get_octave(self, index: int) -> Array:
        """Return the planes at scale 2**-index. A race between threads only repeats the work."""
        if index not in self._octaves:
            larger = self._get_octave(index - 1)
            height, width = (math.ceil(side / 2) for side in larger.shape[1:])
            self._octaves[index] = _resample_planes(larger, 0.0, 0.0, 2.0, 2.0, height, width)
        return self._octaves[index]


@_jit_with_fma
def _convert_to_gray(rgb: Array) -> Array:
    gray = np.empty(len(rgb) // 3, np.float32)
    for i in range(len(gray)):
        gray[i] = (
            _LUMA_WEIGHTS[0] * rgb[3 * i]
            + _LUMA_WEIGHTS[1] * rgb[3 * i + 1]
            + _LUMA_WEIGHTS[2] * rgb[3 * i + 2]
        )
    return gray


@_jit_with_fma
def _compute_taps(start: float, step: float, count: int) -> tuple[Array, Array]:
    """Return, for each output pixel, the index of its first input pixel and the filter weights."""
    first_indices = np.empty(count, np.int64)
    weights = np.empty((count, TAP_COUNT), np.float32)
    slope = 1 / max(step, 1.0)
    for i in range(count):
        center = start + (i + 0.5) * step - 0.5
        first_indices[i] = np.floor(center) - 1
        total = 0.0
        for tap in range(TAP_COUNT):
            weights[i, tap] = max(1 - abs(first_indices[i] + tap - center) * slope, 0.0)
            total += weights[i, tap]
        for tap in range(TAP_COUNT):
            weights[i, tap] /= total
    return first_indices, weights


@_jit_with_fma
def _resample_planes(
    planes: Array, left: float, top: float, step_x: float, step_y: float, height: int, width: int
) -> Array:
    """Apply the separable filter: vertically into a buffer of rows, then horizontally."""
    first_rows, y_weights = _compute_taps(top, step_y, height)
    first_columns, x_weights = _compute_taps(left, step_x, width)
    # The buffer starts at input column `origin`, and includes at least one column of the image.
    origin = min(first_columns[0], planes.shape[2] - 1)
    buffer = np.empty((ROWS_PER_BATCH, max(first_columns[-1] + TAP_COUNT, 1) - origin), np.float32)
    result = np.empty((len(planes), height, width), np.float32)
    for plane in range(len(planes)):
        for start in range(0, height, ROWS_PER_BATCH):
            for k in range(ROWS_PER_BATCH):
                y = min(start + k, height - 1)
                _filter_rows(planes[plane], first_rows[y], y_weights[y], origin, buffer[k])
            for x in range(np.uint64(width)):
                offset = np.uint64(first_columns[x] - origin)
                weights = x_weights[x, 0], x_weights[x, 1], x_weights[x, 2], x_weights[x, 3]
                for k in range(ROWS_PER_BATCH):
                    total = np.float32(0)
                    for tap in range(TAP_COUNT):
                        total += weights[tap] * buffer[k, offset + np.uint64(tap)]
                    result[plane, min(start + k, height - 1), x] = total
    return result


@_jit_with_fma
def _filter_rows(plane: Array, first_row: int, weights: Array, origin: int, output: Array) -> None:
    """Fill `output` with the weighted sum of four rows, starting at column `origin`."""
    last_row = len(plane) - 1
    start = max(origin, 0)
    stop = min(origin + len(output), plane.shape[1])
    row0 = plane[min(max(first_row, 0), last_row), start:]
    row1 = plane[min(max(first_row + 1, 0), last_row), start:]
    row2 = plane[min(max(first_row + 2, 0), last_row), start:]
    row3 = plane[min(max(first_row + 3, 0), last_row), start:]
    weight0 = weights[0]
    weight1 = weights[1]
    weight2 = weights[2]
    weight3 = weights[3]
    inside = output[start - origin : stop - origin]
    for x in range(len(inside)):
        inside[x] = weight0 * row0[x] + weight1 * row1[x] + weight2 * row2[x] + weight3 * row3[x]
    for x in range(start - origin):
        output[x] = inside[0]
    for x in range(stop - origin, len(output)):
        output[x] = inside[-1]
