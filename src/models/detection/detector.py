"""The sliding-window detector as an estimator."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from models._numeric.validation import (
    check_choice,
    check_integer,
    check_non_negative,
    check_positive,
)
from models.base import Array, StagedPredictor, Steps, StepwiseEstimator
from models.detection.boxes import apply_box_voting, get_extents, get_sizes, suppress_non_maxima
from models.detection.features import FEATURE_KINDS, Features
from models.detection.ground_truth import GroundTruth, parse_ground_truths
from models.detection.palette import fit_palette
from models.detection.pyramid import Pyramid, PyramidCache, Scanner, map_images
from models.detection.resampling import Mipmap
from models.detection.windows import Search

# The inclusive range of each integer parameter.
INTEGER_RANGES = {
    "iters": (0, 10_000),
    "negatives": (1, 20_000),
    "cell": (2, 32),
    "cells": (2, 32),
    "palette": (0, 128),
    "context": (0, 8),
    "padding": (0, 8),
    "max_detections": (1, 10_000),
    "random_state": (0, 2**32 - 1),
}
# The default of `overlap` for each value of `suppression`.
DEFAULT_OVERLAPS = {"cover": 0.5, "iou": 0.3}
# The default `min_size` upsamples an image by at most this factor.
MAX_UPSAMPLING = 4
# The default `min_size` follows this percentile of the box sizes, so that one small outlier does
# not multiply the cost of every search.
MIN_SIZE_PERCENTILE = 2
MIN_TEMPLATE_SIDE = 2  # in cells
PALETTE_PATCH_SIDE = 8  # each box contributes 8×8 pixels to the palette


class Detector(StepwiseEstimator):
    """Sliding-window detector: a linear SVM on HOG features, trained by hard-negative mining.

    `X` is a sequence of grayscale or RGB uint8 images. `y` has a (k, 4) array of boxes for each:
    left, top, right and bottom, in pixels from the top left corner. An optional fifth column marks
    ignored regions: 0 for an object, 1 for a difficult object and 2 for a crowd. The defaults are
    those of the CSE512 assignment.

    Parameters
    ----------
    C : float, default=10.0
        Weight of the hinge loss.
    iters : int, default=10
        Rounds of mining.
    negatives : int, default=1000
        Maximum number of windows that a round adds.
    mirror : bool, default=False
        Whether to train on the horizontal flip of each box as well.
    feature : {"hog", "skimage"}, default="hog"
        Felzenszwalb's 31-channel HOG, or Dalal and Triggs's from scikit-image.
    cell, cells : int, default=8
        Pixels per side of a cell, and cells per side of a square template. The template has about
        that area and the median aspect ratio of the training boxes.
    colour : bool, default=False
        Whether each pixel uses the color channel with the largest gradient.
    palette : int, default=0
        Number of k-means colors to add as feature channels.
    context : int, default=0
        Cells that a window includes on each side of its box.
    position : float, default=0.0
        Scale of the features for a box's position and size.
    min_size, max_size : float or None, default=None
        Range of the square root of a box's area, in pixels. None uses the training boxes.
    scale_step : float, default=1.2
        Ratio between consecutive sizes.
    padding : int, default=0
        Cells by which a box may extend past the edge of the image.
    suppression : {"cover", "iou"}, default="cover"
        Whether overlap is relative to the area of the lower-scoring box, or to the union.
    overlap : float or None, default=None
        Threshold of non-maximum suppression. None is 0.5 for "cover" and 0.3 for "iou".
    voting : float, default=0.0
        Temperature of box voting. 0 disables it.
    max_detections : int, default=100
        Maximum number of detections per image.
    cache_mb : float, default=2000
        Memory for cached feature pyramids, in MB.
    optimizer : {"smo", "qp", "dual_cd", "sgd"} or optimizer instance, default="smo"
        Solver of the SVM.
    random_state : int, default=0
        Seed of the initial negatives and of the palette.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Weights of the template's cells, then of the position features.
    intercept_ : float
        Bias of the score.
    scanner_ : Scanner
        Fitted feature parameters and search space.
    """

    step_name = "round"

    coef_: Array
    intercept_: float
    scanner_: Scanner

    def __init__(
        self,
        C: float = 10.0,
        iters: int = 10,
        negatives: int = 1000,
        mirror: bool = False,
        feature: str = "hog",
        cell: int = 8,
        cells: int = 8,
        colour: bool = False,
        palette: int = 0,
        context: int = 0,
        position: float = 0.0,
        min_size: float | None = None,
        max_size: float | None = None,
        scale_step: float = 1.2,
        padding: int = 0,
        suppression: str = "cover",
        overlap: float | None = None,
        voting: float = 0.0,
        max_detections: int = 100,
        cache_mb: float = 2000,
        optimizer: object = "smo",
        random_state: int = 0,
    ) -> None:
        self.C = C
        self.iters = iters
        self.negatives = negatives
        self.mirror = mirror
        self.feature = feature
        self.cell = cell
        self.cells = cells
        self.colour = colour
        self.palette = palette
        self.context = context
        self.position = position
        self.min_size = min_size
        self.max_size = max_size
        self.scale_step = scale_step
        self.padding = padding
        self.suppression = suppression
        self.overlap = overlap
        self.voting = voting
        self.max_detections = max_detections
        self.cache_mb = cache_mb
        self.optimizer = optimizer
        self.random_state = random_state

    def steps(self, X: Sequence[Array], y: Sequence[ArrayLike]) -> Steps:
        """Yield the SVM's metrics after the initial fit and after each round of mining."""
        from models.detection.mining import HardNegativeMiner  # prediction needs no solver

        self._check_parameters()
        if len(y) != len(X):
            raise ValueError(f"X has {len(X)} images, but y has {len(y)} annotations")
        ground_truths = parse_ground_truths(y)
        if not any(len(truth.objects) for truth in ground_truths):
            raise ValueError("no training image has a box")
        search = self._fit_search(np.concatenate([truth.objects for truth in ground_truths]))
        palette = self._fit_palette(X, ground_truths) if self.palette else None
        features = Features(self.feature, int(self.cell), self.colour, palette)
        self.scanner_ = Scanner(features, search)
        pyramids = PyramidCache(self.scanner_, X, self.cache_mb)
        miner = HardNegativeMiner(pyramids, ground_truths, self.C, self.optimizer)
        for step in range(int(self.iters) + 1):
            if step == 0:
                metrics = miner.fit_initial(self.mirror, int(self.random_state))
            else:
                metrics = miner.run_round(int(self.negatives))
            self.coef_ = miner.weights
            self.intercept_ = miner.bias
            yield {"step": step, **metrics}

    def predict(self, X: Sequence[Array]) -> list[Array]:
        """Detect objects.

        Returns
        -------
        list of ndarray of shape (n_detections, 5)
            For each image of `X`: left, top, right, bottom and score, by descending score.
        """
        check_is_fitted(self)
        return map_images(lambda i: self._detect(Pyramid(self.scanner_, X[i])), range(len(X)))

    def make_staged_predictor(self, X: Sequence[Array]) -> StagedPredictor:
        """Return a function from snapshots to their detections, which caches the pyramids."""
        pyramids = PyramidCache(self.scanner_, X, self.cache_mb)

        def predict_snapshots(snapshots: Sequence[Detector]) -> list[list[Array]]:
            def detect_in_image(index: int) -> list[Array]:
                pyramid = pyramids[index]
                return [snapshot._detect(pyramid) for snapshot in snapshots]

            by_image = map_images(detect_in_image, range(len(X)))
            return [[detections[k] for detections in by_image] for k in range(len(snapshots))]

        return predict_snapshots

    def score_patches(self, patches: Sequence[Array]) -> Array:
        """Return w·x + b, without the position features, for images that are each one box."""
        check_is_fitted(self)
        template = self.get_template().ravel()

        def score_patch(index: int) -> float:
            mipmap = self.scanner_.features.make_mipmap(patches[index])
            boxes = np.array([[0, 0, mipmap.width, mipmap.height]])
            (vector,) = self.scanner_.extract_vectors(mipmap, boxes)
            return vector[: template.size] @ template + self.intercept_

        return np.array(map_images(score_patch, range(len(patches))))

    def get_template(self) -> Array:
        """Return the weights of the cells as (channels, rows, columns)."""
        weight_count = len(self.coef_) - self.scanner_.search.position_feature_count
        return self.coef_[:weight_count].reshape(-1, *self.scanner_.template_shape)

    def arrays(self) -> dict[str, Array]:
        return {"w": self.coef_, "b": np.array([self.intercept_])}

    def _detect(self, pyramid: Pyramid) -> Array:
        boxes = pyramid.grid.clipped_boxes
        scores = pyramid.score_windows(self.coef_, self.intercept_)
        overlap = DEFAULT_OVERLAPS[self.suppression] if self.overlap is None else self.overlap
        use_union = self.suppression == "iou"
        indices = suppress_non_maxima(boxes, scores, overlap, use_union, int(self.max_detections))
        kept_boxes = boxes[indices]
        if self.voting:
            kept_boxes = apply_box_voting(boxes, scores, indices, self.voting)
        return np.column_stack([kept_boxes, scores[indices]])

    def _fit_search(self, boxes: Array) -> Search:
        """Return a search with the median aspect ratio and the range of sizes of `boxes`."""
        widths, heights = get_extents(boxes).T
        stretch = math.sqrt(np.median(widths / heights))
        stretch = min(max(stretch, MIN_TEMPLATE_SIDE / self.cells), self.cells / MIN_TEMPLATE_SIDE)
        sizes = get_sizes(boxes)
        default_min_size = max(
            np.percentile(sizes, MIN_SIZE_PERCENTILE) / math.sqrt(self.scale_step),
            self.cell * self.cells / MAX_UPSAMPLING,
        )
        max_size = self.max_size or max(sizes.max(), self.min_size or default_min_size)
        return Search(
            rows=round(self.cells / stretch),
            columns=round(self.cells * stretch),
            min_size=float(self.min_size or min(default_min_size, max_size)),
            max_size=float(max_size),
            scale_step=self.scale_step,
            padding=int(self.padding),
            context=int(self.context),
            position=self.position,
        )

    def _fit_palette(self, images: Sequence[Array], ground_truths: Sequence[GroundTruth]) -> Array:
        """Cluster the colors inside the objects' boxes."""

        def sample_pixels(index: int) -> list[Array]:
            mipmap = Mipmap(images[index], use_color=True)
            return [
                mipmap.resample_box(box, PALETTE_PATCH_SIDE, PALETTE_PATCH_SIDE).reshape(3, -1)
                for box in ground_truths[index].objects
            ]

        pixels = np.hstack(list(chain(*map_images(sample_pixels, range(len(images))))))
        return fit_palette(pixels, int(self.palette), int(self.random_state))

    def _check_parameters(self) -> None:
        for name, (minimum, maximum) in INTEGER_RANGES.items():
            key = "seed" if name == "random_state" else name
            if check_integer(key, getattr(self, name), minimum) > maximum:
                raise ValueError(f"{key} must be at most {maximum:,}, not {getattr(self, name)}")
        for key in ("mirror", "colour"):
            if not isinstance(getattr(self, key), bool | np.bool_):
                raise ValueError(f"{key} must be true or false, not {getattr(self, key)!r}")
        for key in ("min_size", "max_size"):
            if getattr(self, key) is not None:
                check_positive(key, getattr(self, key))
        check_positive("C", self.C)
        for key in ("position", "voting", "cache_mb"):
            check_non_negative(key, getattr(self, key))
        check_choice("feature", self.feature, FEATURE_KINDS)
        check_choice("suppression", self.suppression, DEFAULT_OVERLAPS)
        if self.overlap is not None and check_non_negative("overlap", self.overlap) > 1:
            raise ValueError(f"overlap must be between 0 and 1, not {self.overlap}")
        if check_positive("scale_step", self.scale_step) <= 1:
            raise ValueError(f"scale_step must be greater than 1, not {self.scale_step}")
