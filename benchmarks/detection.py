"""The detector against dlib's, on the upper-body frames. Decoding is not timed."""

from functools import cache, partial
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import inputs
from benchmarks.harness import Case, Comparison
from data.splits import Split
from data.upper_body import upper_body
from models import Detector
from models._numeric.threads import get_thread_count
from models.base import Array
from trainer.evaluation.tasks.detection import Detection, match_detections

TARGET_AP = 0.84
# dlib's scales on these frames: ten, from a window of 64 pixels up in steps of 6/5.
SCALES = {"min_size": 64, "max_size": 64 * 1.2**9, "scale_step": 1.2}
PARAMETERS = {"C": 3, "iters": 3, "mirror": True, "padding": 1, "suppression": "iou", "voting": 0.2}
DLIB_C = 20  # at 1 and 5 it trains faster, but reaches only val_ap 0.69 and 0.80
DLIB_THRESHOLD = -1.5  # low enough to give the whole precision-recall curve


@cache
def load_frames() -> tuple[Split, Split]:
    splits = upper_body(str(inputs.get_reference_directory() / "upper_body"))
    return Split(list(splits.train.X), splits.train.y), Split(list(splits.val.X), splits.val.y)


def compute_val_ap(detections: list[Array]) -> float:
    return Detection().score(match_detections(detections, load_frames()[1].y))["ap"]


def train_detector() -> Detector:
    train, _ = load_frames()
    return Detector(**PARAMETERS, **SCALES).fit(train.X, train.y)


def train_dlib() -> Any:
    import dlib

    train, _ = load_frames()
    options = dlib.simple_object_detector_training_options()
    options.C = DLIB_C
    options.detection_window_size = 64 * 64
    options.add_left_right_image_flips = True
    options.num_threads = get_thread_count()
    corners = [(boxes - (0, 0, 1, 1)).astype(int).tolist() for boxes in train.y]
    rectangles = [[dlib.rectangle(*box) for box in boxes] for boxes in corners]
    return dlib.train_simple_object_detector(train.X, rectangles, options)


def scan_dlib(detector: Any, images: list[Array]) -> list[Array]:
    def scan_image(image: Array) -> Array:
        boxes, scores, _ = detector.run_multiple([detector], image, 0, DLIB_THRESHOLD)
        corners = [(box.left(), box.top(), box.right() + 1, box.bottom() + 1) for box in boxes]
        return np.column_stack([np.reshape(corners, (-1, 4)), scores])

    return list(map(scan_image, images))


def make_scanning_contest() -> Comparison:
    """Time one call per frame, as for a video. dlib always scans on one core."""
    reference = train_dlib()
    model = train_detector()
    images = load_frames()[1].X
    gray_images = [np.asarray(Image.fromarray(image).convert("L")) for image in images]
    return Comparison(
        ours=lambda: [model.predict([image])[0] for image in images],
        peers={
            "dlib": partial(scan_dlib, reference, images),
            "dlib, given grey frames": partial(scan_dlib, reference, gray_images),
        },
        check_quality=lambda actual, peer: compute_val_ap(actual) >= compute_val_ap(peer),
    )


def make_training_contest() -> Comparison:
    import dlib  # noqa: F401  # a missing peer is reported before anything is timed

    images = load_frames()[1].X

    def reaches_target_ap(model: Detector, reference: Any) -> bool:
        return compute_val_ap(model.predict(images)) >= max(
            TARGET_AP, compute_val_ap(scan_dlib(reference, images))
        )

    return Comparison(
        ours=train_detector, peers={"dlib": train_dlib}, check_quality=reaches_target_ap
    )


CASES = [
    Case(
        "detector_scan",
        "Scanning 92 frames of 640×360, same scales",
        make_scanning_contest,
        target=2,
    ),
    Case(
        "detector_training",
        f"Training the detector to `val_ap` {TARGET_AP}",
        make_training_contest,
        target=3,
    ),
]
