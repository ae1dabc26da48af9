"""Matching different spellings of one class."""

import unicodedata

MAX_CODE_LENGTH = 2  # codes this short, such as Aa and AA, may differ by letter case alone


def normalize_category(text: str) -> str:
    """Remove differences of Unicode form, letter case and trailing points, except in codes."""
    normalized = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
    if len(normalized) > MAX_CODE_LENGTH or normalized == "no":
        return normalized
    return text
