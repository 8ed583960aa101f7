"""Writes a folder of results as a BIDS derivative dataset, which pybids and other BIDS tools can index."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from .. import __version__
from .bids import parse
from .items import Item
from .ledger import Ledger

#: For each kind of output, what is added to its ``desc`` entity, and the end of its name.
_NAMES = {
    "settings": ("", "dseg.json"),
    "class_names": ("", "dseg.tsv"),
    "memberships_sidecar": ("Memberships", "probseg.json"),
    "fractions_sidecar": ("Fractions", "probseg.json"),
    "bias_sidecar": ("Bias", "{suffix}.json"),
    "corrected_sidecar": ("Corrected", "{suffix}.json"),
    "memberships": ("Memberships", "probseg.nii.gz"),
    "fractions": ("Fractions", "probseg.nii.gz"),
    "bias": ("Bias", "{suffix}.nii.gz"),
    "corrected": ("Corrected", "{suffix}.nii.gz"),
    "overlay": ("", "overlay.png"),
    "rois": ("", "rois.zip"),
    "geojson": ("", "objects.geojson"),
    "mask_sidecar": ("Brain", "mask.json"),
    "mask": ("Brain", "mask.nii.gz"),
    "objects": ("Objects", "dseg.nii.gz"),
    "labels": ("", "dseg.nii.gz"),
}
_NOT_IN_BIDS = ("*.csv", "*.html", "settings*.json", "*_overlay.png", "*_rois.zip", "*_objects.geojson")


def is_derivative(folder: Path) -> bool:
    return "derivatives" in folder.resolve().parts


def derivative_names(item: Item, stem: str, kinds: list[str]) -> dict[str, str]:
    """The paths of these outputs and of their sidecars, in the order of their publication."""
    entities, suffix = parse(item.stem)
    folders = [f"{key}-{entities[key]}" for key in ("sub", "ses") if key in entities]
    # The suffix keeps the results of a T1w and a T2w apart, and the stem's end those of files of one name.
    described = re.sub(r"[^a-zA-Z0-9]", "", entities.pop("desc", "") + suffix + stem.removeprefix(item.stem))
    start = "/".join([*folders, "anat", "_".join(f"{key}-{value}" for key, value in entities.items())])
    return {
        kind: f"{start}_desc-{described}{word}_{end.format(suffix=suffix)}"
        for kind, (word, end) in _NAMES.items()
        if kind.removesuffix("_sidecar") in (*kinds, "class_names")
    }


def sidecars(names: Mapping[int, str], is_stripped: bool) -> dict[str, str]:
    """The text of each kind of sidecar. Without the names, BIDS would read class 1 as grey matter."""
    rows = "".join(f"{number}\t{' '.join(name.split())}\n" for number, name in names.items())
    classes, scan = json.dumps({"LabelMap": list(names.values())}), json.dumps({"SkullStripped": is_stripped})
    return {
        "class_names": f"index\tname\n{rows}",
        "memberships_sidecar": classes,
        "fractions_sidecar": classes,
        "bias_sidecar": scan,
        "corrected_sidecar": scan,
        "mask_sidecar": json.dumps({"Type": "Brain"}),
    }


def describe_dataset(folder: Path, ledger: Ledger) -> None:
    """Write the files that make a folder a dataset. Those that the user has written or edited stay."""
    description = {
        "Name": "Fuzzy c-means segmentation",
        "BIDSVersion": "1.9.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "napari-fcm", "Version": __version__}],
    }
    texts = {
        "dataset_description.json": json.dumps(description, indent=2),
        ".bidsignore": "\n".join(_NOT_IN_BIDS),
    }
    for name, text in texts.items():
        if not (folder / name).exists() or ledger.is_own(name):
            ledger.write(name, lambda path, text=text: path.write_text(text + "\n", "utf-8"))  # type: ignore[misc]
