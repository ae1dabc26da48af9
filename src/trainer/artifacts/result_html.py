"""The HTML that a notebook displays for a result. All text is escaped."""

from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

MAX_LEADERBOARD_ROWS = 10


def format_result_html(
    title: str, fields: Mapping[str, object], leaderboard: "pd.DataFrame | None"
) -> str:
    """Return a table of the non-empty `fields`, followed by the first rows of `leaderboard`."""
    rows = "".join(
        f'<tr><th>{escape(name)}</th><td style="text-align: left">{_format_cell(value)}</td></tr>'
        for name, value in fields.items()
        if value not in (None, [])
    )
    tables = f"<table>{rows}</table>"
    if leaderboard is not None:
        first_rows = leaderboard.head(MAX_LEADERBOARD_ROWS)
        tables += first_rows.to_html(index=False, na_rep="", border=0, escape=True)
    # These classes keep MathJax from typesetting text between dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>{tables}</div>'


def _format_cell(value: object) -> str:
    if isinstance(value, list):
        return "<br>".join(map(_format_cell, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return escape(str(value))
