"""What only a fresh process can show: imports, forks, bounds checks and read-only installs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

JOB = """
import numpy as np
from napari_fcm.engine import segment
image = np.random.default_rng(0).normal(np.arange(600) // 300, 0.1, (600, 600))
def run(method="fcm_s"):
    return float(segment(image, 2, method).labels.mean())
"""


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        encoding="utf-8",
        timeout=1500,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def test_the_engine_loads_no_viewer_or_file_format_and_declarations_load_no_compiler():
    loaded = "import sys; print(*{name.split('.')[0] for name in sys.modules})"
    declared = python("-c", "from napari_fcm.engine import METHODS, NOISE_PARAMETERS, segment;" + loaded)
    assert not {"numba", "scipy", "dask"} & set(declared.stdout.split())
    used = python("-c", JOB + "run('auto'); from napari_fcm.engine import *\n" + loaded)
    assert not {"napari", "qtpy", "PyQt6", "magicgui", "tifffile", "nibabel"} & set(used.stdout.split())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_call_after_a_fork():
    code = """
import multiprocessing
before = run()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(before, *pool.map_async(run, ["fcm_s"] * 2).get(300))
"""
    assert python("-c", JOB + code).stdout.split() == ["1.5"] * 3


def test_nowhere_to_cache_and_the_first_run_says_why_it_waits():
    # numba tries a folder by making a temporary file in it. Root may write anywhere, so that is what must
    # fail.
    code = """
import tempfile
def refuse(*args, **kwargs):
    raise PermissionError
tempfile.TemporaryFile = refuse
"""
    check = (
        "from napari_fcm.engine.solvers.histogram import _count; print(run('fcm'), _count.stats.cache_path)"
    )
    done = python("-c", code + JOB + check)
    assert done.stdout.split() == ["1.5", "None"]
    assert done.stderr.count("compiling") == 1


def test_new_dtypes_and_shapes_compile_nothing():
    code = """
from napari_fcm.engine import METHODS
import gc, warnings
from numba.core.registry import CPUDispatcher
warnings.simplefilter("ignore")
small = (100 * image[:40, 280:320] + 50)
images = small, small.astype(">u2").T, np.dstack([small] * 3), np.stack([small] * 5).astype("f4"), small[:1]
for method in METHODS:
    for x in images:
        segment(x, 2, method, mask=None if x.ndim == 3 else x > 40, correction=True).memberships
print(*[k.py_func.__name__ for k in gc.get_objects() if isinstance(k, CPUDispatcher) and len(k.signatures) > 1
        and k.py_func.__name__.startswith("_") and k.py_func.__module__.startswith("napari_fcm")])
"""
    assert python("-c", JOB + code).stdout.split() == []


def test_kernels_stay_in_bounds(tmp_path):
    tests = Path(__file__).parent / "engine"
    chosen = "tiny or one_pixel or colour or volume or consistent or outside_the_mask or most_classes"
    files = str(tests / "test_inputs.py"), str(tests / "test_properties.py")
    done = python(
        "-m", "pytest", "-q", *files, "-k", chosen, NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path)
    )
    assert " passed" in done.stdout
