import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.io import loadmat

from data.readers.annotations.base import BoxKind
from data.upper_body import upper_body
from models.detection.boxes import (
    apply_box_voting,
    find_best_overlaps,
    select_top_indices,
    suppress_non_maxima,
)
from models.detection.ground_truth import CROWD, DIFFICULT, OBJECT
from trainer.evaluation.tasks.base import ValidationResult
from trainer.evaluation.tasks.detection import (
    Detection,
    compute_ap,
    compute_precision_recall,
    match_detections,
)


def make_random_boxes(rng, count):
    corners = rng.uniform(0, 40, (count, 2))
    return np.hstack([corners, corners + rng.uniform(20, 50, (count, 2))])


def compute_reference_overlap(a, b, use_union=True):
    intersection = np.prod((np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2])).clip(0))
    area_a = np.prod(a[2:4] - a[:2])
    area_b = np.prod(b[2:4] - b[:2])
    return intersection / (area_a + area_b - intersection if use_union else area_a)


def compute_reference_ap(detections, truths, use_handout_rule):
    ranked = sorted((-box[4], i, tuple(box)) for i, boxes in enumerate(detections) for box in boxes)
    matched = set()
    hits = []
    for _, image, box in ranked:
        overlaps = [compute_reference_overlap(np.array(box), truth) for truth in truths[image]] or [
            0
        ]
        best = image, np.argmax(overlaps)
        hits.append(max(overlaps) >= 0.5 and (use_handout_rule or best not in matched))
        matched |= {best} if hits[-1] else set()
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    area = sum(precision[rank:].max() for rank in np.flatnonzero(hits))
    return area / max(sum(hits) if use_handout_rule else sum(map(len, truths)), 1)


def make_random_results(seed):
    rng = np.random.default_rng(seed)
    truths = [make_random_boxes(rng, count) for count in (3, 0, 2, 4, 1)]
    scores = [np.sort(rng.normal(size=count))[::-1] for count in (20, 5, 0, 30, 9)]
    return [np.column_stack([make_random_boxes(rng, len(s)), s]) for s in scores], truths


def test_detection_metrics_match_reference_result_file(reference_data):
    rects = loadmat(reference_data / "reference" / "val_detections.mat")["rects"].ravel()
    detections = [cell.T.reshape(-1, 5) - [1, 1, 0, 0, 0] for cell in rects]
    scores = Detection().score(
        match_detections(detections, upper_body(reference_data / "upper_body").val.y)
    )
    expected = json.loads((reference_data / "reference" / "expected.json").read_text())
    (expected_scores,) = (
        section["val_detections.mat"]
        for section in expected.values()
        if "val_detections.mat" in section
    )
    assert scores == pytest.approx(expected_scores, abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_detection_metrics_match_reference_loop(seed):
    results = make_random_results(seed)
    expected = {
        "ap": compute_reference_ap(*results, False),
        "ap_handout": compute_reference_ap(*results, True),
    }
    assert Detection().score(match_detections(*results)) == pytest.approx(expected)


def test_ap_weights_are_image_multiplicities():
    detections, truths = make_random_results(0)
    resampled = [0, 0, 1, 3, 3, 3]
    expected = compute_reference_ap(
        [detections[i] for i in resampled], [truths[i] for i in resampled], False
    )
    weights = np.bincount(resampled, minlength=5)[None]
    assert compute_ap(match_detections(detections, truths), weights) == pytest.approx([expected])


def test_handout_ap_ignores_misses_and_duplicates():
    truth = np.array([[0, 0, 10, 10], [50, 50, 60, 60]])
    matches = match_detections([np.array([[0, 0, 10, 10, 2.0], [0, 0, 10, 20, 1.0]])], [truth])
    assert Detection().score(matches) == {"ap": 0.5, "ap_handout": 1.0}
    assert compute_precision_recall(matches).tolist() == [[0.5, 1.0, 2.0]]


def test_detection_metrics_are_zero_without_detections():
    matches = match_detections([np.empty((0, 5))], [np.array([[0, 0, 10, 10]])])
    assert Detection().score(matches) == {"ap": 0, "ap_handout": 0}


@pytest.mark.parametrize("use_union", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_suppression_matches_reference_loop(seed, use_union):
    rng = np.random.default_rng(seed)
    boxes = make_random_boxes(rng, 150)
    scores = rng.integers(-20, 20, 150) / 7  # with ties
    kept = []
    for i in np.argsort(-scores, kind="stable"):
        if all(compute_reference_overlap(boxes[i], boxes[k], use_union) <= 0.5 for k in kept):
            kept.append(i)
    for limit in (2, 1000):
        assert suppress_non_maxima(boxes, scores, 0.5, use_union, limit).tolist() == kept[:limit]


def test_suppression_by_cover_is_asymmetric():
    boxes = np.array([[0, 0, 100, 100], [10, 10, 30, 30]])
    assert suppress_non_maxima(boxes, [2, 1], 0.5, False, 9).tolist() == [0]
    assert suppress_non_maxima(boxes, [1, 2], 0.5, False, 9).tolist() == [1, 0]
    assert suppress_non_maxima(boxes, [2, 1], 0.5, True, 9).tolist() == [0, 1]


def test_box_voting_uses_overlapping_lower_boxes_inside_the_margin():
    boxes = np.array([0, 0, 10, 10]) + np.array([[0], [2], [50], [1], [-1]])
    scores = [1.0, 0.5, 0.9, -1.5, 2.0]
    shift = 2 * np.exp(-1) / (1 + np.exp(-1))
    voted = apply_box_voting(boxes, scores, np.array([0, 2, 3]), temperature=0.5)
    np.testing.assert_allclose(voted, [boxes[0] + shift, boxes[2], boxes[3]])


def test_best_overlaps_and_top_indices_match_reference_loops():
    rng = np.random.default_rng(0)
    boxes = make_random_boxes(rng, 20)
    others = make_random_boxes(rng, 6)
    table = np.array([[compute_reference_overlap(a, b) for b in others] for a in boxes])
    np.testing.assert_allclose(
        find_best_overlaps(boxes, others), (table.max(axis=1), table.argmax(axis=1))
    )
    for count in (0, 3, 30):
        expected = np.argsort(-table[:, 0], kind="stable")[:count]
        assert select_top_indices(table[:, 0], count).tolist() == expected.tolist()


def test_box_kinds_of_the_readers_equal_those_of_the_detector():
    assert [BoxKind.OBJECT, BoxKind.DIFFICULT, BoxKind.CROWD] == [OBJECT, DIFFICULT, CROWD]


def test_ap_ignores_detections_whose_best_box_is_difficult():
    truth = np.array(
        [[0, 0, 10, 10, OBJECT], [2, 0, 12, 10, DIFFICULT], [50, 0, 90, 40, DIFFICULT]]
    )
    detections = np.array(
        [
            [2, 0, 12, 10, 5.0],  # overlaps the object too, but the difficult box more
            [2, 0, 12, 10, 4.0],  # a duplicate is ignored as well
            [50, 0, 60, 10, 3.0],  # inside a difficult box, with a low IoU: a false positive
            [0, 0, 10, 10, 2.0],
        ]
    )
    matches = match_detections([detections], [truth])
    assert compute_precision_recall(matches).tolist() == [[1.0, 0.5, 2.0]]
    assert Detection().score(matches) == {"ap": 0.5, "ap_handout": 0.5}


def evaluate_with_pycocotools(detections, truths):
    """Return COCO's interpolated precision at 101 recall levels, at IoU 0.5."""

    def make_record(image_id, box):
        size = box[2:4] - box[:2]
        return {"image_id": image_id, "category_id": 1, "bbox": [*box[:2], *size]}

    annotations = [
        make_record(image_id, box) | {"iscrowd": int(box[4] == CROWD), "area": 1}
        for image_id, boxes in enumerate(truths)
        for box in boxes
    ]
    ground_truth = COCO()
    ground_truth.dataset = {
        "info": {},
        "categories": [{"id": 1}],
        "images": [{"id": image_id} for image_id in range(len(truths))],
        "annotations": [record | {"id": number} for number, record in enumerate(annotations, 1)],
    }
    ground_truth.createIndex()
    results = [
        make_record(image_id, box) | {"score": box[4]}
        for image_id, boxes in enumerate(detections)
        for box in boxes
    ]
    evaluator = COCOeval(ground_truth, ground_truth.loadRes(results), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.params.recThrs, evaluator.eval["precision"][0, :, 0, 0, -1]


@pytest.mark.parametrize("seed", range(5))
def test_precision_recall_with_crowds_matches_pycocotools(seed):
    rng = np.random.default_rng(seed)
    # The objects of an image are disjoint, where the VOC and COCO matching rules agree.
    offsets = np.outer([0, 100, 200], [1, 0, 1, 0])
    truths = []
    detections = []
    for _ in range(6):
        objects = make_random_boxes(rng, 3) + offsets
        crowds = 2 * make_random_boxes(rng, 2) + offsets[:2]
        kinds = [OBJECT] * 3 + [CROWD] * 2
        truths.append(np.column_stack([np.vstack([objects, crowds]), kinds]))
        boxes = rng.permutation(np.tile(objects, (6, 1)) + rng.uniform(-9, 9, (18, 4)))
        detections.append(np.column_stack([boxes, np.sort(rng.normal(size=18))[::-1]]))

    matches = match_detections(detections, truths)
    assert 0 < len(matches.detections) < 6 * 18
    recall, precision, _ = compute_precision_recall(matches).T
    recall_levels, expected = evaluate_with_pycocotools(detections, truths)
    actual = [precision[recall >= level].max(initial=0) for level in recall_levels]
    np.testing.assert_allclose(actual, expected)
    assert Detection().score(matches)["ap"] == pytest.approx(expected.mean(), abs=0.01)


def test_detection_notes_report_both_aps_before_mining():
    truth = np.array([[0, 0, 10, 10], [50, 50, 60, 60]])
    first = match_detections([np.array([[0, 0, 10, 10, 2.0]])], [truth])
    notes = Detection().make_notes(ValidationResult(None, None, None, best=None, first=first))
    assert notes == ["Before mining: val_ap 0.500, val_ap_handout 1.000."]
