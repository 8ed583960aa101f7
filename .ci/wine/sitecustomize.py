"""Runs at the start of each Python under Wine.

There an asyncio loop, such as zarr's, now and then misses the signal that wakes it, and waits for ever. So it
looks for work at least every 10 ms.
"""

from asyncio.windows_events import IocpProactor

_select = IocpProactor.select
IocpProactor.select = lambda self, timeout=None: _select(
    self, 0.01 if timeout is None else min(timeout, 0.01)
)
