"""The parts of speed.py that time start-up, the command and the widgets."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import widgets
from common import blobs, noisy, row, seconds, table, verdict

from napari_fcm.engine import DEFAULT_METHOD, segment

SMALL_JOB = (
    "import numpy as np; from napari_fcm.engine import segment; "
    "x = np.random.default_rng(0).normal(np.arange(128) // 43, 0.2, (128, 128)); segment(x, 3)"
)


def python(*arguments, **environment):
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, check=True, capture_output=True
    )


def timed_command(files, out, method):
    """One run, into an empty folder: a second one would only resume."""
    start = time.perf_counter()
    python("-m", "napari_fcm", "segment", *files, "--out", out, "--clusters", "4", "--method", method)
    return time.perf_counter() - start


def startup(options):
    """Fresh processes, with the default method."""
    table("Process", "s", "Target")
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        python("-c", SMALL_JOB, NUMBA_CACHE_DIR=cache)
        first = time.perf_counter() - start
    for name, elapsed, limit in [
        ("First run, which compiles", first, 12),
        ("Import and segment 128²", seconds(lambda: python("-c", SMALL_JOB), 4), 1.5),
        ("napari-fcm --help", seconds(lambda: python("-m", "napari_fcm", "--help")), 0.5),
        ("napari-fcm segment --help", seconds(lambda: python("-m", "napari_fcm", "segment", "--help")), 0.5),
    ]:
        row(name, f"{elapsed:.2f}", f"{limit} {verdict(elapsed <= limit)}")


def interfaces(options):
    """One job through the API, the Segment widget (where there is a display) and the command.

    The command is timed whole, with start-up, reading, measuring and writing; and for each further file of a
    batch.
    """
    from napari_fcm.io import write_image

    jobs = {
        "128²": (noisy(blobs((128, 128))), "YX"),
        "2048²": (noisy(blobs((2048, 2048))), "YX"),
        "2048² RGB": (noisy(blobs((2048, 2048)), channels=3), "YXC"),
        "6500² uint16": (noisy(blobs((6500, 6500)), "uint16"), "YX"),
        "256³ float32": (noisy(blobs((256,) * 3), "float32"), "ZYX"),
        "500 frames": (noisy(blobs((500, 128, 128))), "TYX"),
    }
    methods = options.methods if len(options.methods) < 5 else [DEFAULT_METHOD, "fndfcm_p"]
    display = sys.platform != "linux" or "DISPLAY" in os.environ
    table("Input", "Method", "API, ms", "Widget, ms", "Command, ms", "Each further file, ms")
    for name, (image, axes) in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            files = [str(Path(folder, f"{number}.tif")) for number in range(4)]
            for file in files:
                write_image(file, image, axes=axes)
            for method in methods:
                api = seconds(functools.partial(segment, image, 4, method, axes=axes), 0.3)
                widget = (
                    widgets.run_beside_api(image, 2, method=method, axes=axes)["widget"]
                    if display
                    else float("nan")
                )
                one, four = (timed_command(files[:n], tempfile.mkdtemp(dir=folder), method) for n in (1, 4))
                row(name, method, *(f"{1000 * each:.0f}" for each in (api, widget, one, (four - one) / 3)))
