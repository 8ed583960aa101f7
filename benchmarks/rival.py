"""Time `auto` beside what users run instead: a Gaussian of 1, a white top-hat of 101, and Li's threshold.

The inputs are cut from the 16-bit nuclei of `bbbc039`, or else from a generated sample.
Each time is a sum over several images, so that no one image's number of iterations decides it.
"""

import itertools

import numpy as np
import peers
import suites
from common import parser, row, seconds, table, verdict

from napari_fcm.engine import segment
from napari_fcm.engine.samples import SAMPLES

INPUTS = {  # Side, frames, how many such images are timed, and the target.
    "2048²": (2048, 1, 1, 4),
    "512²": (512, 1, 4, 1.5),
    "128²": (128, 1, 16, 0.6),
    "200 frames of 128²": (128, 200, 1, 0.7),
}


def crops(fields, side):
    """Endless squares. One that is larger than a field is a mosaic of several."""
    unit = min(side, 512, *fields[0].shape)
    corners = itertools.product(*(range(0, n - unit + 1, unit) for n in fields[0].shape))
    squares = itertools.cycle([f[y : y + unit, x : x + unit] for y, x in corners for f in fields])
    across = range(-(-side // unit))
    while True:
        yield np.block([[next(squares) for _ in across] for _ in across])[:side, :side].copy()


def nuclei(data):
    if suites.files(data, "bbbc039"):
        return [case.image for case in suites.load(data, "bbbc039")]
    print(f"{data} lacks bbbc039, so the nuclei are generated.")
    return [SAMPLES["nuclei"]().image]


def main():
    options = parser(__doc__).parse_args()
    fields = nuclei(options.data)
    segment(fields[0], 2)  # Compile outside the clock.
    table("Input", "`auto`, ms", "Rival, ms", "Our speed over the rival's", "Target")
    for name, (side, frames, count, target) in INPUTS.items():
        source = crops(fields, side)
        stacks = [np.stack(list(itertools.islice(source, frames))) for _ in range(count)]
        images, axes = (stacks, "TYX") if frames > 1 else ([stack[0] for stack in stacks], "YX")
        ours = seconds(lambda images=images, axes=axes: [segment(x, 2, axes=axes).labels for x in images])
        theirs = seconds(lambda stacks=stacks: [peers.threshold(x) for stack in stacks for x in stack])
        times = (f"{1000 * each / count:.1f}" for each in (ours, theirs))
        row(name, *times, f"{theirs / ours:.2f}", f"{target} {verdict(theirs >= target * ours)}")


if __name__ == "__main__":
    main()
