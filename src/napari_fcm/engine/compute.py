"""Progress, cancellation, threads and memory, for the code that runs the engine."""

from ._compute.cache import cache_folder
from ._compute.processes import start_python
from ._compute.progress import report, reporting
from ._compute.threads import serial, thread_count
from ._compute.watch import watched
from ._run.memory import available_bytes

__all__ = [
    "available_bytes",
    "cache_folder",
    "report",
    "reporting",
    "serial",
    "start_python",
    "thread_count",
    "watched",
]
