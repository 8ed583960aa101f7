"""What `features` does where the `deep` extra is not installed. The network's own tests are in tests/deep."""

import subprocess
import sys

import pytest

from napari_fcm import fit


def test_bad_requests_say_what_to_do(scenes, monkeypatch):
    image, truth = scenes.cells(0)
    with pytest.raises(ValueError, match="features must be 'classic' or 'deep', not 'dino'"):
        fit(image, strokes=scenes.paint(truth), features="dino")
    with pytest.raises(ValueError, match="learned from strokes: give strokes"):
        fit(image, 2, features="deep")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r'pip install "napari-fcm\[deep\]"'):
        fit(image, strokes=scenes.paint(truth), features="deep")


def test_classic_strokes_load_neither_torch_nor_the_hubs_client():
    code = (
        "import sys, numpy, napari_fcm; image = numpy.arange(900.0).reshape(30, 30);"
        "napari_fcm.segment(image, strokes=1 + (image > 450));"
        "print(*{'torch', 'huggingface_hub'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8")
    assert done.returncode == 0 and not done.stdout.strip(), done.stderr
