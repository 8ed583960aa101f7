"""Score `segment(..., brain=True)`, and see how far its volumes move when a scan is repeated.

brainweb_2mm is a whole head, which goes through extraction and needs the `brain` extra. The other suites
come with their masks. A repeat adds noise of 1% of white matter, stores the axes in another order and
direction, or multiplies by a smooth gain from 0.8 to 1.2.
"""

from dataclasses import replace

import numpy as np
import suites
from common import parser, row, table, verdict

from napari_fcm.engine import Image, add_noise, measure_classes, segment

HEADS, STRIPPED = ["brainweb_2mm"], ["mrbrains", "ibsr"]
LIMIT = 0.02


def scan_of(case):
    """The suites' volumes run to the right, to the front and upwards, or have a mask."""
    mask = None if case.suite in HEADS else case.mask
    values, affine = case.image.astype(np.float32), np.diag([*case.spacing, 1])
    return Image(values, "XYZ", case.spacing, mask=mask, unit="mm", affine=affine)


def turned(scan):
    def turn(volume):
        return None if volume is None else np.ascontiguousarray(volume[::-1, ::-1].transpose(1, 2, 0))

    affine = (scan.affine * [-1, -1, 1, 1])[:, [1, 2, 0, 3]]
    spacing = [scan.spacing[axis] for axis in (1, 2, 0)]
    return replace(scan, data=turn(scan.data), mask=turn(scan.mask), spacing=spacing, affine=affine)


def repeats(scan, truth):
    noise = np.random.default_rng(0).normal(0, 0.01 * scan.data[truth == 3].mean(), truth.shape)
    yield replace(scan, data=np.abs(scan.data + noise).astype(np.float32))
    yield turned(scan)
    yield replace(scan, data=add_noise(scan.data, bias=0.4, axes="XYZ", rng=0))


def volumes(result):
    return measure_classes(result.labels, memberships=result.fractions)["weighted_volume"]


def dice(labels, truth):
    return [2 * np.sum((labels == k) & (truth == k)) / np.sum([labels == k, truth == k]) for k in (1, 2, 3)]


def main():
    folder, changes = parser(__doc__).parse_args().data, []
    table("Scan", "Dice: CSF, grey, white", "Gain", "1% noise", "Another orientation", "40% bias")
    for suite in HEADS + STRIPPED:
        for path in suites.files(folder, suite):
            case = suites.read(path)
            scan = scan_of(case)
            result = segment(scan, brain=True)
            assert result.names[2] == "white matter" and result.corrected(scan.data).min() >= 0
            gain, first = result.bias_field[result.labels > 0], volumes(result)
            again = [volumes(segment(each, brain=True)) for each in repeats(scan, case.truth)]
            changes.append(np.abs(np.divide(again, first) - 1).max(axis=1))
            scores = ", ".join(f"{score:.3f}" for score in dice(result.labels, case.truth))
            moved = (f"{change:.1%}" for change in changes[-1])
            row(f"{suite} {path.stem}", scores, f"{gain.min():.2f} to {gain.max():.2f}", *moved)
    if not changes:
        raise SystemExit(f"{folder} lacks the suites: give the data folder with --data")
    row("Worst", "", "", *(f"{worst:.1%}, {verdict(worst <= LIMIT)}" for worst in np.max(changes, axis=0)))


if __name__ == "__main__":
    main()
