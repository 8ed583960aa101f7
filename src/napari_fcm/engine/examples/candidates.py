"""The objects that any way of splitting proposed, and what is measured on them.

The ways overlap. So their pixels are summed once, over the pieces that no way divides, and each candidate is
a row of a sparse matrix over those pieces.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..analysis.objects.shapes import fills
from ..analysis.runs import Moments, Runs, place_moments
from .proposals import Maps

_TINY = 1e-6
_LOST_SHARE = 0.25  # A candidate may lose this share of its pixels to better ones.


class Candidates(NamedTuple):
    """n candidates, made of m pieces.

    Attributes
    ----------
    pieces : ndarray
        Each pixel's piece. Piece 0 is in no candidate.
    sizes : ndarray
        The pixels of each piece.
    members : (n, m) sparse array
        1 where a candidate has a piece.
    ways : (n, ways) ndarray of bool
        Which ways proposed each candidate.
    """

    pieces: np.ndarray
    sizes: np.ndarray
    members: sparse.csr_array
    ways: np.ndarray

    @classmethod
    def of(cls, ways: Iterable[np.ndarray], shape: tuple[int, ...], least: float = 0) -> "Candidates":
        """From arrays of numbered objects, of which one is held at a time. Those under `least` pixels go."""
        runs = []
        for flat in map(np.ravel, ways):
            changes = np.append(0, 1 + np.flatnonzero(flat[1:] != flat[:-1]))
            runs.append((changes, flat[changes]))
        starts = np.unique(np.concatenate([changes for changes, _ in runs]))
        lengths = np.diff(starts, append=math.prod(shape))
        # A first run of no length stands for piece 0.
        numbers = np.array(
            [np.append(0, own[np.searchsorted(at, starts, "right") - 1]) for at, own in runs], np.int32
        )
        piece = np.zeros(numbers.shape[1], np.int64)
        for row in numbers:
            _, first, piece = np.unique(piece * (int(row.max()) + 1) + row, True, True)
        numbers, sizes = numbers[:, first], np.bincount(piece[1:], lengths, len(first))
        rows: dict[bytes, tuple[np.ndarray, list[int]]] = {}
        for place, row in enumerate(numbers):
            order = np.argsort(row, kind="stable")
            _, begins, counts = np.unique(row[order], return_index=True, return_counts=True)
            large = np.add.reduceat(sizes[order], begins) >= least
            for begin, count in zip(begins[1:][large[1:]], counts[1:][large[1:]], strict=True):
                own = order[begin : begin + count]
                rows.setdefault(own.tobytes(), (own, []))[1].append(place)
        proposed = np.zeros((len(rows), len(runs)), bool)
        for number, (_, own_ways) in enumerate(rows.values()):
            proposed[number, own_ways] = True
        columns = np.concatenate([np.empty(0, int), *(own for own, _ in rows.values())])
        ends = np.cumsum([0, *(len(own) for own, _ in rows.values())])
        members = sparse.csr_array((np.ones(len(columns)), columns, ends), (len(rows), len(sizes)))
        pieces = np.repeat(piece[1:].astype(np.int32), lengths).reshape(shape)
        return cls(pieces, sizes, members, proposed)

    def overlaps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each ordered pair of candidates that overlap, sorted by the first, and the pixels they share."""
        shared = ((self.members * self.sizes).tocsr() @ self.members.T).tocsr().tocoo()
        return shared.row, shared.col, shared.data

    def labels(self, order: np.ndarray) -> np.ndarray:
        """The candidates in `order`, numbered from 1, but for those that mostly lie on earlier ones."""
        owners, count = np.zeros(len(self.sizes), np.int32), 0
        ends, columns = self.members.indptr, self.members.indices
        for number in order.tolist():
            own = columns[ends[number] : ends[number + 1]]
            sizes, free = self.sizes[own], owners[own] == 0
            if sizes @ free >= (1 - _LOST_SHARE) * sizes.sum():
                owners[own[free]] = (count := count + 1)
        return owners[self.pieces]

    def of_way(self, way: int) -> np.ndarray:
        """The labels that one way proposed."""
        return self.labels(np.flatnonzero(self.ways[:, way]))

    def measure(self, maps: Maps, steps: np.ndarray) -> dict[str, np.ndarray]:
        """Measures of size and shape, which mean the same in a plane and in a volume, and of the `maps`."""
        pixels = self.members @ self.sizes
        where = np.flatnonzero(self.pieces)
        piece = self.pieces.ravel()[where]

        def mean(values: np.ndarray) -> np.ndarray:
            return self.members @ np.bincount(piece, values, len(self.sizes)) / pixels

        long = np.array(self.pieces.shape) > 1
        ndim, volume = max(2, int(long.sum())), pixels * steps[long].prod()
        moments = self._moments()
        variances = np.linalg.eigvalsh(moments.covariance * np.outer(steps, steps))[:, 1:] + 1 / 12
        outline, (inside, core, contact, step, steepness, root, beyond, unusable) = self._outlines(
            maps, steps
        )
        intensity = maps.intensity.ravel()[where].astype(float)
        level = mean(intensity)
        deviation = np.sqrt((mean(intensity**2) - level**2).clip(0))
        slopes = np.zeros(self.pieces.shape, np.float32)
        for axis in np.flatnonzero(long):
            slopes += np.gradient(maps.intensity, float(steps[axis]), axis=axis) ** 2
        slope, usual = mean(np.sqrt(slopes.ravel()[where])), np.sqrt(np.median(slopes[maps.usable][::7]))
        return {
            "radius": np.log(volume / (np.pi if ndim == 2 else 4 / 3 * np.pi)) / ndim,
            "thickness": np.log(ndim * volume / outline),
            "elongation": np.log(variances[:, 1] / variances[:, 0]) / 2,
            "fill": np.log(1.05 - fills(moments, long).clip(0, 1) ** (2 / ndim)),
            "inside": mean(maps.inside.ravel()[where]),
            "core": mean(maps.core.ravel()[where]),
            "edge": step / (slope + _TINY),
            "contrast": np.log(steepness + 1e-3),
            "texture": np.log((deviation + 1e-3) / (steepness + 1e-3)),
            "one way": step / (steepness + _TINY),
            "evenness": root**2 / (steepness + _TINY),
            "salience": np.log((steepness + 1e-3) / (usual + 1e-3)),
            "sharpness": np.log((steepness + 1e-3) / (slope + 1e-3)),
            "contact": mean(maps.contact.ravel()[where]),
            "outline inside": inside,
            "outline core": core,
            "outline contact": contact,
            "touching": beyond,
            "cut": unusable,
        }

    def _moments(self) -> Moments:
        runs = Runs.of(self.pieces)
        own = self.members.tocoo()
        parts = place_moments(runs).take(np.searchsorted(runs.labels, own.col))
        return parts.pooled(own.row, len(self.ways))

    def _outlines(self, maps: Maps, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The length or area of each candidate's outline, and the means of the maps along it.

        The last of them is the share of the outline that the image's edge or the mask has made.
        """
        long, count = np.array(self.pieces.shape) > 1, len(self.sizes)
        pieces, by_piece = self.pieces.ravel(), self.members.tocsc()
        inside, core, contact, intensity, usable = (each.ravel() for each in maps)
        totals = np.zeros((9, len(self.ways)))
        for axis in np.flatnonzero(long).tolist():
            face, stride = steps[long].prod() / steps[axis], math.prod(self.pieces.shape[axis + 1 :])
            changes = np.nonzero(np.diff(self.pieces, axis=axis, prepend=np.int32(0), append=np.int32(0)))
            after = np.ravel_multi_index(changes, self.pieces.shape, mode="clip")
            is_end = (changes[axis] == 0) | (changes[axis] == self.pieces.shape[axis])
            before = after - stride * ~is_end
            for a, b, cut in (after, before, is_end), (before[~is_end], after[~is_end], is_end[~is_end]):
                seen, step = ~cut & usable[b], (intensity[a] - intensity[b]) / float(steps[axis])
                sides = ((each[a] + each[b]) / 2 for each in (inside, core, contact))
                values = (
                    each * seen for each in (*sides, step, abs(step), np.sqrt(abs(step)), inside[b] > 0.5)
                )
                pairs, pair = np.unique(
                    pieces[a].astype(np.int64) * count + pieces[b] * ~cut, return_inverse=True
                )
                sums = np.transpose([np.bincount(pair, each, len(pairs)) for each in (None, *values, ~seen)])
                own, other = (by_piece[:, side] for side in np.divmod(pairs, count))
                totals += face * ((own - own * other) @ sums).T
        outline = np.maximum(totals[0], _TINY)
        means = totals[1:] / np.maximum(outline - totals[-1], _TINY)
        means[-1] = totals[-1] / outline
        return outline, means
