"""What only a fresh process can show: imports, forks, read-only installs and the check of bounds."""

import os
import shutil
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
    done = python("-c", code + JOB + "print(run('fcm'))")
    assert done.stdout.split() == ["1.5"]
    assert done.stderr.count("compiling") == 1 and "set NUMBA_CACHE_DIR" in done.stderr


def test_other_dtypes_and_memory_layouts_need_no_more_compiled_code():
    code = """
import gc, warnings
from numba.extending import is_jitted
from napari_fcm.engine import METHODS
warnings.simplefilter("ignore")
small = np.rint(100 * image[:40, 280:320] + 80)
def compiled_after(*conversions):
    for method in METHODS:
        for x in small, np.dstack([small] * 3), np.stack([small] * 5):
            for convert in conversions:
                mask = None if x.ndim == 3 else convert(x) > 70
                segment(convert(x), 2, method, mask=mask, correction=True).memberships
    return sum(len(each.signatures) for each in gc.get_objects() if is_jitted(each))
print(compiled_after(np.uint16, np.float32), compiled_after(lambda x: x.astype(">i4", order="F"), np.float64))
"""
    before, after = map(int, python("-c", JOB + code).stdout.split())
    assert after == before > 0


def test_checking_bounds_finds_a_wrong_index_and_names_the_kernels_that_no_test_runs(tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_one.py").write_text("""
import numpy as np, pytest
from napari_fcm.engine._compute import fastmath, ranks
def test_one():
    assert fastmath.exp(np.float32(0)) == 1
    with pytest.raises(IndexError):
        ranks.quantile(np.ones(9, "f4"), np.ones(9, "f4")[:8], 0.5)
""")
    command = [sys.executable, "-m", "pytest", "-q", "--check-bounds", "--numprocesses=1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    unused = {line.split(".", 3)[-1] for line in done.stdout.splitlines() if "no test runs" in line}
    assert done.returncode == 1 and "1 passed" in done.stdout, done.stdout
    assert "fastmath.log" in unused and not {"fastmath.exp", "fastmath.exp2", "ranks.quantile"} & unused
