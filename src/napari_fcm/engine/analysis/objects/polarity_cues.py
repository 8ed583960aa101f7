"""The evidence that the objects are the last class of some planes of labels, and not the first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...features.separable import blur
from ..runs import Moments, place_moments
from .morphology import connected_runs, dilated
from .shapes import fills

_PLANE = np.array([False, True, True])
_LEAST_PIECE = 20  # Pixels. A smaller piece has no shape to judge.
_ROUND_FILL, _SPIKY_FILL = 0.95, 0.9  # `constants` explains the fill. A triangle has 0.83.
_COMPACT, _LONG = 2.5, 3  # A piece's length over its width.
_GAP_SHARE, _ROD_SHARE = 0.02, 0.05  # Of the plane. A larger piece is neither one gap nor one rod.
_RIM_POWER = 9  # The edge is strong evidence only if one class has nearly all of it: crowded cells have 90%.
_SIDE = 512  # The middle of a large plane has outline enough.
_BLUR = 1.5  # Pixels; it hides the steps of the grid.


class Cues(NamedTuple):
    """Each runs from -1, for the first class, to 1, for the last."""

    round: float  # Round pieces are objects.
    long: float  # So are long ones, such as rods and worms.
    gaps: float  # Compact pieces with sharp corners are the gaps between crowded objects.
    rim: float  # The background holds the edge of the image.
    largest: float  # Most of the background is one piece.
    corners: float  # Objects have long gentle arcs, and meet in short sharp corners.


# From a logistic regression on nuclei, cells, particles and worms, and on simulated wells that were up to 95%
# covered. Bright objects win a tie, since fluorescence is the commoner case.
_WEIGHTS, _BRIGHT = Cues(round=8, long=3, gaps=8, rim=4, largest=3, corners=8), 0.2


def log_odds(planes: Sequence[np.ndarray], first: int, last: int) -> float:
    """Positive if the objects are the last class."""
    return _BRIGHT + float(np.dot(_WEIGHTS, cues(planes, first, last))) if planes else _BRIGHT


def cues(planes: Sequence[np.ndarray], first: int, last: int) -> Cues:
    edge = np.concatenate([_edge(plane) for plane in planes])
    rim = ((np.sum(edge == first) - np.sum(edge == last)) / max(len(edge), 1)) ** _RIM_POWER
    dark, bright = (np.sum([_pieces(plane == k) for plane in planes], axis=0) for k in (first, last))
    # If a class surrounds everything, its round pieces are holes in the other class, and so are its arcs.
    dark[:2] *= 1 - max(rim, 0)
    bright[:2] *= 1 - max(-rim, 0)
    rounded, long, spiky = (bright - dark)[:3] / max(dark[3] + bright[3], 1)
    largest = (dark[4] - bright[4]) / len(planes)
    corners = np.mean([_corners(plane, first, last) for plane in planes]) * (1 - abs(rim))
    return Cues(rounded, long, -spiky, rim, largest, float(corners))


def _edge(plane: np.ndarray) -> np.ndarray:
    """The classes along the edge of a plane and of its mask."""
    edge = np.zeros(plane.shape, bool) if plane.all() else dilated(plane[None] == 0, (0, 1, 1))[0]
    edge[[0, -1]] = edge[:, [0, -1]] = True
    return plane[edge & (plane != 0)]


def _pieces(mask: np.ndarray) -> list[float]:
    """The summed widths of the round, the long, the spiky and all pieces; and the largest piece's share."""
    moments = place_moments(connected_runs(mask[None], diagonal=False))
    largest = moments.n.max(initial=0) / max(moments.n.sum(), 1)
    moments = moments.take(moments.n >= _LEAST_PIECE)
    fill, aspect, share = fills(moments, _PLANE), _aspects(moments), moments.n / mask.size
    long = (aspect >= _LONG) & (share < _ROD_SHARE)
    spiky = (fill < _SPIKY_FILL) & (aspect < _COMPACT) & (share < _GAP_SHARE)
    widths = np.sqrt(moments.n)
    return [widths[fill > _ROUND_FILL].sum(), widths[long].sum(), widths[spiky].sum(), widths.sum(), largest]


def _aspects(moments: Moments) -> np.ndarray:
    least, most = np.linalg.eigvalsh(moments.covariance[:, 1:, 1:] + np.eye(2) / 12).T
    return np.sqrt(most / least)


def _corners(plane: np.ndarray, first: int, last: int) -> float:
    """The share of the last class's outline that is more convex than its mean, less the share that is not."""
    plane = plane[tuple(slice(max(n - _SIDE, 0) // 2, (n + _SIDE) // 2) for n in plane.shape)]
    # Classes in between count as half, so that the outline lies between the two ends.
    smooth = blur((((plane == last) + (plane != first).astype(np.float32)) / 2)[None], (0, _BLUR, _BLUR))[0]
    near = (abs(smooth - 0.5) < 0.2) & ~dilated(plane[None] == 0, (0, 2, 2))[0]
    rows, columns = np.nonzero(near[2:-2, 2:-2])

    def at(dy: int, dx: int) -> np.ndarray:
        return smooth[rows + 2 + dy, columns + 2 + dx]

    dy, dx = (at(1, 0) - at(-1, 0)) / 2, (at(0, 1) - at(0, -1)) / 2
    yy, xx = (at(2, 0) + at(-2, 0) - 2 * at(0, 0)) / 4, (at(0, 2) + at(0, -2) - 2 * at(0, 0)) / 4
    yx = (at(1, 1) + at(-1, -1) - at(1, -1) - at(-1, 1)) / 4
    length = np.hypot(dy, dx) + 1e-6
    if not length.size:
        return 0.0
    curvature = ((2 * dx * dy * yx - xx * dy * dy - yy * dx * dx) / length**3).clip(-0.5, 0.5)
    return float(np.average(np.sign(curvature - np.average(curvature, weights=length)), weights=length))
