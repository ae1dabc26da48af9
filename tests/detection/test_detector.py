import numpy as np
import pytest
import yaml
from sklearn.svm import SVC

from data.upper_body import upper_body
from models import SGD, SMO, Detector
from models.detection.boxes import find_best_overlaps
from models.detection.ground_truth import CROWD, DIFFICULT, parse_ground_truths
from models.detection.mining import HardNegativeMiner
from models.detection.pyramid import PyramidCache
from processes import PROJECT
from trainer.evaluation.tasks.detection import Detection, match_detections


def compute_ap(model, split):
    return Detection().score(match_detections(model.predict(split.X), split.y))["ap"]


def fit_detector(split, **parameters):
    return Detector(**{"iters": 2, "suppression": "iou", **parameters}).fit(split.X, split.y)


@pytest.fixture(scope="module")
def detector(scene_splits):
    return fit_detector(scene_splits.train, padding=1)


@pytest.mark.parametrize(
    "parameters",
    [
        {"optimizer": "smo"},
        {"optimizer": "qp", "negatives": 50},
        {"optimizer": "dual_cd"},
        {"optimizer": SGD(iters=200)},
        {"feature": "skimage", "cells": 6, "min_size": 60},
        {"mirror": True, "colour": True, "palette": 4, "context": 1, "position": 0.05},
    ],
    ids=str,
)
def test_detector_learns_the_synthetic_figures(scene_splits, parameters):
    assert compute_ap(fit_detector(scene_splits.train, **parameters), scene_splits.val) > 0.7


@pytest.mark.parametrize("optimizer", ["smo", "qp"])
def test_detector_objective_never_decreases(scene_splits, optimizer):
    model = Detector(iters=5, negatives=15, optimizer=optimizer)
    steps = list(model.steps(scene_splits.train.X, scene_splits.train.y))
    objectives = np.array([step["objective"] for step in steps])
    assert [step["step"] for step in steps] == list(range(6))
    assert np.diff(objectives).min() > -1e-6 and objectives[-1] > 1.1 * objectives[0]
    assert [step["negatives_added"] for step in steps[:2]] == [2 * 8, 15]


def test_detector_with_sgd_keeps_its_negatives(scene_splits):
    model = Detector(iters=8, optimizer=SGD(iters=500))
    steps = list(model.steps(scene_splits.train.X, scene_splits.train.y))
    assert all(step["negatives_kept"] > 30 and step["negatives_added"] < 10 for step in steps[4:])


def test_miner_keeps_support_vectors_and_adds_the_hardest_negatives(scene_splits, detector):
    train = scene_splits.train
    pyramids = PyramidCache(detector.scanner_, train.X, 100)
    miner = HardNegativeMiner(pyramids, parse_ground_truths(train.y), 10.0, "smo")
    miner.fit_initial(mirror=False, seed=0)
    support_vectors = miner.X[[row for row in miner.svm.support_ if row >= miner.positive_count]]
    weights = miner.weights
    bias = miner.bias
    background = np.concatenate(
        [
            pyramids[i].score_windows(weights, bias)[
                find_best_overlaps(pyramids[i].grid.boxes, truth)[0] < 0.3
            ]
            for i, truth in enumerate(train.y)
        ]
    )
    metrics = miner.run_round(20)
    assert (metrics["negatives_kept"], metrics["negatives_added"]) == (len(support_vectors), 20)
    np.testing.assert_array_equal(miner.X[miner.positive_count : -20], support_vectors)
    added = miner.X[-20:] @ weights + bias
    np.testing.assert_allclose(np.sort(added), np.sort(background)[-20:], atol=1e-4)


def test_miner_converges_to_the_optimum_over_all_windows(scene_splits):
    train = scene_splits.train.take(slice(3))
    scanner = fit_detector(train, iters=0, cells=4, min_size=60).scanner_
    pyramids = PyramidCache(scanner, train.X, 100)
    miner = HardNegativeMiner(pyramids, parse_ground_truths(train.y), 1.0, SMO(tol=1e-5))
    miner.fit_initial(mirror=False, seed=0)
    while miner.run_round(20)["negatives_added"]:
        pass
    initial_samples = [
        miner.X[: miner.positive_count],
        miner.X[miner.positive_count :][miner.negative_keys[:, 1] < 0],
    ]
    windows = [
        pyramids[i].get_vector(window)
        for i, truth in enumerate(train.y)
        for window in np.flatnonzero(find_best_overlaps(pyramids[i].grid.boxes, truth)[0] < 0.3)
    ]
    X = np.vstack([*initial_samples, windows])
    reference = SVC(C=1, kernel="linear", tol=1e-6).fit(X, np.arange(len(X)) < miner.positive_count)
    np.testing.assert_allclose(miner.weights, reference.coef_[0], atol=1e-3)


@pytest.mark.parametrize("megabytes", [0, 1])
def test_pyramid_cache_limit_holds_and_does_not_change_the_model(scene_splits, detector, megabytes):
    pyramids = PyramidCache(detector.scanner_, scene_splits.train.X, megabytes)
    assert sum(pyramids[i].nbytes for i in range(8)) > 2**20 >= pyramids.nbytes
    refitted = fit_detector(scene_splits.train, padding=1, cache_mb=megabytes)
    np.testing.assert_array_equal(refitted.coef_, detector.coef_)


def test_detector_is_independent_of_thread_count(scene_splits, detector, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    np.testing.assert_allclose(
        fit_detector(scene_splits.train, padding=1).coef_, detector.coef_, atol=1e-4
    )


def test_detector_staged_predictor_matches_snapshots(scene_splits):
    model = Detector(iters=1)
    images = scene_splits.val.take(slice(2)).X
    snapshots = [model.snapshot() for _ in model.steps(scene_splits.train.X, scene_splits.train.y)]
    assert not np.array_equal(snapshots[0].coef_, snapshots[1].coef_)
    np.testing.assert_equal(
        model.make_staged_predictor(images)(snapshots), [s.predict(images) for s in snapshots]
    )


def test_detector_predictions_are_independent_of_batch_size(scene_splits, detector):
    single_results = [detector.predict([image])[0] for image in scene_splits.val.X]
    np.testing.assert_equal(single_results, detector.predict(scene_splits.val.X))


def test_detector_max_detections_truncates_the_ranking(scene_splits, detector):
    limited = detector.snapshot().set_params(max_detections=3).predict(scene_splits.val.X)
    unlimited = detector.predict(scene_splits.val.X)
    np.testing.assert_equal(limited, [detections[:3] for detections in unlimited])
    for detections in unlimited:
        assert (np.diff(detections[:, 4]) <= 0).all()
        assert (detections[:, :4] >= 0).all() and (detections[:, 2:4] <= (320, 240)).all()


def test_detector_fits_window_shape_and_sizes_to_the_boxes(scene_splits):
    def stretch_split(split):
        tall = [np.repeat(image, 2, axis=0)[:, ::2] for image in split.X]
        return type(split)(tall, [boxes * (0.5, 2, 0.5, 2) for boxes in split.y])

    model = fit_detector(stretch_split(scene_splits.train), padding=1)
    search = model.scanner_.search
    sizes = np.diff(np.vstack(scene_splits.train.y)[:, ::2])
    assert (search.rows, search.columns) == (16, 4)
    assert 0.8 * sizes.min() < search.min_size < sizes.min()
    assert search.max_size == pytest.approx(sizes.max())
    assert compute_ap(model, stretch_split(scene_splits.val)) > 0.7


def test_detector_scores_object_patches_above_background(scene_splits, detector):
    image = scene_splits.val.X[0]
    empty = scene_splits.val.X[3]
    left, top, right, bottom = scene_splits.val.y[0][0].astype(int)
    figure, background = detector.score_patches([image[top:bottom, left:right], empty[:64, :64]])
    assert figure > background + 0.3


def test_detector_accepts_degenerate_images(scene_splits):
    train = scene_splits.train
    degenerate_images = [
        np.zeros((1, 1), np.uint8),
        np.zeros((3, 500, 3), np.uint8),
        np.full((90, 90), 9, "u1"),
    ]
    X = [*train.X, *degenerate_images, train.X[0][..., 0]]
    y = [*train.y, [], [], [], [[-20, -10, 70, 80]]]
    detections = Detector(iters=1, padding=1, colour=True).fit(X, y).predict(degenerate_images)
    assert all(boxes.shape[1] == 5 and np.isfinite(boxes).all() for boxes in detections)


def test_detector_warns_of_boxes_that_no_window_matches(scene_splits):
    with pytest.warns(UserWarning, match=r"no window matches \d+ of the training boxes"):
        fit_detector(scene_splits.train, iters=0, min_size=150, max_size=200)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"C": 0}, "C must"),
        ({"iters": -1}, "iters must"),
        ({"cells": 99}, "cells must be at most"),
        ({"mirror": "yes"}, "mirror must be true or false"),
        ({"feature": "sift"}, "feature must"),
        ({"suppression": "soft"}, "suppression must"),
        ({"overlap": 2}, "overlap must"),
        ({"scale_step": 1}, "scale_step must"),
        ({"scale_step": 1.0001}, "1 to 200 scales"),
        ({"min_size": 90, "max_size": 50}, "1 to 200 scales"),
        ({"min_size": 900}, "too small for min_size"),
        ({"optimizer": "adam"}, "optimizer must be .*smo.*qp.*dual_cd.*sgd"),
    ],
)
def test_detector_rejects_invalid_parameters(scene_splits, parameters, message):
    with pytest.raises(ValueError, match=message):
        fit_detector(scene_splits.train, **parameters)


@pytest.mark.parametrize(
    ("dtype", "y", "message"),
    [
        ("u1", [], "1 images, but y has 0 annotations"),
        ("u1", [[]], "no training image has a box"),
        ("u1", [[[50, 0, 10, 60]]], "boxes of image 1"),
        ("u1", [[[200, 0, 260, 60]]], "box 1 of training image 1 is entirely outside"),
        ("u1", [[[0, 0, 60, 60, 0.9]]], "boxes of image 1 .* column 5"),
        ("u1", [[[0, 0, 60, 60, 1]]], "no training image has a box"),
        ("f4", [[[0, 0, 60, 60]]], "uint8, not float32"),
    ],
)
def test_detector_rejects_invalid_samples(dtype, y, message):
    with pytest.raises(ValueError, match=message):
        Detector().fit([np.zeros((100, 100), dtype)], y)


@pytest.mark.slow
def test_detector_competition_recipe_on_the_course_frames(reference_data):
    splits = upper_body(reference_data / "upper_body")
    recipe = yaml.safe_load((PROJECT / "conf/experiment/upper_body_best.yaml").read_text())
    model = Detector(min_size=45, max_size=310, **recipe["model"])
    assert compute_ap(model.fit(splits.train.X, splits.train.y), splits.val) > 0.92


def test_detector_assignment_recipe_on_the_course_frames(reference_data):
    splits = upper_body(reference_data / "upper_body")
    assert [len(split) for split in (splits.train, splits.val, splits.test)] == [93, 92, 121]
    assert [sum(map(len, split.y)) for split in (splits.train, splits.val)] == [181, 170]
    model = Detector(iters=5, min_size=45, max_size=310)
    objectives = [step["objective"] for step in model.steps(splits.train.X, splits.train.y)]
    assert objectives == sorted(objectives)
    assert model.coef_.shape == (1984,)
    assert compute_ap(model, splits.val) > 0.75


@pytest.mark.parametrize("kind", [DIFFICULT, CROWD])
def test_miner_takes_no_sample_from_ignored_regions(scene_splits, detector, kind):
    train = scene_splits.train

    def mine(y):
        pyramids = PyramidCache(detector.scanner_, train.X, 100)
        miner = HardNegativeMiner(pyramids, parse_ground_truths(y), 10.0, "smo")
        miner.fit_initial(mirror=False, seed=0)
        miner.run_round(300)
        keys = miner.negative_keys
        return miner, pyramids[2].grid.boxes[keys[(keys[:, 0] == 2) & (keys[:, 1] >= 0), 1]]

    regions = train.y[2]
    y = [*train.y[:2], np.column_stack([regions, np.full(len(regions), kind)]), *train.y[3:]]
    miner, negatives = mine(y)
    _, unannotated_negatives = mine([*train.y[:2], [], *train.y[3:]])
    use_union = kind == DIFFICULT
    assert miner.positive_count == sum(map(len, train.y)) - len(regions)
    assert find_best_overlaps(negatives, regions, use_union)[0].max() < 0.3
    assert find_best_overlaps(unannotated_negatives, regions, use_union)[0].max() > 0.5
