"""TF-IDF of words and word pairs. Terms are hashed, so the fitted state is two arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xxhash
from scipy import sparse

from models._numeric.cache import get_shared_cache
from models.base import Array

# Saved models store hashes of terms, so these three are fixed.
HASH_COUNT = 1 << 22
TOKEN_PATTERN = r"\w+(?:'\w+)?|[!?]"
MAX_TERM_WORDS = 2

MIN_DOCUMENT_COUNT = 2
MAX_TERMS = 100_000
MIN_DISTINCT_TEXTS = 20
MIN_MEAN_WORDS = 2
_INSPECTED_TEXTS = 200


@dataclass(frozen=True)
class TfIdf:
    """Weights (1 + log count) · idf, with each row scaled to unit length."""

    term_hashes: Array  # sorted
    idf: Array

    @classmethod
    def from_counts(cls, counts: sparse.csr_matrix) -> Self:
        """Select and weight the terms of the training documents."""
        hashes, document_counts = np.unique(counts.indices, return_counts=True)
        frequent = np.sort(np.argsort(-document_counts, kind="stable")[:MAX_TERMS])
        kept = frequent[document_counts[frequent] >= MIN_DOCUMENT_COUNT]
        idf = 1 + np.log((1 + counts.shape[0]) / (1 + document_counts[kept]))
        return cls(hashes[kept], idf)

    def transform(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """Return documents × terms from the output of `count_terms`."""
        from sklearn.preprocessing import normalize

        X = counts[:, self.term_hashes]
        X.data = (1 + np.log(X.data)) * self.idf[X.indices]
        return normalize(X, copy=False)


def has_several_words(column: pd.Series) -> bool:
    """Return whether the column has many distinct values, of several words on average."""
    texts = column.dropna().unique()
    if len(texts) <= MIN_DISTINCT_TEXTS:
        return False
    word_counts = [len(str(text).split()) for text in texts[:_INSPECTED_TEXTS]]
    return bool(np.mean(word_counts) >= MIN_MEAN_WORDS)


def count_terms(column: pd.Series) -> sparse.csr_matrix:
    """Return documents × hashes.

    The folds of a categorical column share its list of texts, and so one cached tokenization.
    """
    from sklearn.feature_extraction.text import HashingVectorizer

    values = pd.Categorical(column.array)
    cache = get_shared_cache()
    if not cache.is_enabled:
        values = values.remove_unused_categories()
    texts = [*map(str, values.categories.tolist()), ""]  # the code -1 selects the last
    vectorizer = HashingVectorizer(
        token_pattern=TOKEN_PATTERN,
        ngram_range=(1, MAX_TERM_WORDS),
        n_features=HASH_COUNT,
        alternate_sign=False,
        norm=None,
    )
    lengths = tuple(map(len, texts))
    digest = xxhash.xxh3_128_hexdigest("".join(texts).encode(errors="replace"))
    counts = cache.get_or_compute(("terms", digest, lengths), lambda: vectorizer.transform(texts))
    return counts[values.codes.astype(np.intp)]
