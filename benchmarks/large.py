"""Segment uint16 OME-Zarr volumes to OME-Zarr, and report the time, peak memory and voxel rate.

    python benchmarks/large.py                     # 0.8 and 8 GiB; needs about 8 GiB of disk
    python benchmarks/large.py --gib 0.02 --methods fcm

The volume repeats a noisy three-class block. Each figure is taken in a process of its own:

- "command": `napari-fcm segment`, from disk to disk with its measurements; wall time and peak memory.
- "chunked": fitting and labelling a volume of the same shape and content, whose chunks are served from
  memory, uncompressed, and whose labels are counted and dropped: the rate apart from reading and writing.
- "in memory": `segment` on the block, as a NumPy array.
"""

import argparse
import math
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from napari_fcm.engine import DEFAULT_METHOD, segment

CHUNK = 128
BLOCK = (256, 384, 384)
CLASSES = 3


def volume_shape(gib):
    """Nearly a cube, of whole chunks."""
    chunks = max(1, gib * 2**30 / 2 / CHUNK**3)
    side = max(1, round(chunks ** (1 / 3)))
    return max(1, round(chunks / side**2)) * CHUNK, side * CHUNK, side * CHUNK


def block(shape):
    """A noisy block and its truth. Its structures run on smoothly where it is repeated."""
    lengths = tuple(map(min, BLOCK, shape))
    z, y, x = (np.float32(axis * 2 * np.pi / CHUNK) for axis in np.ogrid[*map(slice, lengths)])
    field = np.sin(x) * np.cos(y) + np.sin(y) * np.cos(z) + np.sin(z) * np.cos(x)
    truth = 1 + (field > -0.2).astype(np.uint8) + (field > 0.8)
    noise = np.random.default_rng(0).standard_normal(lengths, np.float32)
    return (truth * np.float32(1000) + 1000 + 250 * noise).astype(np.uint16), truth


def served_from_memory(shape):
    """A zarr array whose chunks all point at those of one block."""
    import zarr

    image, buffers = block(shape)[0], {}
    array = zarr.create_array(buffers, shape=shape, chunks=(CHUNK,) * 3, dtype=np.uint16, compressors=None)
    array[*map(slice, image.shape)] = image
    key = array.metadata.encode_chunk_key
    for index in np.ndindex(array.cdata_shape):
        buffers[key(index)] = buffers[
            key(tuple(i % (n // CHUNK) for i, n in zip(index, image.shape, strict=True)))
        ]
    return array


def write_volume(path, shape):
    import dask.array as da

    from napari_fcm.io import write_image

    write_image(path, da.from_zarr(served_from_memory(shape)), spacing=(1, 1, 1), unit="µm")


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def in_memory(shape, method):
    image = block(shape)[0]
    return image.size / min(timed(lambda: segment(image, CLASSES, method).labels) for _ in range(2))


def chunked(shape, method):
    import dask.array as da

    def label(array):
        da.count_nonzero(segment(array, CLASSES, method).labels).compute()

    label(served_from_memory((CHUNK,) * 3))  # Loads the kernels.
    array = served_from_memory(shape)
    return array.size / timed(lambda: label(array))


def command(path, out, method):
    """Seconds, peak bytes, and the accuracy in the volume's first block."""
    from napari_fcm.cli import main
    from napari_fcm.io import read_image

    line = [
        "segment",
        str(path),
        "--out",
        str(out),
        "--clusters",
        str(CLASSES),
        "--method",
        method,
        "--quiet",
    ]
    seconds = timed(lambda: main(line, standalone_mode=False))
    peak = peak_bytes()
    labels = read_image(out / "volume_labels.zarr").data
    truth = block(labels.shape)[1]
    return seconds, peak, float((labels[*map(slice, truth.shape)].compute() == truth).mean())


def peak_bytes():
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--gib", type=float, nargs="+", default=[0.8, 8], help="sizes of the volume")
    parser.add_argument("--methods", nargs="+", default=list(dict.fromkeys([DEFAULT_METHOD, "fndfcm_p"])))
    parser.add_argument(
        "--scratch", type=Path, help="a folder on a real disk (default: the temporary folder)"
    )
    options = parser.parse_args()
    print(
        "| GiB | Method | Command, s | s per GiB | Peak memory, GiB | Chunked, Mvoxel/s "
        "| In memory, Mvoxel/s | Ratio | Accuracy |\n" + "|---" * 9 + "|"
    )
    for gib in options.gib:
        shape = volume_shape(gib)
        size = 2 * math.prod(shape) / 2**30
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            path = Path(folder, "volume.zarr")
            apart(write_volume, path, shape)
            for method in options.methods:
                reference = apart(in_memory, shape, method)  # First, so that it pays for any compiling.
                rate = apart(chunked, shape, method)
                seconds, peak, accuracy = apart(command, path, Path(folder, method), method)
                print(
                    f"| {size:.2f} | `{method}` | {seconds:.1f} | {seconds / size:.1f} | {peak / 2**30:.2f} "
                    f"| {rate / 1e6:.1f} | {reference / 1e6:.1f} | {rate / reference:.2f} | {accuracy:.4f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
