"""The objects that any way of splitting proposed, and what is measured on them.

The ways overlap. So their pixels are summed once, over the pieces that no way divides, and each candidate is
a row of a sparse matrix over those pieces.
"""

from collections.abc import Sequence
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
    def of(cls, ways: Sequence[np.ndarray], least: float = 0) -> "Candidates":
        """From arrays of numbered objects. Those under `least` pixels are left out."""
        flat = [way.ravel() for way in ways]
        changes = np.zeros(len(flat[0]), bool)
        changes[0] = True
        for way in flat:
            changes[1:] |= way[1:] != way[:-1]
        starts = np.flatnonzero(changes)
        lengths = np.diff(starts, append=len(changes))
        numbers = np.array([np.append(0, way[starts]) for way in flat])  # The first run stands for piece 0.
        piece = np.zeros(numbers.shape[1], np.int64)
        for row in numbers:
            _, first, piece = np.unique(piece * (int(row.max()) + 1) + row, True, True)
        numbers, sizes = numbers[:, first], np.bincount(piece[1:], lengths, len(first))
        rows: dict[bytes, tuple[np.ndarray, list[int]]] = {}
        for way, row in enumerate(numbers):
            order = np.argsort(row, kind="stable")
            _, begins, counts = np.unique(row[order], return_index=True, return_counts=True)
            large = np.add.reduceat(sizes[order], begins) >= least
            for begin, count in zip(begins[1:][large[1:]], counts[1:][large[1:]], strict=True):
                own = order[begin : begin + count]
                rows.setdefault(own.tobytes(), (own, []))[1].append(way)
        proposed = np.zeros((len(rows), len(ways)), bool)
        for number, (_, own_ways) in enumerate(rows.values()):
            proposed[number, own_ways] = True
        columns = np.concatenate([np.empty(0, int), *(own for own, _ in rows.values())])
        ends = np.cumsum([0, *(len(own) for own, _ in rows.values())])
        members = sparse.csr_array((np.ones(len(columns)), columns, ends), (len(rows), len(sizes)))
        pieces = np.repeat(piece[1:].astype(np.int32), lengths).reshape(ways[0].shape)
        return cls(pieces, sizes, members, proposed)

    def overlaps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each ordered pair of candidates that overlap: the two, and their intersection over union."""
        shared, sizes = ((self.members * self.sizes) @ self.members.T).tocoo(), self.members @ self.sizes
        return shared.row, shared.col, shared.data / (sizes[shared.row] + sizes[shared.col] - shared.data)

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
        outline, (inside, core, contact, step, steepness, beyond, unusable) = self._outlines(maps, steps)
        intensity = maps.intensity.ravel()[where].astype(float)
        level = mean(intensity)
        deviation = np.sqrt((mean(intensity**2) - level**2).clip(0))
        slopes = [np.gradient(maps.intensity, axis=a).ravel()[where] / steps[a] for a in np.flatnonzero(long)]
        slope = mean(np.sqrt(sum((each**2 for each in slopes), np.zeros(len(where)))))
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
            "level": level,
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
        """The length or area of each candidate's outline, and the means of the maps along it."""
        long = np.array(self.pieces.shape) > 1
        inner, outer, rows = [np.empty(0, int)], [np.empty(0, int)], [np.empty((8, 0))]
        pieces = self.pieces.ravel()
        inside, core, contact, intensity, usable = (each.ravel() for each in maps)
        for axis in np.flatnonzero(long):
            face, stride = steps[long].prod() / steps[axis], self.pieces.strides[axis] // 4
            changes = np.nonzero(np.diff(self.pieces, axis=axis, prepend=0, append=0))
            after = np.ravel_multi_index(changes, self.pieces.shape, mode="clip")
            is_end = (changes[axis] == 0) | (changes[axis] == self.pieces.shape[axis])
            before = after - stride * ~is_end
            for a, b, kept in (after, before, slice(None)), (before, after, ~is_end):
                a, b, cut = a[kept], b[kept], is_end[kept]
                seen = ~cut & usable[b]
                step = (intensity[a] - intensity[b]) / steps[axis]
                sides = [(each[a] + each[b]) / 2 for each in (inside, core, contact)]
                values = np.array([*sides, step, abs(step), inside[b] > 0.5]) * seen
                rows.append(face * np.vstack([np.ones(len(a)), values, ~seen]))
                inner.append(pieces[a])
                outer.append(pieces[b] * ~cut)
        count = len(self.sizes)
        pairs, pair = np.unique(np.concatenate(inner) * count + np.concatenate(outer), return_inverse=True)
        sums = np.array([np.bincount(pair, row, len(pairs)) for row in np.hstack(rows)])
        by_piece = self.members.tocsc()
        own, other = (by_piece[:, side] for side in np.divmod(pairs, count))
        totals = ((own - own * other) @ sums.T).T
        outline = np.maximum(totals[0], 1)
        means = totals[1:] / np.maximum(outline - totals[-1], 1)
        means[-1] = totals[-1] / outline
        return outline, means
