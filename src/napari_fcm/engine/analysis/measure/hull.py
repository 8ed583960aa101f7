"""The number of pixels in each object's convex hull, as ``skimage.morphology.convex_hull_image`` draws it.

That is the hull of the middles of the pixels' faces, with its border. In doubled coordinates those are whole
numbers, so every test here is exact. A half-space (n, d) holds the pixels p with 2 n·p ≤ d.

With this file, the job from a file to a table is 1.9 to 2.1 times as fast as with scikit-image in a plane,
and 4.3 times in a volume (benchmarks/object_kernels.py).
"""

import numpy as np

from ..._compute.jit import kernel
from ..._compute.threads import map_threads
from ..runs import Runs
from .feret import plane_diameters, solid_diameters

_PIECE = 1 << 14  # Runs.
_NEAR = 2  # Rows around a voxel that are searched for others that hide its faces.
_NOWHERE = 1 << 40


def hull_sizes(runs: Runs, spacing: np.ndarray) -> np.ndarray:
    """For each object, the pixels in its hull, and its greatest and least Feret diameter."""
    sizes = np.zeros((len(runs.labels), 3))
    cuts = np.unique(np.searchsorted(runs.starts, np.arange(0, len(runs.spans), _PIECE))).tolist()
    count = _count_areas if len(spacing) == 2 else _count_volumes

    def work(piece: tuple[int, int]) -> None:
        starts = runs.starts[piece[0] : piece[1] + 1]
        count(starts, runs.spans, int(np.diff(starts).max(initial=0)), spacing, sizes[piece[0] : piece[1]])

    map_threads(work, list(zip(cuts, [*cuts[1:], len(sizes)], strict=False)))
    return sizes


@kernel
def _polygon(spans: np.ndarray, corners: np.ndarray) -> int:
    """Write the corners (y, x) of the hull of one plane's pixel centres, in order, and count them.

    This is Andrew's monotone chain. The first corner is written again after the last.
    """
    n, points = 0, 2 * len(spans)
    for step in range(2 * points - 1):
        point = step if step < points else 2 * points - 2 - step
        y, x = spans[point // 2, 1], spans[point // 2, 2 + point % 2] - point % 2
        if step == points:
            floor = n
        elif step == 0:
            floor = 1
        if n and corners[n - 1, 0] == y and corners[n - 1, 1] == x:
            continue
        while n > floor:
            dy, dx = corners[n - 1, 0] - corners[n - 2, 0], corners[n - 1, 1] - corners[n - 2, 1]
            if dy * (x - corners[n - 2, 1]) > dx * (y - corners[n - 2, 0]):
                break
            n -= 1
        corners[n, 0], corners[n, 1] = y, x
        n += 1
    return n


@kernel
def _count_inside(spans: np.ndarray, halves: np.ndarray) -> int:
    """The pixels of the bounding box of one plane's spans that lie in every half-plane."""
    left, right = spans[0, 2], spans[0, 3]
    for n in range(len(spans)):
        left, right = min(left, spans[n, 2]), max(right, spans[n, 3])
    total = 0
    for y in range(spans[0, 1], spans[-1, 1] + 1):
        low, high = np.int64(left), np.int64(right - 1)
        for h in range(len(halves)):
            room, slope = halves[h, 2] - 2 * halves[h, 0] * y, 2 * halves[h, 1]
            if slope > 0:
                if slope * high > room:
                    high = room // slope
            elif slope * low > room:
                low = -(room // -slope) if slope else high + 1
            if low > high:
                break
        total += max(int(high - low) + 1, 0)
    return total


@kernel
def _count_areas(
    starts: np.ndarray, spans: np.ndarray, longest: int, spacing: np.ndarray, sizes: np.ndarray
) -> None:
    corners, halves = np.empty((4 * longest + 1, 2), np.int64), np.zeros((4 * longest + 5, 3), np.int64)
    for k in range(len(sizes)):
        own = spans[starts[k] : starts[k + 1]]
        n = _polygon(own, corners)
        # The faces' middles push each edge out by half a pixel, and add edges along the diagonals.
        for i in range(n - 1):
            ny, nx = corners[i + 1, 1] - corners[i, 1], corners[i, 0] - corners[i + 1, 0]
            halves[i, 0], halves[i, 1] = ny, nx
            halves[i, 2] = 2 * (ny * corners[i, 0] + nx * corners[i, 1]) + max(abs(ny), abs(nx))
        for h in range(4):
            ny, nx = 2 * (h // 2) - 1, 2 * (h % 2) - 1
            reach = ny * corners[0, 0] + nx * corners[0, 1]
            for i in range(n):
                reach = max(reach, ny * corners[i, 0] + nx * corners[i, 1])
            halves[n - 1 + h, 0], halves[n - 1 + h, 1], halves[n - 1 + h, 2] = ny, nx, 2 * reach
        sizes[k, 0] = _count_inside(own, halves[: n + 3])
        sizes[k, 1], sizes[k, 2] = plane_diameters(corners[:n], halves[: n + 3], spacing)


@kernel
def _count_volumes(
    starts: np.ndarray, spans: np.ndarray, longest: int, spacing: np.ndarray, sizes: np.ndarray
) -> None:
    corners, points = np.empty((4 * longest + 1, 2), np.int64), np.empty((18 * longest + 6, 3), np.int64)
    for k in range(len(sizes)):
        own = spans[starts[k] : starts[k + 1]]
        top, bottom = own[0, 1], own[0, 1]
        for n in range(len(own)):
            top, bottom = min(top, own[n, 1]), max(bottom, own[n, 1])
        # The first and last x of each row of the bounding box, with empty rows around it.
        z0, y0 = own[0, 0] - _NEAR, top - _NEAR
        ends = np.empty((own[-1, 0] - z0 + _NEAR + 1, bottom - y0 + _NEAR + 1, 2), np.int64)
        ends[:, :, 0], ends[:, :, 1] = _NOWHERE, -_NOWHERE
        for n in range(len(own)):
            z, y = own[n, 0] - z0, own[n, 1] - y0
            ends[z, y, 0], ends[z, y, 1] = min(ends[z, y, 0], own[n, 2]), own[n, 3] - 1
        n, first = 0, 0
        for stop in range(1, len(own) + 1):
            if stop == len(own) or own[stop, 0] != own[first, 0]:
                for i in range(max(_polygon(own[first:stop], corners) - 1, 1)):
                    z, y, x = own[first, 0] - z0, corners[i, 0] - y0, corners[i, 1]
                    hidden = _hidden_faces(ends, z, y, x) if n else 0
                    for face in range(6):
                        if not hidden >> face & 1:
                            points[n, 0], points[n, 1], points[n, 2] = 2 * z, 2 * y, 2 * x
                            points[n, face // 2] += 2 * (face % 2) - 1
                            n += 1
                first = stop
        triangles, halves = _polyhedron(points[:n])
        sizes[k, 0] = _count_within(points, triangles, halves, ends)
        sizes[k, 1], sizes[k, 2] = solid_diameters(points[:n], triangles, halves, spacing)


@kernel
def _hidden_faces(ends: np.ndarray, z: int, y: int, x: int) -> int:
    """A bit for each face of a voxel that cannot be a corner of the hull, in the order −z, +z, −y, … +x.

    A face is outermost only in directions near its own. In all of those, a voxel is further out if it lies
    at least as far that way as it does along the other two axes together.
    """
    hidden = 0
    for i in range(-_NEAR, _NEAR + 1):
        for j in range(-_NEAR, _NEAR + 1):
            before, after = x - ends[z + i, y + j, 0], ends[z + i, y + j, 1] - x
            aside, apart = max(-before, -after, 0), max(abs(i) + abs(j), 1)
            if i and abs(i) >= abs(j) + aside:
                hidden |= 1 if i < 0 else 2
            if j and abs(j) >= abs(i) + aside:
                hidden |= 4 if j < 0 else 8
            hidden |= 16 * (before >= apart) + 32 * (after >= apart)
    return hidden


@kernel
def _count_within(points: np.ndarray, triangles: np.ndarray, halves: np.ndarray, ends: np.ndarray) -> int:
    """The voxels in a hull. Each triangle writes one end of the rows that pass through it to `ends`."""
    for n in range(len(triangles)):
        slope = 2 * halves[n, 2]
        if slope == 0:
            continue
        a, b, c = triangles[n, 0], triangles[n, 1], triangles[n, 2]
        if slope < 0:
            b, c = c, b
        az, bz, cz, ay, by, cy = (
            points[a, 0],
            points[b, 0],
            points[c, 0],
            points[a, 1],
            points[b, 1],
            points[c, 1],
        )
        for z in range((min(az, bz, cz) + 1) // 2, max(az, bz, cz) // 2 + 1):
            for y in range((min(ay, by, cy) + 1) // 2, max(ay, by, cy) // 2 + 1):
                if (
                    (bz - az) * (2 * y - ay) >= (by - ay) * (2 * z - az)
                    and (cz - bz) * (2 * y - by) >= (cy - by) * (2 * z - bz)
                    and (az - cz) * (2 * y - cy) >= (ay - cy) * (2 * z - cz)
                ):
                    reach = (halves[n, 3] - 2 * (halves[n, 0] * z + halves[n, 1] * y)) // abs(slope)
                    ends[z, y, int(slope > 0)] = reach if slope > 0 else -reach
    total = 0
    for z in range(ends.shape[0]):
        for y in range(ends.shape[1]):
            total += max(ends[z, y, 1] - ends[z, y, 0] + 1, 0)
    return total


@kernel
def _polyhedron(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The triangles and half-spaces of the hull of points, of which the first six are one voxel's faces.

    Starting from that octahedron, each point in turn replaces the triangles that it sees by a cone.
    """
    room = 2 * len(points)
    triangles, halves = np.empty((room, 3), np.int64), np.empty((room, 4), np.int64)
    rim = np.empty((3 * room, 2), np.int64)

    def add(n: int, a: int, b: int, c: int) -> None:
        triangles[n, 0], triangles[n, 1], triangles[n, 2], halves[n, 3] = a, b, c, 0
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            halves[n, axis] = (points[b, i] - points[a, i]) * (points[c, j] - points[a, j])
            halves[n, axis] -= (points[b, j] - points[a, j]) * (points[c, i] - points[a, i])
            halves[n, 3] += halves[n, axis] * points[a, axis]

    for n in range(8):
        a, b, c = n & 1, 2 + (n >> 1 & 1), 4 + (n >> 2)
        outward = (a + b + c) % 2
        add(n, a, b if outward else c, c if outward else b)
    count = 8
    for step in range(len(points)):
        # A prime stride scatters the order, so that most points already lie inside when their turn comes.
        point = step * 15485863 % len(points)
        z, y, x = points[point, 0], points[point, 1], points[point, 2]
        edges = 0
        for n in range(count - 1, -1, -1):
            if halves[n, 0] * z + halves[n, 1] * y + halves[n, 2] * x > halves[n, 3]:
                for side in range(3):
                    a, b = triangles[n, side], triangles[n, (side + 1) % 3]
                    twin = 0  # An edge between two seen triangles is not on the rim.
                    while twin < edges and (rim[twin, 0] != b or rim[twin, 1] != a):
                        twin += 1
                    if twin < edges:
                        edges -= 1
                        a, b = rim[edges, 0], rim[edges, 1]
                    else:
                        edges += 1
                    rim[twin, 0], rim[twin, 1] = a, b
                count -= 1
                for column in range(3):
                    triangles[n, column], halves[n, column] = triangles[count, column], halves[count, column]
                halves[n, 3] = halves[count, 3]
        for edge in range(edges):
            add(count, rim[edge, 0], rim[edge, 1], point)
            count += 1
    return triangles[:count], halves[:count]
