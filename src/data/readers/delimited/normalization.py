"""Rewriting text that CSV parsers misread, without changing its line numbers."""

import re

_WORD = re.compile(rb'"(?:[^"]|"")*"(?!\S)|\S+')
_UNCLOSED_CELL = re.compile(rb'(?<![^\t\r\n])"(?:[^"\r\n]|"")*+(?!")')
_QUOTED_CELL = re.compile(rb'"(?:[^"]|"")*+"')


def collapse_whitespace(content: bytes) -> bytes:
    """Separate the cells of a table that is aligned with spaces or tabs by one space."""
    split = _WORD.findall if b'"' in content else bytes.split
    return b"\n".join(b" ".join(split(line)) for line in content.splitlines())


def escape_literal_quotes(content: bytes) -> bytes:
    """Quote the cells of tab-separated text whose leading quotation mark is a plain character.

    Many programs write such text without quoting. Then every line has the same number of tabs,
    which the lines of a quoted multiline cell do not.
    """
    if b"\t" not in content or b'"' not in content or not _UNCLOSED_CELL.search(content):
        return content
    lines = content.splitlines()
    tab_counts = [line.count(b"\t") for line in lines if line.strip()]
    title_count = tab_counts.index(max(tab_counts))
    if 2 * title_count >= len(tab_counts) or len(set(tab_counts[title_count:])) > 1:
        return content
    return b"\n".join(b"\t".join(map(_escape_cell, line.split(b"\t"))) for line in lines)


def _escape_cell(cell: bytes) -> bytes:
    if not cell.startswith(b'"') or _QUOTED_CELL.fullmatch(cell):
        return cell
    return b'"' + cell.replace(b'"', b'""') + b'"'
