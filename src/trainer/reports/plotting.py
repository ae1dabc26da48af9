"""The plot style, and the figure layouts that several plots share."""

import io
import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from models.base import Array
from trainer.utils.colors import GRAY, PALETTE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOR_MAP = "Blues"
PANEL_WIDTH = 6.0  # inches
PANEL_HEIGHT = 4.0
# Margins, as shares of a panel. They are fixed: automatic layout would double the time to draw.
LEFT_MARGIN = 0.14
RIGHT_EDGE = 0.97
BOTTOM_MARGIN = 0.14
AXES_HEIGHT = 0.71
CHARACTER_WIDTH = 0.014
LEGEND_ROW_HEIGHT = 0.2  # inches
LEGEND_FONT_SIZE = 9
MAX_LEGEND_WIDTH = 5.1  # inches of a label, which leaves room for its line and number
MAX_TWO_COLUMN_WIDTH = 2.4  # inches of a label
MAX_LINE_LENGTH = 100  # characters of a heading or legend label
TITLE_HEIGHT = 0.6  # inches, for the title and the subtitle
TITLE_INDENT = 0.12  # inches
TICK_PADDING = 0.18  # inches
AXIS_LABEL_WIDTH = 0.24  # inches
MAX_ROW_LABEL_LENGTH = 34
FONT_SIZE = 10.5
LOG_AXIS_RATIO = 50
PDF_IMAGE_DPI = 300
_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.formatter.limits": (-6, 9),  # a scale factor above the axis would overlap the title
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.dpi": 110,
    "font.size": FONT_SIZE,
    "grid.color": "#E6E6E6",
    "legend.edgecolor": "none",
    "legend.fontsize": LEGEND_FONT_SIZE,
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
    "text.parse_math": False,  # a label with dollar signs stays text
}


@dataclass(frozen=True)
class Plot:
    """A figure, the stem of its file name, and its caption in the report."""

    name: str
    caption: str
    figure: "Figure"
    subject: str = ""  # what the plot is about, if that is narrower than the run or the sweep

    def render_png(self) -> bytes:
        """Return the figure as a PNG file."""
        return self._render(format="png", pil_kwargs={"compress_level": 3})

    def render_pdf(self) -> bytes:
        """Return the figure as a vector PDF file. Without a date, equal plots give equal bytes."""
        return self._render(format="pdf", dpi=PDF_IMAGE_DPI, metadata={"CreationDate": None})

    def _render(self, **options: Any) -> bytes:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, **options)
        return buffer.getvalue()


@contextmanager
def use_style() -> Iterator[None]:
    """Apply the style to figures that are built and rendered inside, and to no others."""
    import matplotlib

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def make_figure(width: float, height: float) -> "Figure":
    """Return an empty figure of this size in inches, without pyplot's global state."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height))
    FigureCanvasAgg(figure)
    return figure


def make_panel(title: str, xlabel: str, ylabel: str) -> tuple["Figure", "Axes"]:
    """Return a figure with one axes, so that a report can stack its plots on a phone."""
    figure = make_figure(PANEL_WIDTH, PANEL_HEIGHT)
    axes = figure.add_axes((LEFT_MARGIN, BOTTOM_MARGIN, RIGHT_EDGE - LEFT_MARGIN, AXES_HEIGHT))
    axes.set(xlabel=xlabel, ylabel=ylabel)
    _add_heading(figure, title)
    return figure, axes


def finish_plots(plots: Iterable[Plot], subject: str) -> Iterator[Plot]:
    """Name the job or sweep under each plot's title, and fit the margin to the tick labels."""
    for plot in plots:
        _add_heading(plot.figure, plot.subject or subject, font_size=9, top=0.31, color=GRAY)
        _fit_left_margin(plot.figure)
        yield plot


def _fit_text(figure: "Figure", text: str, font_size: float, max_width: float) -> str:
    """Return `text` as one line of at most `max_width` inches."""
    text = truncate_text(" ".join(text.split()), MAX_LINE_LENGTH)
    while _measure_text(figure, text, font_size) > max_width:
        text = truncate_text(text, int(0.95 * len(text)))
    return text


def _measure_text(figure: "Figure", text: str, font_size: float) -> float:
    """Return the width of one line of text in inches."""
    from matplotlib.font_manager import FontProperties

    canvas: Any = figure.canvas
    font = FontProperties(size=font_size)
    width, _, _ = canvas.get_renderer().get_text_width_height_descent(text, font, ismath=False)
    return float(width / figure.dpi)


def _add_heading(
    figure: "Figure", text: str, font_size: float = 12, top: float = 0.08, color: str = "black"
) -> None:
    """Write one line `top` inches below the upper edge, shortened to the figure's width."""
    text = _fit_text(figure, text, font_size, PANEL_WIDTH - 2 * TITLE_INDENT)
    y = 1 - top / figure.get_figheight()
    figure.text(TITLE_INDENT / PANEL_WIDTH, y, text, size=font_size, color=color, va="top")


def _fit_left_margin(figure: "Figure") -> None:
    """Widen the left margin if the y tick labels and the axis label need more."""
    axes = figure.axes[0]
    if not axes.axison:
        return
    labels = axes.yaxis.get_major_formatter().format_ticks(list(axes.yaxis.get_majorticklocs()))
    widths = [_measure_text(figure, label, FONT_SIZE) for label in labels]
    padding = TICK_PADDING + AXIS_LABEL_WIDTH * bool(axes.get_ylabel())
    box = axes.get_position()
    left = max(box.x0, (max(widths, default=0) + padding) / PANEL_WIDTH)
    axes.set_position((left, box.y0, box.x1 - left, box.height))


def add_legend(axes: "Axes") -> None:
    """Put a short legend inside the axes. For a longer one, extend the figure downward."""
    figure: Any = axes.figure
    handles, labels = axes.get_legend_handles_labels()
    labels = [_fit_text(figure, label, LEGEND_FONT_SIZE, MAX_LEGEND_WIDTH) for label in labels]
    labels = make_unique_labels(labels, MAX_LINE_LENGTH)
    width = max(_measure_text(figure, label, LEGEND_FONT_SIZE) for label in labels)
    column_count = 2 if width <= MAX_TWO_COLUMN_WIDTH else 1
    if len(labels) <= 2 and column_count == 2:
        axes.legend(handles, labels)
        return
    legend_height = LEGEND_ROW_HEIGHT * (math.ceil(len(labels) / column_count) + 0.5)
    total_height = PANEL_HEIGHT + legend_height
    box = axes.get_position()
    figure.set_size_inches(PANEL_WIDTH, total_height)
    bottom = (box.y0 * PANEL_HEIGHT + legend_height) / total_height
    axes.set_position((box.x0, bottom, box.width, box.height * PANEL_HEIGHT / total_height))
    for heading in figure.texts:
        heading.set_y((heading.get_position()[1] * PANEL_HEIGHT + legend_height) / total_height)
    figure.legend(handles, labels, loc="lower center", ncols=column_count)


def make_unique_labels(labels: Iterable[str], max_length: int) -> list[str]:
    """Shorten `labels`, and number the repeats of any that are then equal."""
    counts = Counter[str]()
    unique_labels = []
    for label in labels:
        text = truncate_text(label, max_length)
        counts[text] += 1
        unique_labels.append(text if counts[text] == 1 else f"{text} ({counts[text]})")
    return unique_labels


def set_row_labels(axes: "Axes", labels: Sequence[str]) -> None:
    """Label the y positions 0, 1, … from the top."""
    axes.set_yticks(range(len(labels)), make_unique_labels(labels, MAX_ROW_LABEL_LENGTH), size=9)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)


def set_log_scale(axes: "Axes", axis_name: Literal["x", "y"]) -> None:
    """Make an axis logarithmic, with plain numbers as tick labels."""
    from matplotlib.ticker import NullLocator

    axes.set(**{f"{axis_name}scale": "log"})
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def needs_log_scale(values: Sequence[float]) -> bool:
    """Return whether `values` are positive and span enough of a range for a logarithmic axis."""
    return len(values) > 0 and min(values) > 0 and max(values) >= LOG_AXIS_RATIO * min(values)


def make_gallery(
    title: str, images: Sequence[Array], labels: Sequence[str] = (), columns: int = 8
) -> "Figure":
    """Return a grid of gray or RGB images of one shape, with a label under each."""
    height, width = images[0].shape[:2]
    spacing = max(1, width // 14)
    row_pitch = height + (width // 3 if labels else spacing)
    column_pitch = width + spacing
    row_count = math.ceil(len(images) / columns)
    mosaic = np.full((row_count * row_pitch, columns * column_pitch, 3), 255, np.uint8)
    mosaic_height = PANEL_WIDTH * 0.96 * len(mosaic) / mosaic.shape[1]
    figure_height = mosaic_height + TITLE_HEIGHT
    figure = make_figure(PANEL_WIDTH, figure_height)
    axes = figure.add_axes((0.02, 0, 0.96, mosaic_height / figure_height))
    for index, image in enumerate(images):
        top = index // columns * row_pitch
        left = index % columns * column_pitch
        pixels = _convert_to_uint8(image).reshape(height, width, -1)
        mosaic[top : top + height, left : left + width] = pixels
        if labels:
            axes.text(left + width / 2, top + height, labels[index], ha="center", va="top", size=9)
    axes.imshow(mosaic, interpolation="antialiased", interpolation_stage="data")
    _add_heading(figure, title)
    axes.set_axis_off()
    return figure


def truncate_text(text: str, max_length: int) -> str:
    """Shorten `text` in the middle, which keeps the start and the end that tell names apart."""
    if len(text) <= max_length:
        return text
    head_length = max_length // 2
    return f"{text[:head_length]}…{text[head_length + 1 - max_length :]}"


def _convert_to_uint8(image: Array) -> Array:
    if image.dtype == np.uint8:
        return image
    value_range = np.ptp(image) or 1
    return ((image - image.min()) * (255 / value_range)).astype(np.uint8)
