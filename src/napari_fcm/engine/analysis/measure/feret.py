"""Feret diameters: the greatest and the least distance between two parallel planes that hold an object.

They are those of the hull in `hull.py`, whose corners are the middles of the pixels' faces. scikit-image has
only the greatest, and takes milliseconds for each object.
"""

import math

import numpy as np

from ..._compute.jit import kernel


@kernel
def plane_diameters(corners: np.ndarray, normals: np.ndarray, spacing: np.ndarray) -> tuple[float, float]:
    """From the corners of the pixel centres' hull, and the normals of the edges of the whole hull."""
    longest, shortest = 0.0, 1e300
    for i in range(len(corners)):
        for j in range(i + 1):
            dy, dx = abs(corners[i, 0] - corners[j, 0]), abs(corners[i, 1] - corners[j, 1])
            y, x = dy * spacing[0], dx * spacing[1]
            longest = max(longest, max((y + spacing[0]) ** 2 + x * x, y * y + (x + spacing[1]) ** 2))
    for h in range(len(normals)):  # A polygon is narrowest across one of its edges.
        ny, nx = normals[h, 0], normals[h, 1]
        low = high = ny * corners[0, 0] + nx * corners[0, 1]
        for i in range(len(corners)):
            along = ny * corners[i, 0] + nx * corners[i, 1]
            low, high = min(low, along), max(high, along)
        width = high - low + max(abs(ny), abs(nx))
        shortest = min(shortest, width**2 / ((ny / spacing[0]) ** 2 + (nx / spacing[1]) ** 2))
    return math.sqrt(longest), math.sqrt(shortest)


@kernel
def solid_diameters(
    points: np.ndarray, triangles: np.ndarray, normals: np.ndarray, spacing: np.ndarray
) -> tuple[float, float]:
    """From a hull's triangles and their outward normals, in doubled coordinates.

    A polyhedron is narrowest across one of its faces, or between two edges that lie opposite each other.
    """
    # Side s belongs to triangle s // 3. Those that start at one corner form a linked list.
    last, earlier = np.empty(len(points), np.int64), np.empty(3 * len(triangles), np.int64)
    corners, opposite = np.empty(len(points), np.int64), np.empty(len(triangles), np.int64)
    edges, lengths = np.empty((len(earlier), 4), np.int64), np.empty(len(triangles))
    for point in range(len(points)):
        last[point] = -1
    n_corners = n_edges = 0
    longest, shortest = 0.0, 1e300

    def length(z: float, y: float, x: float) -> float:
        """Of a normal, in real space."""
        return math.sqrt((z / spacing[0]) ** 2 + (y / spacing[1]) ** 2 + (x / spacing[2]) ** 2)

    def between(a: int, b: int) -> tuple[int, int, int]:
        return points[a, 0] - points[b, 0], points[a, 1] - points[b, 1], points[a, 2] - points[b, 2]

    def height(face: int, a: int, b: int) -> float:
        z, y, x = between(a, b)
        return (normals[face, 0] * z + normals[face, 1] * y + normals[face, 2] * x) / lengths[face]

    for side in range(len(earlier)):
        a = triangles[side // 3, side % 3]
        if last[a] < 0:
            for i in range(n_corners):
                z, y, x = between(a, corners[i])
                longest = max(longest, (z * spacing[0]) ** 2 + (y * spacing[1]) ** 2 + (x * spacing[2]) ** 2)
            corners[n_corners] = a
            n_corners += 1
        earlier[side], last[a] = last[a], side
    for face in range(len(triangles)):
        z, y, x = normals[face, 0], normals[face, 1], normals[face, 2]
        opposite[face], lengths[face] = _lowest(points, corners, n_corners, z, y, x), length(z, y, x)
        shortest = min(shortest, height(face, triangles[face, 0], opposite[face]))
    for side in range(len(earlier)):
        face, a, b = side // 3, triangles[side // 3, side % 3], triangles[side // 3, (side + 1) % 3]
        twin = last[b]
        while triangles[twin // 3, (twin + 1) % 3] != a:
            twin = earlier[twin]
        other = twin // 3
        # A corner that is far enough from both faces of an edge is so from every plane through that edge.
        if a > b or max(height(other, a, opposite[face]), height(face, a, opposite[other])) >= shortest:
            continue
        for j in range(n_edges):
            c, d = edges[j, 0], edges[j, 1]
            # The plane through each edge that is parallel to the other must not cut the hull.
            if (
                max(
                    height(face, c, d) * height(other, c, d),
                    height(edges[j, 2], a, b) * height(edges[j, 3], a, b),
                )
                < 0
            ):
                (az, ay, ax), (cz, cy, cx) = between(a, b), between(c, d)
                z, y, x = ay * cx - ax * cy, ax * cz - az * cx, az * cy - ay * cz
                low, high = (
                    _lowest(points, corners, n_corners, z, y, x),
                    _lowest(points, corners, n_corners, -z, -y, -x),
                )
                az, ay, ax = between(high, low)
                shortest = min(shortest, (z * az + y * ay + x * ax) / length(z, y, x))
        edges[n_edges, 0], edges[n_edges, 1], edges[n_edges, 2], edges[n_edges, 3] = a, b, face, other
        n_edges += 1
    return math.sqrt(longest) / 2, shortest / 2


@kernel
def _lowest(points: np.ndarray, corners: np.ndarray, count: int, z: int, y: int, x: int) -> int:
    """Of the first `count` corners, the one that lies furthest against a direction."""
    lowest, least = 0, 1 << 62
    for i in range(count):
        at = np.uint64(corners[i])
        along = z * points[at, 0] + y * points[at, 1] + x * points[at, 2]
        lowest, least = (i, along) if along < least else (lowest, least)
    return corners[lowest]
