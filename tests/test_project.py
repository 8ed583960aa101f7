"""The project as a whole: the docs, and installs outside the checkout."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import napari_fcm

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_examples(page)], ids=lambda page: page.name
)
def test_examples_in_the_docs_run(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text("\n".join(python_examples(page)), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-X", "utf8", script], cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr


def test_the_reference_pages_are_current():
    for path, page in runpy.run_path(str(ROOT / "scripts/make_reference.py"))["PAGES"].items():
        assert path.read_text(encoding="utf-8") == page(), "run python scripts/make_reference.py"


def test_the_docs_build_without_a_broken_link(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_runs_when_installed_outside_the_checkout(source, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    pip, target = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT], check=True)
        requirement = str(next(tmp_path.glob("*.whl")))
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-build-isolation", "--target", target, requirement], check=True
    )
    code = (
        "import napari_fcm, npe2; from napari_fcm.engine import segment;"
        "manifest = npe2.PluginManifest.from_distribution('napari-fcm');"
        "labels = segment([[1, 9]], 2, 'fcm').labels;"
        "print(napari_fcm.__file__, len(manifest.contributions.commands) > 18, *labels[0])"
    )
    environment = os.environ | {"PYTHONPATH": str(target)}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8"
    )
    assert done.stdout.split() == [str(target / "napari_fcm/__init__.py"), "True", "1", "2"], done.stderr


def test_the_citation_names_this_version():
    assert f"\nversion: {napari_fcm.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
