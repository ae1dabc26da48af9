"""HOG as a preprocessing step for classifying images."""

import math
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from models._numeric.validation import check_integer
from models.base import Array, ArrayLike
from models.detection.hog import compute_hog

DEFAULT_CELLS_PER_SIDE = 8
MIN_CELL_SIZE = 2


class HOGTransformer(TransformerMixin, BaseEstimator):
    """Replace the pixels of square images with their 31-channel HOG, scaled to unit L2 norm.

    Each row of `X` is one image in row-major order: side × side values for grayscale, or
    side × side × 3 for RGB.

    Parameters
    ----------
    cell : int or None, default=None
        Pixels per side of a cell. None divides the side into about 8 cells.

    Attributes
    ----------
    image_shape_ : tuple of int
        Height, width and number of color channels.
    cell_size_ : int
        Pixels per side of a cell.
    max_value_ : float
        Largest absolute training value, by which pixels are divided.
    n_features_in_ : int
        Number of values in an image.
    """

    image_shape_: tuple[int, int, int]
    cell_size_: int
    max_value_: float
    n_features_in_: int
    feature_names_in_: Array

    def __init__(self, cell: int | None = None) -> None:
        self.cell = cell

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Infer the image shape and the range of pixel values."""
        pixels = validate_data(self, X, dtype=np.float32)
        self.image_shape_ = _infer_image_shape(pixels.shape[1])
        side = self.image_shape_[0]
        if self.cell is None:
            self.cell_size_ = max(MIN_CELL_SIZE, round(side / DEFAULT_CELLS_PER_SIDE))
        else:
            self.cell_size_ = check_integer("cell", self.cell, MIN_CELL_SIZE)
        if self.cell_size_ > side:
            raise ValueError(f"cell={self.cell_size_} exceeds the image side of {side} pixels")
        self.max_value_ = float(max(pixels.max(), -pixels.min())) or 1.0
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return float32 features of shape (n_samples, 31 × number of cells)."""
        from sklearn.preprocessing import normalize

        check_is_fitted(self)
        pixels = validate_data(self, X, dtype=np.float32, reset=False)
        features = []
        for image in pixels.reshape(-1, *self.image_shape_):
            planes = np.divide(image.transpose(2, 0, 1), self.max_value_, order="C")
            features.append(compute_hog(planes, self.cell_size_).ravel())
        return normalize(np.array(features), copy=False)


def _infer_image_shape(value_count: int) -> tuple[int, int, int]:
    """The result is unique, because three times a square is never a square."""
    for channel_count in (1, 3):
        side = math.isqrt(value_count // channel_count)
        if side * side * channel_count == value_count:
            return side, side, channel_count
    raise ValueError(
        f"preprocess=hog needs the pixels of square grayscale or RGB images, but a sample has "
        f"{value_count} features"
    )
