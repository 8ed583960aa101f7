"""`fit --examples`, and batches with its model."""

from pathlib import Path

import numpy as np
import pytest
from scipy import spatial

from napari_fcm import load_model, read_image, segment, write_image
from napari_fcm.batch import steps
from napari_fcm.engine import Image
from napari_fcm.io import Settings


@pytest.fixture
def marked():
    """Writes two images of 36 cells with bright walls, and returns examples for the first."""
    Path("images").mkdir()
    Path("examples").mkdir()
    for seed, name in enumerate("ba"):
        rng = np.random.default_rng(seed)
        seeds = np.indices((6, 6)).reshape(2, -1).T * 16 + 24 + rng.uniform(-2, 2, (36, 2))
        distance, nearest = spatial.KDTree(seeds).query(np.moveaxis(np.indices((128, 128)), 0, -1), 2)
        truth = (nearest[..., 0] + 1) * (distance[..., 0] < 13)
        walls = np.exp(-(np.diff(distance)[..., 0] ** 2) / 8)
        write_image(
            f"images/{name}.tif", rng.normal(100 + (truth > 0) * (40 + 80 * walls), 5).astype(np.uint16)
        )
    truth[85:], truth[:, 85:] = -1, -1
    return truth.astype(np.int16)


def test_a_batch_gives_the_objects_and_the_table_of_the_model(run, rows, marked):
    write_image("examples/a_examples.tif", marked)
    run("fit images --examples examples --out model.json")
    run("segment images --model model.json --out out")
    model, image = load_model("model.json"), read_image("images/b.tif").data
    assert np.array_equal(model.examples[0].to_array(), marked) and model.examples[1] is None
    result = segment(image, model=model)
    assert result.objects.max() == 36
    assert np.array_equal(read_image("out/b_objects.tif").data, result.objects)
    pixels = [int(row["pixels"]) for row in rows("out/objects.csv")][-36:]
    assert pixels == np.bincount(result.objects.ravel())[1:].tolist()
    again = steps.find_objects(Image(image, "YX"), result.labels, Settings(model=model, objects={}))
    assert again.table["pixels"].tolist() == pixels

    run("segment images --settings out/settings.json --min-size 270 --out large")
    kept = [int(row["pixels"]) for row in rows("large/objects.csv") if row["result"] == "b"]
    assert kept == [size for size in pixels if size >= 270] and 0 < len(kept) < 36
    run("segment images --model model.json --no-objects --out classes")
    assert not Path("classes/objects.csv").exists()


@pytest.mark.parametrize(
    ("unmarked", "stored", "meant"),
    [("65535", lambda m: m, lambda m: m), ("0", lambda m: m + 1, lambda m: m), ("none", abs, abs)],
)
def test_unsigned_examples_must_say_what_is_not_marked(run, marked, unmarked, stored, meant):
    write_image("examples/a.tif", stored(marked).astype(np.uint16))
    assert "--unmarked" in run("fit images --examples examples --out model.json", status=1)
    assert "no pixel holds 255" in run("fit images --examples examples --unmarked 255 -o m.json", status=1)
    run(f"fit images --examples examples --unmarked {unmarked} --out model.json")
    assert np.array_equal(load_model("model.json").examples[0].to_array(), meant(marked))
