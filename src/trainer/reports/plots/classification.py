"""The confusion matrix, ROC and calibration curves, and misclassified images."""

from collections.abc import Iterator, Mapping

import numpy as np

from models.base import Array
from trainer.evaluation.metrics.probabilities import count_by_threshold, get_probabilities
from trainer.evaluation.predictions import Predictions
from trainer.evaluation.tasks.classification import MAX_TABULATED_CLASSES, compute_confusion_matrix
from trainer.reports import plotting
from trainer.reports.plotting import Plot
from trainer.utils import colors

MAX_LABELED_CLASSES = 30
MAX_ANNOTATED_CLASSES = 12
MAX_CLASSES_WITH_ZEROS = 4
MAX_CLASS_NAME_LENGTH = 14
MAX_HORIZONTAL_CHARACTERS = 44  # of all x tick labels together
MAX_CALIBRATION_BINS = 10
MIN_SAMPLES_PER_BIN = 15
GALLERY_LINE_LENGTH = 80  # characters of labels that fit side by side
MAX_GALLERY_ROWS = 4


def make_plots(arrays: Mapping[str, Array]) -> Iterator[Plot]:
    """Yield the plots of a classifier, from the content of evidence.npz."""
    class_names = arrays["class_names"].tolist()
    predictions = Predictions.from_arrays(arrays)
    if len(class_names) <= MAX_TABULATED_CLASSES:
        yield _plot_confusion_matrix(compute_confusion_matrix(arrays), class_names)
    if predictions.y_proba is not None:
        if len(class_names) == 2 and len(np.unique(predictions.y_true)) == 2:
            yield _plot_roc_curve(predictions, class_names[predictions.positive_index])
        yield _plot_calibration(predictions, class_names)
    if "mistakes" in arrays:
        yield _plot_mistakes(arrays, predictions, class_names)


def _plot_confusion_matrix(counts: Array, class_names: list[str]) -> Plot:
    figure, axes = plotting.make_panel("Confusion matrix", "predicted", "true")
    axes.imshow(counts, cmap=plotting.COLOR_MAP, vmin=0, interpolation="nearest", aspect="auto")
    axes.grid(False)
    class_count = len(class_names)
    if class_count <= MAX_LABELED_CLASSES:
        labels = plotting.make_unique_labels(class_names, MAX_CLASS_NAME_LENGTH)
        label_length = max(map(len, labels))
        axes.set_yticks(range(class_count), labels)
        axes.set_xticks(range(class_count), labels)
        if label_length * class_count > MAX_HORIZONTAL_CHARACTERS:
            axes.set_xticks(range(class_count), labels, rotation=40, ha="right")
            label_height = plotting.CHARACTER_WIDTH * label_length
            bottom = plotting.BOTTOM_MARGIN + label_height
            box = axes.get_position()
            axes.set_position((box.x0, bottom, box.width, box.height - label_height))
    if class_count <= MAX_ANNOTATED_CLASSES:
        for row, column in np.argwhere((counts > 0) | (class_count <= MAX_CLASSES_WITH_ZEROS)):
            count = counts[row, column]
            color = "white" if count > 0.6 * counts.max() else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=color)
    return Plot("confusion", "Validation samples by true and predicted class.", figure)


def _plot_roc_curve(predictions: Predictions, positive_name: str) -> Plot:
    true_positives, predicted_positives = count_by_threshold(
        predictions.y_true == predictions.positive_index,
        get_probabilities(predictions)[:, predictions.positive_index],
    )
    false_positives = predicted_positives - true_positives
    figure, axes = plotting.make_panel("ROC curve", "false positive rate", "true positive rate")
    axes.plot(false_positives / false_positives[-1], true_positives / true_positives[-1])
    axes.plot([0, 1], [0, 1], color=colors.GRAY, lw=1)
    return Plot("roc", f"Validation samples, with {positive_name} as the positive class.", figure)


def _plot_calibration(predictions: Predictions, class_names: list[str]) -> Plot:
    y_proba = get_probabilities(predictions)
    if len(class_names) == 2:
        subject = f"class {class_names[predictions.positive_index]}"
        confidence = y_proba[:, predictions.positive_index]
        is_event = predictions.y_true == predictions.positive_index
    else:
        subject = "the most probable class"
        confidence = y_proba.max(axis=1)
        is_event = predictions.y_true == y_proba.argmax(axis=1)
    bin_count = np.clip(len(predictions) // MIN_SAMPLES_PER_BIN, 1, MAX_CALIBRATION_BINS)
    bins = np.array_split(np.argsort(confidence, kind="stable"), bin_count)
    figure, axes = plotting.make_panel("Calibration", "predicted probability", "observed frequency")
    axes.plot(
        [confidence[rows].mean() for rows in bins], [is_event[rows].mean() for rows in bins], "o-"
    )
    axes.plot([0, 1], [0, 1], color=colors.GRAY, lw=1)
    caption = f"The probability of {subject}, in bins of equal size. The diagonal is ideal."
    return Plot("calibration", caption, figure)


def _plot_mistakes(
    arrays: Mapping[str, Array], predictions: Predictions, class_names: list[str]
) -> Plot:
    labels = [
        f"{class_names[predictions.y_true[index]]} as {class_names[predictions.y_pred[index]]}"
        for index in arrays["mistakes"]
    ]
    columns = int(np.clip(GALLERY_LINE_LENGTH // max(map(len, labels)), 2, 8))
    labels = labels[: MAX_GALLERY_ROWS * columns]
    images = list(arrays["mistake_images"][: len(labels)])
    figure = plotting.make_gallery("Mistakes", images, labels, columns)
    mistake_count = np.count_nonzero(predictions.y_true != predictions.y_pred)
    share = "All" if len(labels) == mistake_count else f"{len(labels)} of the"
    return Plot("mistakes", f"{share} {mistake_count} validation mistakes.", figure)
