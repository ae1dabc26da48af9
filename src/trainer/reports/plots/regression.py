"""Predicted against true values, and residuals."""

import math
from collections.abc import Iterator, Mapping

from models.base import Array
from trainer.reports import plotting
from trainer.reports.plotting import Plot
from trainer.utils import colors

MAX_POINTS = 5000


def make_plots(arrays: Mapping[str, Array]) -> Iterator[Plot]:
    """Yield the plots of a regressor, from the content of evidence.npz."""
    stride = math.ceil(len(arrays["y_true"]) / MAX_POINTS)
    y_true = arrays["y_true"][::stride]
    y_pred = arrays["y_pred"][::stride]
    subject = "Validation samples" if stride == 1 else f"One in {stride} validation samples"

    figure, axes = plotting.make_panel("Predicted against true", "true", "predicted")
    axes.plot(y_true, y_pred, ".", alpha=0.6)
    axes.axline((y_true.mean(), y_true.mean()), slope=1, color=colors.GRAY, lw=1)
    yield Plot("predicted", f"{subject}. A perfect model would follow the line.", figure)

    figure, axes = plotting.make_panel("Residuals", "predicted", "predicted − true")
    axes.plot(y_pred, y_pred - y_true, ".", alpha=0.6)
    axes.axhline(0, color=colors.GRAY, lw=1)
    yield Plot("residuals", f"{subject}. A pattern indicates systematic error.", figure)
