"""The detection task: matching detections to boxes, the two average precisions, result files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data import formats
from data.splits import Split, Splits
from models.base import Array
from models.detection.boxes import MATCH_IOU
from models.detection.ground_truth import GroundTruth, parse_ground_truths
from trainer.evaluation.predictions import BasePredictions, ModelOutput
from trainer.evaluation.scorer import Scorer
from trainer.evaluation.tasks.base import (
    PredictionWriter,
    Table,
    Task,
    ValidationResult,
    index_scorers,
)

BEFORE_MINING_FILE = "val_rects_before_mining.mat"


@dataclass(frozen=True)
class Matches(BasePredictions):
    """Detections matched to objects, concatenated over images. Fields are keys of evidence.npz."""

    box_counts: Array  # per image: the number of objects
    found_at: Array  # per object: the score of its true positive, or −∞
    detection_counts: Array  # per image
    detections: Array  # boxes and scores, without those in ignored regions
    near: Array  # per detection: whether its IoU with an object is at least `MATCH_IOU`
    hit: Array  # per detection: whether it is a true positive

    def __len__(self) -> int:
        return len(self.box_counts)

    def rank_detections(self) -> Array:
        """Return the indices of all detections in descending order of score."""
        return np.argsort(-self.detections[:, 4], kind="stable")

    def split_by_image(self, values: Array) -> list[Array]:
        """Split an array with one row per detection into one array per image."""
        return np.split(values, self.detection_counts.cumsum()[:-1])


def match_detections(detections: Sequence[Array], y_true: Sequence[Array]) -> Matches:
    """Match each image's detections, in descending order of score, to its annotated boxes."""
    pairs = zip(detections, parse_ground_truths(y_true), strict=True)
    return Matches.concatenate([_match_image(*pair) for pair in pairs])


def _match_image(detections: Array, truth: GroundTruth) -> Matches:
    """Apply the PASCAL VOC rule, with its handling of `difficult`, and COCO's rule for crowds."""
    overlaps, box_indices = truth.match_boxes(detections)
    is_match = overlaps >= MATCH_IOU
    is_difficult = is_match & (box_indices >= len(truth.objects))
    is_near = is_match & ~is_difficult
    matched_objects, first_indices = np.unique(box_indices[is_near], return_index=True)
    true_positive_indices = np.flatnonzero(is_near)[first_indices]
    is_true_positive = np.zeros(len(detections), bool)
    is_true_positive[true_positive_indices] = True
    object_scores = np.full(len(truth.objects), -np.inf)
    object_scores[matched_objects] = detections[true_positive_indices, 4]

    is_in_crowd = truth.compute_crowd_overlaps(detections) >= MATCH_IOU
    is_scored = is_true_positive | ~(is_difficult | is_in_crowd)
    return Matches(
        box_counts=np.array([len(truth.objects)]),
        found_at=object_scores,
        detection_counts=np.array([is_scored.sum()]),
        detections=detections[is_scored],
        near=is_near[is_scored],
        hit=is_true_positive[is_scored],
    )


def compute_ap(matches: Matches, weights: Array) -> Array:
    """PASCAL VOC's AP: duplicates are false positives, and recall counts every object."""
    precision_sums, _ = _sum_precision_envelope(matches, matches.hit, weights)
    return precision_sums / np.maximum(weights @ matches.box_counts, 1)


def compute_handout_ap(matches: Matches, weights: Array) -> Array:
    """The handout's AP: duplicates are true positives, and missed objects do not count."""
    precision_sums, correct_counts = _sum_precision_envelope(matches, matches.near, weights)
    return precision_sums / np.maximum(correct_counts, 1)


def _sum_precision_envelope(matches: Matches, is_correct: Array, weights: Array) -> Array:
    """Return the envelope's sum over the correct detections, and their count, per weight row."""
    order = matches.rank_detections()
    image_indices = np.repeat(np.arange(len(matches)), matches.detection_counts)[order]
    correct_ranks = np.flatnonzero(is_correct[order])
    results = np.empty((2, len(weights)))
    for draw, image_weights in enumerate(weights):
        detection_weights = image_weights[image_indices]
        correct_weights = detection_weights[correct_ranks]
        totals = np.maximum(detection_weights.cumsum()[correct_ranks], 1)
        precision = correct_weights.cumsum() / totals
        results[0, draw] = correct_weights @ np.maximum.accumulate(precision[::-1])[::-1]
        results[1, draw] = correct_weights.sum()
    return results


def compute_precision_recall(matches: Matches) -> Array:
    """Return a row of recall, precision and score for each true positive."""
    order = matches.rank_detections()
    ranks = np.flatnonzero(matches.hit[order])
    counts = np.arange(1, len(ranks) + 1)
    scores = matches.detections[order[ranks], 4]
    return np.column_stack([counts / len(matches.found_at), counts / (ranks + 1), scores])


class Detection(Task[Matches]):
    """A sample is an image, so confidence intervals and folds keep its boxes together."""

    predictions_type = Matches
    scorers = index_scorers(Scorer("ap", compute_ap), Scorer("ap_handout", compute_handout_ap))
    default_metrics = ("ap", "ap_handout")
    uses_preprocessing = False
    supports_ensembles = False

    def make_evaluator(self, split: Split, splits: Splits) -> Callable[[ModelOutput], Matches]:
        return lambda output: match_detections(list(output.y_pred), split.y)

    def compute_plot_data(self, validation: ValidationResult[Matches]) -> dict[str, Array]:
        from trainer.evaluation.tasks.detection_plot_data import compute_gallery_data

        scores = [self.score(validation.first), self.score(validation.best)]
        return {
            "first_curve": compute_precision_recall(validation.first),
            "best_curve": compute_precision_recall(validation.best),
            "curve_aps": np.array([row["ap"] for row in scores]),
            "curve_handout_aps": np.array([row["ap_handout"] for row in scores]),
            **compute_gallery_data(validation),
        }

    def make_tables(self, arrays: Mapping[str, Array]) -> dict[str, Table]:
        rows = [["step", "recall", "precision", "score"]]
        for step in ("first", "best"):
            rows += [[step, *point] for point in arrays[f"{step}_curve"].tolist()]
        return {"precision_recall.csv": rows}

    def make_notes(self, validation: ValidationResult[Matches]) -> list[str]:
        """Return the scores of step 0, for the run summary."""
        scores = self.score(validation.first)
        return [
            f"Before mining: val_ap {scores['ap']:.3f}, val_ap_handout {scores['ap_handout']:.3f}."
        ]

    def write_validation_files(
        self, directory: Path, validation: ValidationResult[Matches]
    ) -> None:
        """For the assignment without folds, write the validation detections of step 0."""
        splits = validation.splits
        if splits.schema.submission.writer == "rects" and validation.val is splits.val:
            detections = validation.first.split_by_image(validation.first.detections)
            path = directory / BEFORE_MINING_FILE
            formats.write_predictions(splits.schema, path, splits.val, detections)

    def write_extra_predictions(
        self, directory: Path, model: PredictionWriter, extras: Mapping[str, Split]
    ) -> dict[str, Table]:
        """Write detections. An extra split with a .csv name has patches to score instead."""
        tables: dict[str, Table] = {}
        for name, split in extras.items():
            if name.endswith(".csv"):
                scores = model.estimator.score_patches(split.X).tolist()
                tables[name] = [("file", "score"), *zip(split.ids, scores, strict=True)]
            else:
                model.write_predictions(directory / name, split)
        return tables
