"""The cache that the fits of a sweep share."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from models._numeric.cache import (
    SharedCache,
    enable_shared_cache,
    get_shared_cache,
    hash_matrix,
    measure_bytes,
)


def test_shared_cache_retains_values_only_inside_the_context():
    assert get_shared_cache().get_or_compute("key", lambda: 1) == 1
    with enable_shared_cache() as outer:
        assert get_shared_cache().get_or_compute("key", lambda: 2) == 2
        with enable_shared_cache() as inner:
            assert inner is outer
        assert get_shared_cache().get_or_compute("key", lambda: 3) == 2
    assert get_shared_cache().get_or_compute("key", lambda: 4) == 4


def test_shared_cache_evicts_the_least_recently_used_value():
    cache = SharedCache(max_bytes=2000)
    first, second = (cache.get_or_compute(key, lambda: np.zeros(100)) for key in "ab")
    cache.get_or_compute("a", lambda: None)
    cache.get_or_compute("c", lambda: np.zeros(100))
    cache.get_or_compute("too large", lambda: np.zeros(1000))
    assert cache.total_bytes == 1600
    assert cache.get_or_compute("a", lambda: None) is first
    assert cache.get_or_compute("b", lambda: None) is not second


def test_shared_cache_computes_once_for_concurrent_threads():
    cache = SharedCache(max_bytes=2000)
    barrier = threading.Barrier(4)

    def get_value(_index):
        barrier.wait()
        return cache.get_or_compute("key", lambda: np.sort(np.ones(10**5))[:1].copy())

    with ThreadPoolExecutor(4) as executor:
        values = list(executor.map(get_value, range(4)))
    assert all(value is values[0] for value in values)


def test_shared_cache_retries_after_an_error():
    cache = SharedCache(max_bytes=2000)
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compute("key", lambda: 1 / 0)
    assert cache.get_or_compute("key", lambda: 1) == 1


def test_hash_matrix_depends_on_values_shape_and_dtype():
    X = np.eye(4)
    variants = [X, 2 * X, X.reshape(2, 8), X.view(np.int64), sparse.csr_array(X)]
    assert len({hash_matrix(variant) for variant in variants}) == len(variants)
    assert hash_matrix(np.asfortranarray(X)) == hash_matrix(X)


def test_measure_bytes_counts_each_nested_array_once():
    array = np.zeros(100_000)
    frame = pd.DataFrame({"x": np.ones(100_000)})
    value = SimpleNamespace(items=[array, {"same": array}], frame=frame)
    assert measure_bytes(value) == pytest.approx(1_600_000, rel=0.01)
    assert measure_bytes(sparse.csr_array(np.ones((1, 100_000)))) >= 1_200_000
