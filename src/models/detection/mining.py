"""Hard-negative mining: the detector's SVM and its training set."""

import warnings
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from models import multiclass_svm, svm
from models.base import Array
from models.detection.boxes import (
    MATCH_IOU,
    NEGATIVE_MARGIN,
    find_best_overlaps,
    select_top_indices,
)
from models.detection.ground_truth import GroundTruth
from models.detection.pyramid import PyramidCache, map_images
from models.detection.windows import build_window_grid
from models.solvers.optimizer import choose_optimizer

RANDOM_NEGATIVES_PER_IMAGE = 2
RANDOM_CANDIDATES_PER_IMAGE = 100
SGD_MARGIN_TOLERANCE = 0.2
MAX_TRAINING_SET_BYTES = 4 * 2**30
# Candidates are merged after each batch, so that memory does not grow with the image count.
IMAGES_PER_BATCH = 256
# The key of a negative is (image index, window index). Random negatives are resampled like the
# positives, so their border cells differ from the pyramid's and they have no window index.
NO_WINDOW = -1


class _InitialSamples(NamedTuple):
    """The feature vectors that one image contributes to step 0."""

    positives: list[Array]
    negatives: list[Array]
    unmatched_count: int  # objects that no window matches


class HardNegativeMiner:
    """A linear SVM and its training matrix `X`: all positives, then the current negatives."""

    def __init__(
        self,
        pyramids: PyramidCache,
        ground_truths: Sequence[GroundTruth],
        C: float,
        optimizer: object,
    ) -> None:
        self.pyramids = pyramids
        self.ground_truths = ground_truths
        solver = choose_optimizer(optimizer, svm.OPTIMIZERS | multiclass_svm.OPTIMIZERS)
        is_multiclass = isinstance(solver, tuple(multiclass_svm.OPTIMIZERS.values()))
        svm_class = multiclass_svm.MulticlassSVM if is_multiclass else svm.SVM
        self.svm = svm_class(C, optimizer=solver)
        # The multiclass SVM learns the bias as the weight of a constant feature.
        self.constant_feature = np.ones(int(is_multiclass), np.float32)

    def fit_initial(self, mirror: bool, seed: int) -> dict[str, float]:
        """Train on every object and on random background windows, and return the step's metrics."""
        object_count = sum(len(truth.objects) for truth in self.ground_truths)
        self.positive_count = object_count * (1 + mirror)
        samples = map_images(
            lambda index: self._extract_initial_samples(index, mirror, seed),
            range(len(self.ground_truths)),
        )
        positives, negatives, unmatched_counts = zip(*samples, strict=True)
        if not any(negatives):
            raise ValueError(
                "no window of the training images is background: the images are too small for "
                "min_size, or their boxes cover them"
            )
        if any(unmatched_counts):
            warnings.warn(
                f"no window matches {sum(unmatched_counts)} of the training boxes (the first is in "
                f"image {np.flatnonzero(unmatched_counts)[0] + 1}); "
                "check min_size, max_size and padding",
                stacklevel=2,
            )
        self.negative_keys = np.array(
            [(index, NO_WINDOW) for index, vectors in enumerate(negatives) for _ in vectors]
        )
        self.X = self._stack_vectors(list(chain(*positives, *negatives)))
        return self._fit_svm(None, added_count=len(self.negative_keys))

    def run_round(self, max_added: int) -> dict[str, float]:
        """Drop negatives that are not support vectors, add the hardest windows, and retrain."""
        is_kept = np.arange(len(self.X)) < self.positive_count
        is_kept[self._find_support_indices()] = True
        self.negative_keys = self.negative_keys[is_kept[self.positive_count :]]
        added_keys = self._find_hardest_negatives(max_added)
        self.negative_keys = np.vstack([self.negative_keys, added_keys])
        self.X = np.vstack([self.X[is_kept], self._stack_vectors(self._get_vectors(added_keys))])
        warm_start = self.svm.carry_over(is_kept, len(added_keys))
        return self._fit_svm(warm_start, added_count=len(added_keys))

    def _extract_initial_samples(self, index: int, mirror: bool, seed: int) -> _InitialSamples:
        scanner = self.pyramids.scanner
        truth = self.ground_truths[index]
        mipmap = scanner.features.make_mipmap(self.pyramids.images[index])
        _check_boxes_in_image(truth.objects, mipmap.height, mipmap.width, index)
        windows = build_window_grid(scanner.search, mipmap.height, mipmap.width).boxes

        positives = scanner.extract_vectors(mipmap, truth.objects)
        if mirror and positives:
            flipped = truth.objects.copy()
            flipped[:, [2, 0]] = mipmap.width - truth.objects[:, [0, 2]]
            positives += scanner.extract_vectors(mipmap.flip_horizontally(), flipped)
        if positives:
            negative_count = RANDOM_NEGATIVES_PER_IMAGE * len(self.ground_truths)
            _check_training_set_size(self.positive_count + negative_count, positives[0])

        background = _sample_background(windows, truth, np.random.default_rng([seed, index]))
        negatives = scanner.extract_vectors(mipmap, background)
        overlaps, _ = find_best_overlaps(truth.objects, windows)
        return _InitialSamples(positives, negatives, int(np.sum(overlaps < MATCH_IOU)))

    def _find_support_indices(self) -> Array:
        """Return the rows of the support vectors: by the duals, or for SGD by the scores."""
        if self.svm.duals_ is not None:
            return self.svm.support_
        scores = self.svm.decision_function(self.X[self.positive_count :])
        threshold = min(NEGATIVE_MARGIN, scores.max()) - SGD_MARGIN_TOLERANCE
        return self.positive_count + np.flatnonzero(scores > threshold)

    def _fit_svm(self, warm_start: Array | None, added_count: int) -> dict[str, float]:
        self.svm.fit(self.X, np.arange(len(self.X)) < self.positive_count, start=warm_start)
        feature_count = self.X.shape[1] - len(self.constant_feature)
        weights, constant_weight = np.split(self.svm.coef_[0], [feature_count])
        self.weights = weights.astype(np.float32)
        self.bias = float(self.svm.intercept_[0] + constant_weight.sum())
        return {
            "objective": self.svm.objective_,
            "support_vectors": len(self.svm.support_),
            "negatives_kept": len(self.negative_keys) - added_count,
            "negatives_added": added_count,
        }

    def _find_hardest_negatives(self, max_count: int) -> Array:
        """Return the sorted keys of the new background windows that violate the margin most."""
        best = np.empty((0, 3))
        image_indices = range(len(self.ground_truths))
        for start in image_indices[::IMAGES_PER_BATCH]:
            batch = image_indices[start : start + IMAGES_PER_BATCH]
            candidates = map_images(lambda index: self._find_candidates(index, max_count), batch)
            best = np.vstack([best, *candidates])
            best = best[select_top_indices(best[:, 2], max_count)]
        return np.unique(best[:, :2].astype(np.int64), axis=0)

    def _find_candidates(self, image_index: int, max_count: int) -> Array:
        """Return rows of image index, window index and score for one image's hardest negatives."""
        pyramid = self.pyramids[image_index]
        scores = pyramid.score_windows(self.weights, self.bias)
        existing = self.negative_keys[self.negative_keys[:, 0] == image_index, 1]
        scores[existing[existing != NO_WINDOW]] = -np.inf
        indices = np.flatnonzero(scores > NEGATIVE_MARGIN)
        indices = indices[
            self.ground_truths[image_index].is_background(pyramid.grid.boxes[indices])
        ]
        indices = indices[select_top_indices(scores[indices], max_count)]
        return np.column_stack([np.full(len(indices), image_index), indices, scores[indices]])

    def _get_vectors(self, keys: Array) -> list[Array]:
        def get_image_vectors(index: int) -> list[Array]:
            return list(map(self.pyramids[index].get_vector, keys[keys[:, 0] == index, 1]))

        return list(chain(*map_images(get_image_vectors, np.unique(keys[:, 0]).tolist())))

    def _stack_vectors(self, vectors: list[Array]) -> Array:
        if not vectors:
            return self.X[:0]
        return np.hstack([np.array(vectors), np.tile(self.constant_feature, (len(vectors), 1))])


def _sample_background(windows: Array, truth: GroundTruth, rng: np.random.Generator) -> Array:
    """Sample from the windows, so that box sizes are distributed as they are in a search."""
    candidate_count = min(len(windows), RANDOM_CANDIDATES_PER_IMAGE)
    candidates = windows[rng.choice(len(windows), candidate_count, replace=False)]
    return candidates[truth.is_background(candidates)][:RANDOM_NEGATIVES_PER_IMAGE]


def _check_boxes_in_image(boxes: Array, height: int, width: int, image_index: int) -> None:
    is_outside = (boxes[:, :2] >= (width, height)).any(axis=1) | (boxes[:, 2:] <= 0).any(axis=1)
    if is_outside.any():
        raise ValueError(
            f"box {is_outside.argmax() + 1} of training image {image_index + 1} is entirely "
            f"outside its {width}×{height} pixels"
        )


def _check_training_set_size(sample_count: int, vector: Array) -> None:
    if sample_count * vector.nbytes > MAX_TRAINING_SET_BYTES:
        raise ValueError(
            f"{sample_count:,} samples of {len(vector):,} features need more than "
            f"{MAX_TRAINING_SET_BYTES >> 30} GB; use fewer images or lower cells"
        )
