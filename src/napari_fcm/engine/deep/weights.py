"""Finds the network's weights on this computer, and downloads them when the user asks for them."""

import hashlib
import importlib.util
import io
import os
from pathlib import Path
from typing import Any

from .._compute.progress import report

#: The network's name on the Hugging Face hub, and the revision of its weights.
NETWORK, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
FOLDER_VARIABLE = "NAPARI_FCM_WEIGHTS"
_FILE = "model.safetensors"
_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"  # Of that revision's file.


def find_weights() -> Path | None:
    """The weights' file in the folder that the user has named, or else in the hub's cache."""
    for package in ("torch", "huggingface_hub", "safetensors"):
        if importlib.util.find_spec(package) is None:
            raise ImportError(f'deep features need {package}: run `pip install "napari-fcm[deep]"`')
    if folder := _named_folder():
        return folder / _FILE if (folder / _FILE).is_file() else None
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(NETWORK, _FILE, revision=REVISION)
    return Path(found) if isinstance(found, str) else None


def require_weights() -> Path:
    """The weights' file. Nothing is downloaded, because a model from someone else must not start that."""
    if path := find_weights():
        return path
    folder = _named_folder()
    raise FileNotFoundError(
        f"deep features need the weights of {NETWORK}, which are not "
        f"{f'in {folder}' if folder else 'on this computer'}: run `napari-fcm weights` to download them "
        f"(88 MB), or set {FOLDER_VARIABLE} to a folder that holds their file, {_FILE}"
    )


def read_weights(path: Path) -> bytes:
    """The contents of the weights' file, if they are those of `REVISION`."""
    contents = path.read_bytes()
    if hashlib.sha256(contents).hexdigest() != _SHA256:
        raise ValueError(
            f"{path.resolve()} is damaged, or is not revision {REVISION[:7]} of {NETWORK}: "
            "move it away, and run `napari-fcm weights`"
        )
    return contents


def download_weights() -> Path:
    """The weights' file, which is taken from the hub unless it is here already."""
    if path := find_weights():
        return path
    from huggingface_hub import constants, hf_hub_download
    from tqdm import tqdm

    class Reporter(tqdm):
        """Passes the download's progress to the caller, who can also cancel it."""

        def __init__(self, *, total: int | None = None, initial: int = 0, **unused: Any) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO(), disable=False)

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            report(self.n / self.total if self.total else 0)

    was_disabled, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        folder = _named_folder()
        found = hf_hub_download(
            NETWORK, _FILE, revision=REVISION, local_dir=folder, token=False, tqdm_class=Reporter
        )
    except OSError as error:
        cause = str(error).strip().partition("\n")[0]
        raise OSError(
            f"cannot download the weights of {NETWORK} ({cause}). If this computer has no internet, run "
            f"`napari-fcm weights` on another, copy the file that it names into a folder here, and set "
            f"{FOLDER_VARIABLE} to that folder"
        ) from error
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = was_disabled
    return Path(found)


def _named_folder() -> Path | None:
    named = os.environ.get(FOLDER_VARIABLE)
    return Path(named).expanduser() if named else None
