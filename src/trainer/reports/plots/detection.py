"""A detector's plots, drawn from the arrays in evidence.npz."""

from collections.abc import Iterator, Mapping
from itertools import chain, zip_longest
from typing import TYPE_CHECKING

import numpy as np

from models.base import Array
from trainer.reports.plotting import Plot, make_gallery, make_panel
from trainer.utils import colors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TEMPLATE_GLYPH_SIDE = 32
PATCH_GLYPH_SIDE = 12


def make_plots(arrays: Mapping[str, Array]) -> Iterator[Plot]:
    """Yield every plot that `arrays` has the data for, in the order of the report."""
    yield _draw_precision_recall(arrays)
    threshold = f"{float(arrays['threshold']):.2f}"
    yield Plot(
        "detections",
        f"Validation detections with a score of at least {threshold}: true positives in blue, "
        "false positives in orange, annotations in white and any ignored regions in pink.",
        make_gallery("Detections", list(arrays["detected_frames"]), columns=2),
    )
    if len(arrays["miss_scores"]):
        yield Plot(
            "misses",
            f"Validation objects that were not detected or scored below {threshold}, with scores.",
            _draw_scored_patches("Misses", arrays["miss_patches"], arrays["miss_scores"]),
        )
    if len(arrays["negative_scores"]):
        yield Plot(
            "hardest_negatives",
            "The background windows with the highest scores in the first training images.",
            _draw_scored_patches(
                "Hardest negatives", arrays["negative_patches"], arrays["negative_scores"]
            ),
        )
    if "template_edges" in arrays:
        yield _draw_template(arrays["template_edges"])
        yield _draw_hog_examples(arrays)
    yield Plot(
        "annotations",
        "The first training images with objects: objects in blue, any ignored regions in pink.",
        make_gallery("Annotations", list(arrays["annotated_frames"]), columns=2),
    )


def _draw_precision_recall(arrays: Mapping[str, Array]) -> Plot:
    figure, axes = make_panel("Precision and recall", "recall", "precision")
    curves = [
        ("first_curve", "before mining", colors.ORANGE, "--"),
        ("best_curve", "best round", colors.BLUE, "-"),
    ]
    for index, (key, name, color, line_style) in enumerate(curves):
        recall, precision, _ = arrays[key].T
        label = f"{name}: AP {arrays['curve_aps'][index]:.3f}"
        if "curve_handout_aps" in arrays:  # absent from runs of format 1
            label += f", handout's AP {arrays['curve_handout_aps'][index]:.3f}"
        axes.plot(recall, precision, line_style, color=color, label=label)
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="lower left")
    return Plot("precision_recall", "Validation curves by the PASCAL VOC rule.", figure)


def _draw_scored_patches(title: str, patches: Array, scores: Array) -> "Figure":
    labels = [f"{score:.2f}" if np.isfinite(score) else "none" for score in scores]
    return make_gallery(title, list(patches), labels)


def _draw_template(edges: Array) -> Plot:
    images = [_render_glyphs(np.maximum(sign * edges, 0), TEMPLATE_GLYPH_SIDE) for sign in (1, -1)]
    return Plot(
        "template",
        "The learned weights by edge orientation: positive (left) and negative (right).",
        make_gallery("Template", images, columns=2),
    )


def _draw_hog_examples(arrays: Mapping[str, Array]) -> Plot:
    """Draw rows of a positive patch, its HOG, a negative patch and its HOG."""
    positives = _pair_with_hog(arrays, "example")
    negatives = _pair_with_hog(arrays, "negative_example")
    blank = np.full_like(positives[0][0], 255)
    rows = zip_longest(positives, negatives, fillvalue=(blank, blank))
    images = list(chain.from_iterable(positive + negative for positive, negative in rows))
    return Plot(
        "patches",
        "Training patches beside their HOG: positives (left) and the hardest negatives (right).",
        make_gallery("HOG of positives (left) and negatives (right)", images, columns=4),
    )


def _pair_with_hog(arrays: Mapping[str, Array], prefix: str) -> list[tuple[Array, Array]]:
    from PIL import Image

    pairs = []
    patches = arrays.get(f"{prefix}_patches", ())  # runs of format 1 have no negative examples
    for patch, edges in zip(patches, arrays.get(f"{prefix}_edges", ()), strict=True):
        glyphs = Image.fromarray(_render_glyphs(edges, PATCH_GLYPH_SIDE))
        pairs.append((patch, np.asarray(glyphs.resize(patch.shape[1::-1]))))
    return pairs


def _render_glyphs(edges: Array, side: int) -> Array:
    """Render each cell of (orientations, rows, columns) as lines normal to its gradients."""
    orientation_count, rows, columns = edges.shape
    y, x = np.indices((side, side)) - (side - 1) / 2
    angles = np.pi * np.arange(orientation_count)[:, None, None] / orientation_count
    distances = np.abs(x * np.cos(angles) + y * np.sin(angles))
    half_width = 0.6 + side / 40
    lines = np.clip(half_width - distances, 0, 1) * (np.hypot(x, y) < side / 2)
    glyphs = np.einsum("krc,kyx->krycx", edges, lines).max(axis=0)
    pixels = (255 * glyphs / (glyphs.max() or 1)).astype(np.uint8)
    return pixels.reshape(rows * side, columns * side)
