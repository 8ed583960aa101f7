"""What each further 512² file of a batch costs, with objects, measurements and the page, beside the API.

The API's job is `segment`, `split_objects` and `measure_objects` on an array that is in memory. The command
runs in this process, warm, on few files and on many; the difference leaves out what it costs once.
"""

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from common import parser, row, table, verdict
from rival import crops, nuclei

from napari_fcm.cli import main as command
from napari_fcm.engine import measure_objects, segment, split_objects

FEW, MANY, TARGET = 4, 44, 2


def clocks(function):
    """The least wall-clock and processor time of three calls."""
    times = []
    for _ in range(3):
        start = np.array([time.perf_counter(), time.process_time()])
        function()
        times.append([time.perf_counter(), time.process_time()] - start)
    return np.min(times, axis=0)


def api(image):
    return measure_objects(split_objects(segment(image, 2).labels == 2, image), image)


def main():
    options = parser(__doc__).parse_args()
    images = list(itertools.islice(crops(nuclei(options.data), 512), MANY))
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, f"{number:02}.tif")) for number in range(MANY)]
        for file, image in zip(files, images, strict=True):
            tifffile.imwrite(file, image)

        def batch(count):
            line = ["segment", *files[:count], "--objects", "-q", "--out", tempfile.mkdtemp(dir=folder)]
            command(line, standalone_mode=False)

        batch(FEW)  # Compile outside the clock.
        further = clocks(lambda: batch(MANY)) - clocks(lambda: batch(FEW))
    whole = clocks(lambda: list(map(api, images[FEW:])))
    alone = clocks(lambda: [segment(image, 2).labels for image in images[FEW:]])
    table("Clock", "`segment` alone, ms", "API, ms", "Each further file, ms", "Over the API", "Target")
    for index, name in enumerate(["Wall", "Processor"]):
        times = (f"{1000 * each[index] / (MANY - FEW):.1f}" for each in (alone, whole, further))
        ratio = further[index] / whole[index]
        row(name, *times, f"{ratio:.2f}", f"{TARGET} {verdict(ratio <= TARGET)}")


if __name__ == "__main__":
    main()
