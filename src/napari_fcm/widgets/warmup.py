"""Compiles the kernels ahead of the first Run. ``python -m napari_fcm.widgets.warmup`` does it now.

Compiling is pure Python, and on a thread it would make the viewer stutter. So another process fills numba's
cache, and a run takes from there whatever is ready.
"""

import atexit
import functools
import subprocess
import sys


@functools.cache
def compile_ahead() -> "subprocess.Popen[bytes] | None":
    """Start compiling, once for each process."""
    if getattr(sys, "frozen", False):  # There is no interpreter to start.
        return None
    try:
        process = subprocess.Popen(
            # -P keeps the current folder, which may hold anything, off the module path.
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError:  # The first run then compiles for itself.
        return None
    atexit.register(_end, process)
    return process


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    process.wait()


def main() -> None:
    """Do the usual jobs on tiny images, the commonest first."""
    import numpy as np

    from ..batch import Specimen, analyse
    from ..engine import segment
    from ..io import Settings

    for shape, axes, dtype in [
        ((64, 64), "YX", "uint16"),
        ((64, 64), "YX", "uint8"),
        ((64, 64), "YX", "float32"),
        ((64, 64, 3), "YXS", "uint8"),
        ((12, 64, 64), "ZYX", "uint16"),
    ]:
        rows, columns = np.indices(shape)[axes.index("Y") :][:2]
        discs = np.hypot(rows % 32 - 16, columns % 32 - 16) < 9
        image = np.random.default_rng(0).normal(60 + 100 * discs, 8).astype(dtype)
        analyse(Specimen(image, axes), Settings(objects={}))
    strokes = np.zeros((64, 64), np.uint8)
    strokes[16, 12:20], strokes[32] = 2, 1
    segment(image[0], 2, strokes=strokes)


if __name__ == "__main__":
    main()
