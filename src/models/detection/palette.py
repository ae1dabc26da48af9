"""Color features: the soft assignment of each cell's pixels to a learned palette."""

import numpy as np
from threadpoolctl import threadpool_limits

from models.base import Array

BANDWIDTH = 0.2  # of the soft assignment, in opponent color space
CHANNEL_NORM = 0.5  # the L2 norm of a cell's palette channels; that of its HOG is about 1.4
SAMPLES_PER_SIDE = 2  # a cell is sampled at 2×2 points
CELLS_PER_BATCH = 512  # so that a batch's assignments fit in the CPU cache
MAX_KMEANS_PIXELS = 100_000
MIN_LOGIT = -30  # avoids subnormal numbers, which are slow


def fit_palette(pixels: Array, color_count: int, seed: int) -> Array:
    """Return up to `color_count` k-means centers of (3, n) RGB pixels, in opponent color space."""
    from sklearn.cluster import KMeans

    stride = 1 + pixels.shape[1] // MAX_KMEANS_PIXELS
    points = _convert_to_opponent(pixels[:, ::stride]).T
    color_count = min(color_count, len(np.unique(points.round(2), axis=0)))
    with threadpool_limits(1):  # the order of a threaded sum is not reproducible
        return KMeans(color_count, n_init=1, random_state=seed).fit(points).cluster_centers_


def compute_palette_channels(planes: Array, palette: Array) -> Array:
    """Return (colors, rows, columns) from RGB planes with `SAMPLES_PER_SIDE` pixels a cell side."""
    rows, columns = (side // SAMPLES_PER_SIDE for side in planes.shape[1:])
    blocks = planes.reshape(3, rows, SAMPLES_PER_SIDE, columns, SAMPLES_PER_SIDE)
    samples = blocks.transpose(0, 2, 4, 1, 3).reshape(3, SAMPLES_PER_SIDE**2, -1)
    points = _convert_to_opponent(samples).transpose(1, 0, 2)
    # A softmax over −distance² / BANDWIDTH², in which each point's squared norm cancels.
    slopes = 2 / BANDWIDTH**2 * palette
    offsets = np.square(palette / BANDWIDTH).sum(axis=1, keepdims=True)
    channels = np.empty((len(palette), rows * columns), np.float32)
    for start in range(0, rows * columns, CELLS_PER_BATCH):
        batch = slice(start, start + CELLS_PER_BATCH)
        logits = slopes @ points[..., batch]
        logits -= offsets
        logits -= logits.max(axis=1, keepdims=True)
        weights = np.exp(logits.clip(MIN_LOGIT, 0, out=logits), out=logits)
        scale = (CHANNEL_NORM / SAMPLES_PER_SIDE) ** 2 / weights.sum(axis=1)
        np.sqrt(np.einsum("scn,sn->cn", weights, scale), out=channels[:, batch])
    return channels.reshape(-1, rows, columns)


def _convert_to_opponent(pixels: Array) -> Array:
    """Return red − green and yellow − blue, both relative to the brightness, and the brightness."""
    red, green, blue = pixels
    total = red + green + blue + 0.1
    return np.stack(
        [6 * (red - green) / total, 3 * (red + green - 2 * blue) / total, 2 * np.sqrt(total / 3)]
    )
