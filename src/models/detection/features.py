"""The feature channels of an image's cells."""

from dataclasses import dataclass

import numpy as np

from models.base import Array
from models.detection.boxes import Box
from models.detection.hog import ORIENTATION_COUNT, compute_hog
from models.detection.palette import SAMPLES_PER_SIDE, compute_palette_channels
from models.detection.resampling import Mipmap

FEATURE_KINDS = ("hog", "skimage")


@dataclass(frozen=True, eq=False)
class Features:
    """The feature parameters of a fitted `Detector`, with its learned palette."""

    kind: str = "hog"
    cell: int = 8
    colour: bool = False
    palette: Array | None = None

    @property
    def trimmed_cell_count(self) -> int:
        """The cells that each axis loses: scikit-image returns blocks of 2×2 cells."""
        return int(self.kind == "skimage")

    def make_mipmap(self, image: Array) -> Mipmap:
        """Convert `image` to the color planes that these features need."""
        return Mipmap(image, use_color=self.colour or self.palette is not None)

    def compute_cells(self, mipmap: Mipmap, box: Box | Array, rows: int, columns: int) -> Array:
        """Return float32 (channels, rows, columns) for `box`, less `trimmed_cell_count` an axis."""
        planes = mipmap.resample_box(box, rows * self.cell, columns * self.cell)
        if len(planes) > 1 and not self.colour:
            planes = planes.mean(axis=0, keepdims=True)
        if self.kind == "hog":
            cells = compute_hog(planes, self.cell)
        else:
            cells = _compute_skimage_hog(planes, self.cell)
        if self.palette is None:
            return cells
        samples = mipmap.resample_box(box, rows * SAMPLES_PER_SIDE, columns * SAMPLES_PER_SIDE)
        colors = compute_palette_channels(samples, self.palette)
        return np.concatenate([cells, colors[:, : cells.shape[1], : cells.shape[2]]])

    def sum_by_orientation(self, cells: Array) -> Array:
        """Return (9, rows, columns): the sum of the HOG channels of each orientation."""
        group_count = 3 if self.kind == "hog" else 4
        histograms = cells[: group_count * ORIENTATION_COUNT]
        return histograms.reshape(group_count, -1, *cells.shape[1:]).sum(axis=0)


def _compute_skimage_hog(planes: Array, cell_size: int) -> Array:
    """Return Dalal and Triggs's HOG as float32 (36, block rows, block columns)."""
    from skimage.feature import hog

    blocks = hog(
        planes,
        orientations=ORIENTATION_COUNT,
        pixels_per_cell=(cell_size, cell_size),
        cells_per_block=(2, 2),
        feature_vector=False,
        channel_axis=0,
    )
    channels_last = blocks.reshape(*blocks.shape[:2], -1)
    return np.ascontiguousarray(np.moveaxis(channels_last, 2, 0), np.float32)
