"""Which spellings in a text column are one category."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd

from models.base import Array

# Letter case matters in a column if two cases of one code each occur 3 times and in 1 of 50 cells.
_MIN_CASE_VARIANT_COUNT = 3
_CELLS_PER_CASE_VARIANT = 50
_MAX_CODE_LENGTH = 2
# pandas reads these as NaN, and predictions must not depend on what read the file.
PANDAS_MISSING_VALUES = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none"})
_NUMERIC_CODE = re.compile(r"-?\d{1,15}(\.\d*)?")
_CACHED_SPELLINGS = 1 << 16


@dataclass(frozen=True)
class SpellingRule:
    """Maps cells to categories. A missing cell is the category ""."""

    case_sensitive: bool = False
    # Spellings that training distinguishes though pandas would not: 3.1 and 3.10, NA and nothing.
    verbatim_values: Sequence[str] = ()

    @classmethod
    def from_column(cls, column: pd.Series) -> Self:
        """Infer the rule from the training cells."""
        codes, spellings = _factorize_spellings(column)
        spellings_by_category = defaultdict(set)
        counts: Counter[str] = Counter()
        for spelling, count in zip(spellings, np.bincount(codes).tolist(), strict=True):
            category = normalize_category(spelling, case_sensitive=True)
            counts[category] += count
            if not category or _NUMERIC_CODE.fullmatch(spelling):
                spellings_by_category[category].add(spelling)
        min_count = max(_MIN_CASE_VARIANT_COUNT, column.count() / _CELLS_PER_CASE_VARIANT)
        frequent = [category.upper() for category, count in counts.items() if count >= min_count]
        collisions = [group for group in spellings_by_category.values() if len(group) > 1]
        return cls(len(set(frequent)) < len(frequent), sorted(set().union(*collisions)))

    def count_categories(self, column: pd.Series) -> dict[str, int]:
        """Return the number of cells of each category, most frequent first."""
        codes, categories = self._factorize(column)
        counts: Counter[str] = Counter()
        for category, count in zip(categories, np.bincount(codes).tolist(), strict=True):
            counts[category] += count
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    def encode(self, column: pd.Series, categories: Sequence[str]) -> Array:
        """Return each cell's index in `categories`, or -1."""
        codes, values = self._factorize(column)
        lookup = {category: index for index, category in enumerate(categories)}
        return np.array([lookup.get(value, -1) for value in values], np.intp)[codes]

    def _factorize(self, column: pd.Series) -> tuple[Array, list[str]]:
        """Return each cell's index into a list of categories, and that list, which may repeat."""
        codes, spellings = _factorize_spellings(column)
        verbatim_values = set(self.verbatim_values)
        return codes, [
            text if text in verbatim_values else normalize_category(text, self.case_sensitive)
            for text in spellings
        ]


def _factorize_spellings(column: pd.Series) -> tuple[Array, list[str]]:
    values = column.array
    if isinstance(values, pd.Categorical):  # several times faster than its own `factorize`
        codes, used_codes = pd.factorize(values.codes)
        texts = values.categories.to_numpy(object)
        return codes, [
            str(texts[code]).strip() if code >= 0 else "" for code in used_codes.tolist()
        ]
    codes, distinct_values = column.factorize()
    spellings = [str(value).strip() for value in distinct_values.tolist()]
    is_missing = codes < 0
    if is_missing.any():
        codes = np.where(is_missing, len(spellings), codes)
        spellings.append("")
    return codes, spellings


@lru_cache(maxsize=_CACHED_SPELLINGS)
def normalize_category(spelling: str, case_sensitive: bool) -> str:
    """Return the category of a cell. Saved models store these strings, so the rule is fixed."""
    text = unicodedata.normalize("NFKC", spelling).strip()
    if _NUMERIC_CODE.fullmatch(text):
        return f"{float(text):.15g}"  # pandas reads 07 as 7, or as 7.0 beside a missing value
    folded = text.casefold().rstrip(".")
    if folded in PANDAS_MISSING_VALUES:
        return ""
    if len(folded) > _MAX_CODE_LENGTH or folded == "no":
        return folded
    return text if case_sensitive else text.upper()
