"""Progress, cancellation, threads and memory, for the code that runs the engine."""

from ._compute.cache import cache_folder
from ._compute.processes import start_python
from ._compute.progress import report, reporting
from ._compute.threads import serial, thread_count
from ._compute.watch import watched
from ._run.memory import available_bytes
