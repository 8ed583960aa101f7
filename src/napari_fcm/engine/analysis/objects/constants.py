"""The numbers that decide how a mask is split, and which pieces are specks.

They were chosen on the suites of docs/objects.md. An object's *fill* is its size over that of the ellipse
with its moments: 1 for an ellipse, 0.98 for a rod with round ends, and less for anything bent, hollow or
ragged. Its *height* is its contrast with the background, over that of the typical object.
"""

from typing import NamedTuple


class Weights(NamedTuple):
    """Two pieces stay apart if the weighted evidence for a cut exceeds `threshold`."""

    neck: float = 7.0  # The share by which their neck is narrower than the thinner piece.
    ellipses: float = 14.0  # Log of the size of one ellipse for both, over that of one for each.
    size: float = 2.3  # Log of their joint size over the typical object's.
    # Against a cut: log of their size over that of their balls, since a rod has many slight necks. It must
    # stay below `size`, or a clump would draw in its neighbours the more it grew.
    slender: float = 2.0
    threshold: float = 0.5


WEIGHTS = Weights()
# Given a diameter, the typical object is as large as a ball of between these multiples of it. The range is
# wide because the user only estimates the width, and because rods are much larger than such a ball.
DIAMETER_RANGE = (0.7, 6)

SPECK_SHARE = 0.1  # Objects of less than this share of the typical bulk are removed.
LEAST_HEIGHT = 0.3  # A faint object's bulk is multiplied by its height, but by no less than this.
LIKE_COUNT, LIKE_HEIGHTS = 3, (0.6, 1.4)  # So many well-formed objects of such heights are no specks.
FILL_POWER = 3  # An object's bulk is its size times this power of its fill, so ragged debris counts less.
LEAST_BULK = 0.2  # Of its size, however it is curled. Twice a speck's share, so half the typical size stays.
BORDER_SHARE = 0.4  # The image's edge leaves about this much of an object that it cuts.
SIZE_GAP = 2  # Well-formed objects are of one kind until the next smaller is this many times less.
DOUBTFUL, DOUBTFUL_SHARE = 3, 0.1  # So many well-formed specks, and this share of the count, get a warning.
SMOOTH_FILL, SMOOTH_WIDTH = 0.97, 5  # Noise makes nothing this near an ellipse and this many pixels wide.

# The pixel grid leaves steps on a ridge of the distance map. A blur and a least depth, in pixels, hide them.
BLUR, DEPTH = 0.7, 0.3
CLEAR_NECK = 0.15  # The typical size is taken from a split at necks this marked, which leaves rods whole.
BEND = 0.12  # Two ellipses fit better by at most this much, in logs, for a neck's sake. More is a bend.
JUNCTION_FILL = 0.65  # A real object holds at least this share of the largest ball that fits at its peak.

# Holes belong to an object, and are no gaps in a clump, if...
PORE_FILL = 0.8  # ...they are this round on average, since gaps between convex objects are spiky...
LOBED_PORE_FILL = 0.92  # ...or, unless the piece is smooth, rounder than the gap amid four discs...
PORE_SHARE = 0.4  # ...they take less than this share of the piece...
PIECE_FILL = 0.9  # ...and the piece, without them, is this near an ellipse...
FEW_PORES, FEW_PORES_FILL = 3, 0.7  # ...or, with so few of them, this near.
CLUMP_SHARE = 0.015  # In any other piece, such as a clump, round holes may take only this share.
PINHOLE_SHARE = 0.0015  # Below this they are too small for the gap amid discs, which takes up to 7%.

# With an image, objects are also parted along its dips and edges.
AROUND = 6  # Pixels around the objects in which the background is measured.
SAMPLE = 1 << 16  # Pixels that means and medians are taken over.
IMAGE_BLUR, DIP_RADIUS = 1.0, 3  # Pixels. A wider dip already shows in the mask.
DIP_SHARE = 0.2  # How far a dip falls below its banks, as a share of their height above the background.
EDGE_SHARE = 0.5  # Beyond an edge, the image has fallen to this share of the height nearby.
TEXTURE = 6  # Either must be this many times as deep as the median dip, which noise and texture make.
