"""Tables of text as LaTeX and as Markdown. The first row of a table is its header."""

import re
from collections.abc import Sequence

Table = Sequence[Sequence[str]]

_GREEK_LETTERS = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "η": "eta",
    "θ": "theta", "λ": "lambda", "μ": "mu", "ν": "nu", "π": "pi", "ρ": "rho", "σ": "sigma",
    "τ": "tau", "Δ": "Delta", "Σ": "Sigma",
}  # fmt: skip
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        # After the \\ that ends a row, [ and * would be read as its arguments.
        **{character: f"{{{character}}}" for character in "[]*"},
        **{letter: f"$\\{name}$" for letter, name in _GREEK_LETTERS.items()},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "−": "$-$",
        "‖": r"$\|$",
    }
)
_MARKDOWN_SPECIAL_CHARACTER = re.compile(r"[\\`*_\[\]<>|&~$]")
_NUMBER = re.compile(r"(-?[\d.]+(e[-+]\d+)?)?")


def format_latex_table(table: Table) -> str:
    """Return a `tabular` environment with the rules of the booktabs package."""
    alignments = "".join("r" if is_numeric else "l" for is_numeric in _find_numeric_columns(table))
    header, *rows = [" & ".join(map(escape_latex, row)) + r" \\" for row in table]
    lines = [
        r"% Needs \usepackage{booktabs}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def format_markdown_table(table: Table) -> str:
    """Return a table in GitHub Flavored Markdown."""
    alignments = ["---:" if is_numeric else "---" for is_numeric in _find_numeric_columns(table)]
    header, *rows = [list(map(escape_markdown, row)) for row in table]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, alignments, *rows))


def escape_latex(text: str) -> str:
    """Return LaTeX source that prints `text` on one line."""
    escaped = " ".join(text.split()).translate(_LATEX_ESCAPES)
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash


def escape_markdown(text: str) -> str:
    """Return the content of a table cell that shows `text` on one line."""
    return _MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\g<0>", " ".join(text.split()))


def _find_numeric_columns(table: Table) -> list[bool]:
    return [all(map(_NUMBER.fullmatch, column[1:])) for column in zip(*table, strict=True)]
