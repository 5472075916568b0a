"""A dictionary that evicts its oldest entries."""

import threading
from typing import TypeVar

Key = TypeVar('Key')
Value = TypeVar('Value')

_lock = threading.Lock()  # entries are stored rarely, so all caches can share one


class BoundedCache(dict[Key, Value]):
    """Holds the last `capacity` entries. Lookups are a plain dict's, and threads may share it."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def store_entry(self, key: Key, value: Value) -> Value:
        """Store `value` under `key`, evict the oldest entries if needed, and return `value`."""
        with _lock:
            self[key] = value
            while len(self) > self.capacity:
                del self[next(iter(self))]
        return value
