"""A PDF document of paragraphs, tables and images that flow down its pages."""

import io
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trainer.reports import plotting
from trainer.reports.page import Image

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Lengths are in inches. The page is US Letter, and the margins also fit A4.
PAGE_WIDTH = 8.5
PAGE_HEIGHT = 11.0
MARGIN = 0.7
TEXT_WIDTH = PAGE_WIDTH - 2 * MARGIN
SPACING = 0.12
IMAGES_PER_ROW = 2
IMAGE_WIDTH = (TEXT_WIDTH - SPACING) / IMAGES_PER_ROW
MAX_IMAGE_HEIGHT = 6.0
MIN_SECTION_HEIGHT = 4.1  # a heading stays on the page of its text and first plots
LABEL_COLUMN_WIDTH = 2.2
MAX_COLUMN_WIDTH = 1.3
BODY_SIZE = 9.5  # points
SMALL_SIZE = 8
# Inches for each point of font size.
CHARACTER_WIDTH = 0.0078
LINE_HEIGHT = 0.02


class Document:
    """Each `add_` method appends below the previous content. Use it inside `use_style`."""

    def __init__(self) -> None:
        self._pages: list[Figure] = []
        self._top = PAGE_HEIGHT  # the distance of the next content from the upper edge

    def add_heading(self, text: str, font_size: float = 12) -> None:
        """Start a section."""
        self._top += SPACING
        self._reserve(MIN_SECTION_HEIGHT)
        self.add_paragraph(text, font_size, weight="bold")

    def add_paragraph(
        self, text: str, font_size: float = BODY_SIZE, weight: str = "normal"
    ) -> None:
        """Add wrapped text. Line breaks in `text` are kept."""
        for line in _wrap_text(text, TEXT_WIDTH, font_size):
            self._reserve(LINE_HEIGHT * font_size)
            self._top += self._draw_lines([line], MARGIN, self._top, font_size, weight)
        self._top += SPACING / 2

    def add_table(self, table: Sequence[Sequence[str]]) -> None:
        """Add a table whose first row is the header and whose first column holds labels."""
        value_count = len(table[0]) - 1
        value_width = min(MAX_COLUMN_WIDTH, (TEXT_WIDTH - LABEL_COLUMN_WIDTH) / value_count)
        widths = [TEXT_WIDTH - value_count * value_width, *[value_width] * value_count]
        lefts = MARGIN + np.cumsum([0, *widths[:-1]])
        for index, row in enumerate(table):
            cells = [
                _wrap_text(cell, width - SPACING / 2, SMALL_SIZE)
                for cell, width in zip(row, widths, strict=True)
            ]
            height = LINE_HEIGHT * SMALL_SIZE * max(map(len, cells)) + SPACING / 2
            self._reserve(height)
            for lines, left in zip(cells, lefts, strict=True):
                self._draw_lines(lines, left, self._top, SMALL_SIZE)
            self._top += height
            self._draw_rule("black" if index == 0 else "lightgray")
        self._top += SPACING

    def add_images(self, images: Sequence[Image]) -> None:
        """Add images with their captions, `IMAGES_PER_ROW` side by side."""
        for start in range(0, len(images), IMAGES_PER_ROW):
            self._add_image_row(images[start : start + IMAGES_PER_ROW])

    def write(self, path: Path) -> None:
        """Write the PDF file. Type 3 fonts are the fastest to embed."""
        import matplotlib
        from matplotlib.backends.backend_pdf import PdfPages

        options = matplotlib.rc_context({"pdf.fonttype": 3, "pdf.compression": 3})
        with options, PdfPages(path, metadata={"CreationDate": None}) as pdf:
            for page in self._pages:
                pdf.savefig(page)

    def _add_image_row(self, images: Sequence[Image]) -> None:
        import PIL.Image

        bitmaps = [PIL.Image.open(io.BytesIO(image.png)).convert("RGB") for image in images]
        heights = [
            min(MAX_IMAGE_HEIGHT, IMAGE_WIDTH * each.height / each.width) for each in bitmaps
        ]
        captions = [_wrap_text(image.caption, IMAGE_WIDTH, SMALL_SIZE) for image in images]
        row_height = max(heights) + LINE_HEIGHT * SMALL_SIZE * max(map(len, captions))
        self._reserve(row_height)
        for index, (bitmap, height) in enumerate(zip(bitmaps, heights, strict=True)):
            left = MARGIN + index * (IMAGE_WIDTH + SPACING)
            self._draw_bitmap(np.asarray(bitmap), left, height)
            self._draw_lines(captions[index], left, self._top + height, SMALL_SIZE)
        self._top += row_height + SPACING

    def _reserve(self, height: float) -> None:
        """Start a new page unless `height` fits on the current one."""
        if self._top + height > PAGE_HEIGHT - MARGIN:
            self._pages.append(plotting.make_figure(PAGE_WIDTH, PAGE_HEIGHT))
            self._top = MARGIN

    def _draw_lines(
        self,
        lines: Sequence[str],
        left: float,
        top: float,
        font_size: float,
        weight: str = "normal",
    ) -> float:
        """Return the height of the lines."""
        page = self._pages[-1]
        line_height = LINE_HEIGHT * font_size
        for number, line in enumerate(lines, start=1):
            baseline = PAGE_HEIGHT - top - (number - 0.1) * line_height
            page.text(
                left / PAGE_WIDTH, baseline / PAGE_HEIGHT, line, size=font_size, weight=weight
            )
        return len(lines) * line_height

    def _draw_rule(self, color: str) -> None:
        from matplotlib.lines import Line2D

        x = [MARGIN / PAGE_WIDTH, 1 - MARGIN / PAGE_WIDTH]
        y = [1 - self._top / PAGE_HEIGHT] * 2
        self._pages[-1].add_artist(Line2D(x, y, color=color, lw=0.5))

    def _draw_bitmap(self, pixels: np.ndarray, left: float, height: float) -> None:
        width = height * pixels.shape[1] / pixels.shape[0]
        bottom = 1 - (self._top + height) / PAGE_HEIGHT
        box = (left / PAGE_WIDTH, bottom, width / PAGE_WIDTH, height / PAGE_HEIGHT)
        axes = self._pages[-1].add_axes(box)
        axes.imshow(pixels, interpolation="none")
        axes.set_axis_off()


def _wrap_text(text: str, width: float, font_size: float) -> list[str]:
    length = max(1, int(width / (CHARACTER_WIDTH * font_size)))
    return [line for paragraph in text.splitlines() for line in textwrap.wrap(paragraph, length)]
