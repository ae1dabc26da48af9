"""report.html, one self-contained page. The template escapes all text."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from trainer.artifacts.result import REPORT_FILE
from trainer.reports import plotting
from trainer.reports.plotting import Plot


@dataclass(frozen=True)
class Image:
    """A PNG file that is embedded in the page."""

    png: bytes
    caption: str

    @property
    def data_uri(self) -> str:
        """The value of the `src` attribute."""
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


@dataclass(frozen=True)
class Section:
    """A heading with text, a table and images. A section without any of them is omitted."""

    title: str
    text: str = ""
    table: Sequence[Sequence[str]] = ()  # the first row is the header
    images: Sequence[Image] = ()


@dataclass(frozen=True)
class Headline:
    """The box at the top of the page that states the result."""

    text: str
    uncertainty: str
    submission_files: list[str]
    command: str
    warnings: list[str]


def write_page(
    directory: Path,
    title: str,
    notes: Sequence[str],
    headlines: Sequence[Headline],
    sections: Sequence[Section],
) -> None:
    """Write report.html into `directory`."""
    sections = [section for section in sections if section.text or section.table or section.images]
    page = _load_template().render(title=title, notes=notes, headlines=headlines, sections=sections)
    (directory / REPORT_FILE).write_text(page, encoding="utf-8")


def save_plots(directory: Path, plots: Iterable[Plot]) -> dict[str, str]:
    """Render a generator's plots to PNG files, and return the captions by file name."""
    captions = {}
    with plotting.use_style():
        for plot in plots:
            (directory / f"{plot.name}.png").write_bytes(plot.render_png())
            captions[f"{plot.name}.png"] = plot.caption
    return captions


def load_images(directory: Path, captions: Mapping[str, str]) -> list[Image]:
    """Read those of the named files that are regular files directly in `directory`."""
    paths = {directory / Path(name).name: caption for name, caption in captions.items()}
    return [
        Image(path.read_bytes(), caption)
        for path, caption in paths.items()
        if path.is_file() and not path.is_symlink()
    ]


@cache
def _load_template() -> jinja2.Template:
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
