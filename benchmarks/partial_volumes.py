"""Score the partial volumes of `auto` on the clean BrainWeb T1, averaged to voxels of 2 mm."""

import numpy as np
import suites
from common import parser, row, table

from napari_fcm.engine import segment


def halved(volume):
    z, y, x = np.array(volume.shape) // 2
    return volume[: 2 * z, : 2 * y, : 2 * x].reshape(z, 2, y, 2, x, 2).mean(axis=(1, 3, 5))


def main():
    options = parser(__doc__).parse_args()
    if not (paths := suites.files(options.data, "brainweb")):
        raise SystemExit(f"{options.data} lacks brainweb: give the data folder with --data")
    case, rng = suites.read(paths[0]), np.random.default_rng(0)
    shares = np.array([halved(case.truth == k) for k in (1, 2, 3)])
    image, inside = halved(case.image), shares.sum(axis=0) == 1
    table("Noise at 2 mm, % of white matter", "RMSE of `fractions`", "RMSE of `memberships`")
    for noise in (0, 1, 3):
        noisy = image + rng.normal(0, noise / 100 * image[shares[2] == 1].mean(), image.shape)
        result = segment(noisy, 3, mask=inside, spacing=(2, 2, 2))
        errors = (maps[:, inside] - shares[:, inside] for maps in (result.fractions, result.memberships))
        row(noise, *(f"{np.sqrt(np.mean(error**2)):.3f}" for error in errors))


if __name__ == "__main__":
    main()
