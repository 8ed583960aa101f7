"""`Cache`: keeps the results of slow steps from one stroke to the next."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Cache:
    """The `size` values that were used most recently, one for each key. Threads may share it.

    Examples
    --------
    >>> cache = Cache()
    >>> cache.get("sum", lambda: 1 + 1), cache.get("sum", lambda: 0), cache.get("sum", lambda: 0, version=2)
    (2, 2, 0)
    """

    def __init__(self, size: int = 64) -> None:
        self._size = size
        self._entries: dict[Hashable, tuple[object, Any]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Cache, (self._size,)  # A copy starts empty.

    def get(self, key: Hashable, make: Callable[[], T], version: object = None) -> T:
        """The value under `key`, if it was made for an equal `version`. Otherwise ``make()`` replaces it.

        The old value is released first, so two versions of a large value never need memory together.
        """
        with self._lock:
            entry = self._entries.pop(key, None)
            if entry is not None and entry[0] == version:
                self._entries[key] = entry
                return entry[1]
            del entry
        value = make()
        with self._lock:
            self._entries[key] = version, value
            if len(self._entries) > self._size:
                del self._entries[next(iter(self._entries))]
        return value

    def keep_only(self, *keys: Hashable) -> None:
        """Release every other value."""
        with self._lock:
            self._entries = {key: entry for key, entry in self._entries.items() if key in keys}
