"""Every command in the guides to batches runs as it is printed."""

import re
import shlex
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_fcm.io import save_settings

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.fixture
def follow(run):
    def follow(page):
        blocks = re.findall(r"^```sh\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
        commands = [shlex.split(line, comments=True) for line in "".join(blocks).splitlines()]
        for program, *arguments in commands:
            assert program == "napari-fcm"
            run("", *arguments)
        return {words[1] for words in commands}

    return follow


def save(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(data, np.eye(4)), path)


def test_the_guide_to_batches(follow, scene, plate, rows):
    image, truth = scene()
    for folder in "plate1", "references", "strokes":
        Path(folder).mkdir()
    for stem, path in {"a": "plate1/a.tif", "b": "plate1/b.tif", "extra": "extra.tif"}.items():
        tifffile.imwrite(path, image)
        Image.fromarray(truth).save(f"references/{stem}_truth.png")
    Image.fromarray(truth).save("a_truth.png")
    Image.fromarray(truth * (np.arange(24) == 12)[:, None]).save("strokes/a_strokes.png")
    save("t1.nii.gz", scene((6, 24, 32))[0])
    save_settings("nuclei.json", {"method": "fndfcm_p", "n_clusters": 2})
    plate("screen/taxol")

    assert follow("batches.md") == {"segment", "fit", "measure", "methods", "evaluate", "noise"}
    assert [float(row["accuracy"]) > 0.99 for row in rows("scores.csv")] == [True] * 3
    assert len(rows("edited.csv")) == len(rows("cells/objects.csv")) == 12
    assert nib.load("t1_noisy.nii.gz").shape == (6, 24, 32)


def test_the_guide_to_a_cohort(follow, rows):
    truth = np.broadcast_to(np.arange(30) // 10, (12, 24, 30))
    mask = (np.indices(truth.shape)[0] > 1).astype("u1")
    for seed, subject in enumerate(["sub-01", "sub-02"]):
        noise = np.random.default_rng(seed).normal(0, 8, (2, *truth.shape))
        t1, flair = (np.array([[100, 300, 500], [80, 400, 300]])[:, truth] + noise).astype("f4")
        for contrast, other, data in ("T1w", "T1", t1), ("FLAIR", "FLAIR", flair):
            save(f"study/{subject}/anat/{subject}_{contrast}.nii.gz", data)
            save(f"scans/s{seed}_{other}.nii.gz", data)
        save(f"study/derivatives/synthstrip/{subject}/anat/{subject}_desc-brain_mask.nii.gz", mask)
        save(f"scans/s{seed}_mask.nii.gz", mask)
        save(f"priors/{subject}_T1w_priors.nii.gz", 0.1 + 0.7 * np.eye(3, dtype="f4")[truth])
    Path("study/dataset_description.json").write_text("{}")

    follow("mr-cohort.md")
    for folder in "volumes", *(f"study/derivatives/{name}" for name in ("fcm", "both", "atlas", "named")):
        table = rows(f"{folder}/measurements.csv")
        assert [float(row["volume"]) for row in table] == pytest.approx([2400] * 6, 0.02)
    assert [row["class"] for row in table[:3]] == ["CSF", "GM", "WM"]


def test_the_guide_to_positive_cells(follow, cells, rows):
    Path("plate").mkdir()
    for seed, (well, stain) in enumerate({"A01": 0, "A02": 0, "B01": 600}.items()):
        for name, image in zip(["DNA", "PH3"], cells(9, stain, seed), strict=True):
            tifffile.imwrite(f"plate/{well}_{name}.tif", image)
    follow("positive-cells.md")
    assert [row["positive_percent"] for row in rows("results/images.csv")] == ["0.0", "0.0", "100.0"]
