"""Reads many small boxes of an image, and decodes each chunk at most once."""

import itertools
from collections import defaultdict

from ..._arrays.geometry import Box, relative
from ..mosaic import Piece, cut_tiles
from .blocking import cell_shape
from .graph import Graph, Reader, join


def read_boxes(t: tuple[int, ...], boxes: list[Box], image: Reader, mask: Reader | None) -> list[Piece]:
    """The image and the mask in each box of frame `t`."""
    cell = cell_shape(image.shape, image.chunk_shape, boxes)
    shares: dict[tuple[int, ...], list[tuple[int, Box]]] = defaultdict(list)
    for number, box in enumerate(boxes):
        along = (range(b.start // n, -(-b.stop // n)) for b, n in zip(box, cell, strict=True))
        for index in itertools.product(*along):
            cuts = zip(box, index, cell, strict=True)
            part = tuple(slice(max(b.start, i * n), min(b.stop, (i + 1) * n)) for b, i, n in cuts)
            shares[index].append((number, part))
    graph = Graph("read", image, mask)
    for index, own in shares.items():
        spans = zip(*(part for _, part in own), strict=True)
        read = tuple(slice(min(s.start for s in span), max(s.stop for s in span)) for span in spans)
        graph.add(index, t, read, cut_tiles, [relative(part, read) for _, part in own])
    found: list[list[tuple]] = [[] for _ in boxes]
    for own, pieces in zip(shares.values(), graph.compute(), strict=True):
        for (number, part), piece in zip(own, pieces, strict=True):
            found[number].append((relative(part, boxes[number]), *piece))
    joined: list[Piece] = []
    for box, parts in zip(boxes, found, strict=True):
        places, images, masks = zip(*parts, strict=True)
        joined.append((join(images, places, box), None if mask is None else join(masks, places, box)))
    return joined
