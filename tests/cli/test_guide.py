"""Every command in the guide to batches runs as it is printed."""

import re
import shlex
from pathlib import Path

import nibabel as nib
import numpy as np
import tifffile
from PIL import Image

from napari_fcm.io import save_settings

GUIDE = Path(__file__).resolve().parents[2] / "docs/batches.md"


def test_the_commands_in_the_guide_run(run, scene, rows):
    image, truth = scene()
    for folder in "plate1", "references":
        Path(folder).mkdir()
    for stem, path in {"a": "plate1/a.tif", "b": "plate1/b.tif", "extra": "extra.tif"}.items():
        tifffile.imwrite(path, image)
        Image.fromarray(truth).save(f"references/{stem}_truth.png")
    Image.fromarray(truth).save("a_truth.png")
    nib.save(nib.Nifti1Image(scene((6, 24, 32))[0], np.eye(4)), "t1.nii.gz")
    save_settings("nuclei.json", {"method": "fndfcm_p", "n_clusters": 2})

    blocks = re.findall(r"^```sh\n(.*?)^```", GUIDE.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    commands = [shlex.split(line, comments=True) for line in "".join(blocks).splitlines()]
    assert {words[1] for words in commands} == {"segment", "methods", "evaluate", "noise"}
    for program, *arguments in commands:
        assert program == "napari-fcm"
        run("", *arguments)
    assert [float(row["accuracy"]) > 0.99 for row in rows("scores.csv")] == [True] * 3
    assert nib.load("t1_noisy.nii.gz").shape == (6, 24, 32)
