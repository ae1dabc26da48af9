"""Thumbnails and patches, from which a detector's plots can be drawn without the data set."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from data.splits import Split
from models.base import Array
from models.detection.boxes import (
    get_centers,
    get_extents,
    get_sizes,
    make_boxes,
    select_top_indices,
)
from models.detection.detector import Detector
from models.detection.ground_truth import GroundTruth, parse_ground_truths
from models.detection.resampling import Mipmap
from trainer.evaluation.tasks.base import ValidationResult
from trainer.evaluation.tasks.detection import Matches
from trainer.utils import colors

THUMBNAIL_COUNT = 8
THUMBNAIL_SIZE = (320, 200)
PATCH_COUNT = 24
PATCH_SIDE = 72
HOG_EXAMPLE_COUNT = 6  # of each class
HOG_CELL_PIXELS = 12
SEARCHED_IMAGE_COUNT = 48  # training images that are searched for the hardest negatives
ANNOTATION_COLOR = "white"
IGNORED_COLOR = colors.PURPLE


def compute_gallery_data(validation: ValidationResult[Matches]) -> dict[str, Array]:
    """Return the arrays of every gallery, under their names in evidence.npz."""
    model = validation.estimator
    train = validation.splits.train
    truths = parse_ground_truths(train.y)
    annotated_indices = [index for index, truth in enumerate(truths) if len(truth.objects)]
    thumbnails = [
        _draw_thumbnail(train.X[index], _color_annotations(truths[index], colors.SKY))
        for index in annotated_indices[:THUMBNAIL_COUNT]
    ]
    threshold = _find_break_even_score(validation.best)
    searched = train.take(slice(SEARCHED_IMAGE_COUNT))
    false_positives = [
        detections[truth.is_background(detections)]
        for detections, truth in zip(model.predict(searched.X), truths, strict=False)
    ]
    negatives = _select_boxes(false_positives, np.concatenate(false_positives)[:, 4], PATCH_COUNT)
    arrays = {
        "annotated_frames": np.array(thumbnails),
        "threshold": np.array(threshold),
        "detected_frames": _draw_detections(validation.val, validation.best, threshold),
        **_crop_misses(validation.val, validation.best, threshold),
        "negative_scores": np.array([box[4] for _, box in negatives]),
        "negative_patches": _crop_squares(train.X, negatives),
    }
    if isinstance(model, Detector):
        positives = [(index, truths[index].objects[0]) for index in annotated_indices]
        arrays["template_edges"] = model.scanner_.features.sum_by_orientation(model.get_template())
        for prefix, boxes in {"example": positives, "negative_example": negatives}.items():
            patches, edges = _compute_hog_examples(model, train.X, boxes[:HOG_EXAMPLE_COUNT])
            arrays |= {f"{prefix}_patches": patches, f"{prefix}_edges": edges}
    return arrays


def _find_break_even_score(matches: Matches) -> float:
    """Return the threshold at which there are as many detections as objects."""
    top_scores = np.sort(matches.detections[:, 4])[::-1][: len(matches.found_at)]
    return float(top_scores.min(initial=np.inf))


def _draw_detections(val: Split, matches: Matches, threshold: float) -> Array:
    pairs = zip(
        matches.split_by_image(matches.detections), matches.split_by_image(matches.hit), strict=True
    )
    thumbnails = []
    for index, (detections, is_true_positive) in enumerate(islice(pairs, THUMBNAIL_COUNT)):
        is_above_threshold = detections[:, 4] >= threshold
        boxes_by_color = {
            **_color_annotations(GroundTruth.from_boxes(val.y[index]), ANNOTATION_COLOR),
            colors.SKY: detections[is_above_threshold & is_true_positive],
            colors.ORANGE: detections[is_above_threshold & ~is_true_positive],
        }
        thumbnails.append(_draw_thumbnail(val.X[index], boxes_by_color))
    return np.array(thumbnails)


def _color_annotations(truth: GroundTruth, object_color: str) -> dict[str, Array]:
    return {IGNORED_COLOR: np.vstack([truth.difficult, truth.crowds]), object_color: truth.objects}


def _crop_misses(val: Split, matches: Matches, threshold: float) -> dict[str, Array]:
    scores = matches.found_at
    miss_count = min(PATCH_COUNT, int(np.sum(scores < threshold)))
    objects = [truth.objects for truth in parse_ground_truths(val.y)]
    return {
        "miss_scores": np.sort(scores)[:miss_count],
        "miss_patches": _crop_squares(val.X, _select_boxes(objects, -scores, miss_count)),
    }


def _select_boxes(
    boxes_by_image: Sequence[Array], scores: Array, count: int
) -> list[tuple[int, Array]]:
    """Return (image index, box) for the `count` highest `scores` over the boxes of all images."""
    pairs = [(index, box) for index, boxes in enumerate(boxes_by_image) for box in boxes]
    return [pairs[index] for index in select_top_indices(scores, count)]


def _compute_hog_examples(
    model: Detector, images: Sequence[Array], boxes: list[tuple[int, Array]]
) -> tuple[Array, Array]:
    """Return the pixels and the orientation histograms of each box's window."""
    features = model.scanner_.features
    search = model.scanner_.search
    height, width = (HOG_CELL_PIXELS * side for side in search.window_shape)
    patches = []
    edges = []
    for index, box in boxes:
        image = images[index]
        (window,) = search.make_windows(
            get_centers(box[None]), get_sizes(box[None]), search.context
        )
        patches.append(_crop_box(image, window, height, width))
        cells = model.scanner_.extract_cells(features.make_mipmap(image), box)
        edges.append(features.sum_by_orientation(cells))
    return np.array(patches), np.array(edges)


def _crop_squares(images: Sequence[Array], boxes: list[tuple[int, Array]]) -> Array:
    """Return the bounding square of each (image index, box), resampled to `PATCH_SIDE`."""
    patches = []
    for index, box in boxes:
        (square,) = make_boxes(get_centers(box[None]), get_extents(box[None]).max())
        patches.append(_crop_box(images[index], square, PATCH_SIDE, PATCH_SIDE))
    return np.array(patches, np.uint8)


def _crop_box(image: Array, box: Array, height: int, width: int) -> Array:
    planes = Mipmap(image, use_color=True).resample_box(box, height, width)
    return np.rint(255 * planes.transpose(1, 2, 0)).astype(np.uint8)


def _draw_thumbnail(image: Array, boxes_by_color: dict[str, Array]) -> Array:
    scale = np.min(np.divide(THUMBNAIL_SIZE, image.shape[1::-1]))
    height, width = (max(1, int(side * scale)) for side in image.shape[:2])
    thumbnail = Image.fromarray(image).convert("RGB").resize((width, height), reducing_gap=2)
    draw = ImageDraw.Draw(thumbnail)
    for color, boxes in boxes_by_color.items():
        line_width = 1 if color == ANNOTATION_COLOR else 2
        for box in boxes[:, :4] * scale:
            draw.rectangle(box.tolist(), outline=color, width=line_width)
    return np.asarray(ImageOps.pad(thumbnail, THUMBNAIL_SIZE, color="white"))
