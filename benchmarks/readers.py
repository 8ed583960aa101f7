"""Each reader's processor time beside that of its library's plainest call, on a small file and a large one.

CZI and LIF files are made by the tests' writers. ND2, OIB and Imaris have no writer: give files as arguments.
"""

import argparse
import runpy
import tempfile
import time
from pathlib import Path

import czifile
import h5py
import liffile
import mrcfile
import nd2
import nibabel as nib
import numpy as np
import oiffile
import SimpleITK as sitk
import tifffile
import zarr
from common import row, seconds, table
from PIL import Image

from napari_fcm.io import read_image, write_image

TESTS = Path(__file__).resolve().parent.parent / "tests/io"
DICOM, INSTRUMENTS = (runpy.run_path(str(TESTS / f"test_{name}.py")) for name in ("dicom", "instruments"))


def write_slices(path, data):
    path.mkdir()
    for z, plane in enumerate(data):
        place = {"ImagePositionPatient": [0, 0, z], "ImageOrientationPatient": DICOM["AXIAL"]}
        DICOM["save"](
            path / f"{z}.dcm", plane, PixelSpacing=[1, 1], RescaleSlope=1, RescaleIntercept=-1024, **place
        )


def write_enhanced(path, data):
    DICOM["save"](path, data, PerFrameFunctionalGroupsSequence=[DICOM["frame"](z) for z in range(len(data))])


def read_itk(path):
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path
    return sitk.GetArrayFromImage(sitk.ReadImage(files))


def read_czi(path):
    with czifile.CziFile(str(path)) as file:
        return file.asarray()


def read_imaris(path):
    with h5py.File(path) as file:
        return [
            volume["Data"][()]
            for frame in file["DataSet/ResolutionLevel 0"].values()
            for volume in frame.values()
        ]


def write_picture(path, data):
    Image.fromarray((np.hstack(data[:16]) >> 4).astype("uint8")).save(path)


def write_volume(path, data):
    write_image(path, data, axes="ZYX", spacing=(2, 1, 1), unit="mm")


# Name: (how to write one, its library's own way to read it).
KINDS = {
    "imagej.tif": (write_volume, tifffile.imread),
    "a.ome.tif": (write_volume, tifffile.imread),
    "tiles.tif": (
        lambda p, d: tifffile.imwrite(p, d, tile=(128, 128), compression="zlib", photometric="minisblack"),
        tifffile.imread,
    ),
    "a.png": (write_picture, lambda path: np.asarray(Image.open(path))),
    "a.jpg": (write_picture, lambda path: np.asarray(Image.open(path))),
    "a.nii": (write_volume, lambda path: np.asarray(nib.load(path, mmap=False).dataobj)),
    "a.nii.gz": (write_volume, lambda path: np.asarray(nib.load(path).dataobj)),
    "a.nrrd": (write_volume, read_itk),
    "a.mha": (lambda path, data: sitk.WriteImage(sitk.GetImageFromArray(data), path), read_itk),
    "slices": (write_slices, read_itk),
    "enhanced.dcm": (write_enhanced, read_itk),
    "a.zarr": (write_volume, lambda path: zarr.open(path / "0")[:]),
    "a.mrc": (lambda path, data: mrcfile.write(path, data), mrcfile.read),
    "a.czi": (lambda p, d: INSTRUMENTS["czi"](p, [(plane, {"Z": z}) for z, plane in enumerate(d)]), read_czi),
    "a.lif": (lambda p, d: INSTRUMENTS["lif"](p, [("a", d, [(3, 1), (2, 1), (1, 1)])]), liffile.imread),
}
OTHERS = {".nd2": nd2.imread, ".oib": oiffile.imread, ".ims": read_imaris}


def compare(path, label, theirs):
    calls = (
        lambda: np.asarray(read_image(path, series=0).data),
        lambda: read_image(path, series=0, lazy=True).data.compute(),
        lambda: theirs(path),
    )
    row(path.name, label, *(f"{1e3 * seconds(call, 0.5, time.process_time):.1f}" for call in calls))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--only", default="", help="a part of the names of the kinds to time")
    arguments = parser.parse_args()
    table("File", "Shape", "Ours, ms", "Lazily, ms", "Library, ms")
    for shape in (2, 256, 256), (200, 512, 512):
        data = np.random.default_rng(0).poisson(300, shape).astype("uint16")
        for name, (write, theirs) in KINDS.items():
            if arguments.only in name:
                with tempfile.TemporaryDirectory() as folder:
                    write(path := Path(folder, name), data)
                    compare(path, shape, theirs)
    for path in arguments.files:
        compare(path, read_image(path, series=0, lazy=True).data.shape, OTHERS[path.suffix.lower()])


if __name__ == "__main__":
    main()
