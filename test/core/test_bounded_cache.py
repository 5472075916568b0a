"""`BoundedCache` keeps the latest entries."""

from concurrent.futures import ThreadPoolExecutor

from detpost_ros.core.bounded_cache import BoundedCache


def test_oldest_entries_are_evicted():
    cache = BoundedCache(3)
    assert [cache.store_entry(key, -key) for key in range(5)] == [0, -1, -2, -3, -4]
    assert cache == {2: -2, 3: -3, 4: -4}
    cache.capacity = 1
    cache.store_entry('last', None)
    assert cache == {'last': None}


def test_threads_share_a_cache():
    cache = BoundedCache(8)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(cache.store_entry, range(5000), range(5000))) == list(range(5000))
    assert len(cache) == 8
