import functools
import pickle

from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr.runtime.lru import Lru


@given(st.lists(st.integers(0, 5), min_size=10))
def test_it_forgets_as_the_standard_cache_does(keys):
    cache, standard, misses = Lru(3), functools.lru_cache(3)(str), 0
    for key in keys:
        misses += key not in cache
        assert (cache.get(key) or cache.put(key, str(key))) == standard(key)
        assert misses == standard.cache_info().misses


def test_a_value_that_is_too_large_displaces_only_its_own_predecessor():
    cache = Lru(10)
    for key in "ab":
        cache.put(key, "old", 5)
    assert cache.put("a", "large", 11) == "large"
    assert (cache.get("a"), cache.get("b"), cache.size) == (None, "old", 5)


def test_shrinking_lets_the_oldest_go_and_a_pickle_holds_none():
    cache = Lru(10)
    for key in "abc":
        cache.put(key, key, 3)
    cache.resize(6)
    assert [key in cache for key in "abc"] == [False, True, True]
    copy = pickle.loads(pickle.dumps(cache))
    assert (copy.limit, copy.size, copy.get("c")) == (6, 0, None)
