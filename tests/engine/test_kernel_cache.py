"""The cache of compiled kernels, as fresh processes see it. The kernels here are small ones of their own."""

import json
import os
import shutil
import subprocess
import sys

import pytest

SOURCES = {
    "numbers_used": "OFFSET = 100\nUNUSED = 1\n",
    "helpers": """
import numpy as np
from numba.extending import register_jitable
from napari_fcm.engine._compute.jit import kernel
import numbers_used

TABLE = np.array([10, 20])

@register_jitable
def inlined(x):
    return x + TABLE[0]

@kernel
def inner(x):
    return inlined(x) * 2 + numbers_used.OFFSET

@kernel
def unrelated(x):
    return -x
""",
    "callers": """
from helpers import inner
from napari_fcm.engine._compute.jit import kernel

@kernel
def middle(x):
    return inner(x)

@kernel
def outer(x):
    return middle(x) + 1
""",
}
REPORT = """
import json
from callers import middle, outer
from helpers import inner, unrelated
values = [{calls}]
print(json.dumps([values, [k.__name__ for k in (outer, middle, inner, unrelated) if k.stats.cache_misses]]))
"""
CHAIN = ["outer", "middle", "inner"]


class Project:
    def __init__(self, folder):
        self.code, self.cache = folder / "code", folder / "cache" / "napari-fcm"

    def start(self, calls="outer(1), unrelated(1)", before="", **environment):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(self.cache.parent)} | environment
        command = [sys.executable, "-B", "-c", before + REPORT.format(calls=calls)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(command, cwd=self.code, env=environment, text=True, **pipes)

    def run(self, *arguments, **options):
        """The values of the calls, and the names of the kernels that had to be compiled."""
        return finish(self.start(*arguments, **options))

    def edit(self, module, old, new):
        """The file keeps its date."""
        path = self.code / f"{module}.py"
        text, status = path.read_text(), path.stat()
        assert old in text
        path.write_text(text.replace(old, new))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def finish(process):
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return tuple(json.loads(output))


@pytest.fixture(scope="module")
def compiled_once(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("kernels"))
    project.code.mkdir()
    for name, source in SOURCES.items():
        (project.code / f"{name}.py").write_text(source)
    assert project.run() == ([123, -1], [*CHAIN, "unrelated"])
    return project.code.parent


@pytest.fixture
def project(compiled_once, tmp_path):
    """A copy in another folder, with its cache."""
    return Project(shutil.copytree(compiled_once, tmp_path / "copy", copy_function=shutil.copy))


def test_new_dates_folders_comments_and_unused_constants_compile_nothing(project):
    project.edit("helpers", "TABLE = ", "# A comment moves every line.\nTABLE = ")
    project.edit("numbers_used", "UNUSED = 1", "UNUSED = 2")
    assert project.run() == ([123, -1], [])


@pytest.mark.parametrize(
    ("module", "old", "new", "value"),
    [
        ("helpers", "* 2", "* 3", 134),
        ("helpers", "x + TABLE", "x - TABLE", 83),
        ("helpers", "[10, 20]", "[11, 20]", 125),
        ("numbers_used", "100", "200", 223),
    ],
    ids=["kernel", "inlined helper", "array", "constant of another module"],
)
def test_an_edit_compiles_the_callers_again_and_no_other_kernel(project, module, old, new, value):
    project.edit(module, old, new)
    assert project.run() == ([value, -1], CHAIN)


def test_named_tuples_with_their_fields_in_another_order_do_not_share_code(project):
    (project.code / "pairs.py").write_text(
        "from collections import namedtuple\nfrom helpers import kernel\n"
        "Pair = namedtuple('Pair', 'a b')\n@kernel\ndef first(pair):\n    return pair.a\n"
    )
    assert project.run("first(Pair(1, 2))", "from pairs import *")[0] == [1]
    project.edit("pairs", "a b", "b a")
    assert project.run("first(Pair(1, 2))", "from pairs import *")[0] == [2]


def test_a_constant_that_changes_while_a_program_runs_does_not_reach_the_cache(project):
    project.edit("callers", "+ 1", "+ 2")
    project.run("outer(1.0)", "import helpers, numbers_used; helpers.inner(1.0); numbers_used.OFFSET = 200")
    project.edit("numbers_used", "100", "200")
    assert project.run("outer(1.0)")[0] == [224]


def test_code_with_bounds_checks_is_kept_apart(project):
    other = "0" if os.environ.get("NUMBA_BOUNDSCHECK") == "1" else "1"
    assert project.run("unrelated(1)", NUMBA_BOUNDSCHECK=other) == ([-1], ["unrelated"])


def test_damaged_files_are_compiled_and_written_again(project):
    inner, middle, outer, unrelated = sorted(project.cache.iterdir())
    outer.write_bytes(unrelated.read_bytes())
    middle.write_bytes(middle.read_bytes()[:1000])
    content = bytearray(inner.read_bytes())
    content[500] ^= 1
    inner.write_bytes(content)
    unrelated.write_bytes(b"")
    assert project.run() == ([123, -1], [*CHAIN, "unrelated"])
    assert project.run() == ([123, -1], [])


def test_two_first_runs_at_once_keep_each_signature_with_its_code(project):
    shutil.rmtree(project.cache)
    calls = ["outer(1)", "outer(0.25)", "outer(1j).imag"]
    ready = "import callers; print(flush=True); input()"
    processes = [project.start(", ".join(order), ready) for order in (calls, calls[::-1])]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [finish(process)[0] for process in processes] == [[123, 121.5, 2], [2, 121.5, 123]]
    assert project.run(", ".join(calls)) == ([123, 121.5, 2], [])
    assert len(list(project.cache.iterdir())) == len(calls) * len(CHAIN)


def test_a_cache_that_cannot_be_written_fails_nothing(project):
    shutil.rmtree(project.cache)
    project.cache.touch()
    assert project.run("unrelated(1)") == ([-1], ["unrelated"])


def test_a_full_cache_loses_its_least_used_files_and_nobody_elses(project):
    used = next(project.cache.glob("unrelated-*"))
    stale = [project.cache / f"old-{'0' * 32}.kernel{ending}" for ending in ("", ".0123abcd")]
    foreign = [project.cache / name for name in (f"{used.stem} - Copy.kernel", f"mine-{'0' * 32}.kernel")]
    for path in *stale, foreign[0]:
        shutil.copy(used, path)
    foreign[1].write_text("My notes")
    for age, path in enumerate([*stale, *foreign, used]):
        if path == stale[0]:
            os.truncate(path, 2**28)
        os.utime(path, (1e9 - age * 10, 1e9 - age * 10))
    assert project.run("unrelated(1), unrelated(0.5)") == ([-1, -0.5], ["unrelated"])
    assert [path.exists() for path in (*stale, *foreign, used)] == [False, False, True, True, True]
