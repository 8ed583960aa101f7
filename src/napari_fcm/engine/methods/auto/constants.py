"""The constants of the model, each with its reason. Those of a single rule stand beside that rule."""

from dataclasses import dataclass


@dataclass
class Constants:
    # Shared by several steps.
    significance: float = 4.0  # Standard deviations. Normal noise strays further in 1 pixel of 16,000.
    trim: float = 0.013  # The share at either end of the values that may be debris.

    # Noise.
    impulse_height: float = 0.15  # Of the range. Where noise is faint, lower steps are detail.
    impulse_share: float = 0.005  # From this share on, impulses touch each other and are sought in groups.
    guide_pull: float = 7.0  # The weight in the guide of all neighbours, against 1 for the pixel.
    blur: float = 2.0  # Pixels. Where two classes are unclear, they are sought again in a guide so blurred,
    clearer: float = 0.2  # and taken if they are rated higher by this much.

    # Classes.
    tails: float = 5.0  # Student's degrees of freedom: few, so that stray pixels do not move a class.
    knee: float = 7.0  # In spreads of the background. Beyond it, objects differ by factors, not by steps.
    spread_power: float = 0.25  # How much further a broad tissue reaches. Blur pulls this towards 0.
    object_power: float = 0.55  # The same for two classes, where it lets dim objects in.
    nominal_spread: float = 0.1  # Of the gap between given centres, where the pixels show no spread yet.

    # Shading.
    segment: float = 52.0  # Pixels between the spline's knots: haze is wider, and most objects narrower.
    bending: float = 0.026  # The price of the field's curvature, for each segment.
    shrinkage: float = 0.15  # The price of its size, where several tissues could mimic it.

    # The spatial prior. Each reach is a standard deviation, in square roots of the image's scale.
    longest: float = 32.0  # The greatest scale, in pixels. Beyond it, it is that of groups of objects.
    prior: float = 7.5  # Nats by which a pixel in the midst of a class is drawn to that class.
    tissue_reach: float = 0.45  # Short, since three or more classes interleave finely.
    object_reach: float = 0.63  # For two classes: long enough to close over an object's texture.
    fine: float = 6.0  # A scale. Beyond it, a pixel's own evidence counts less, or objects would have holes.


K = Constants()

# Limits on the work. Raising them costs time, and hardly changes a result.
SAMPLES = 1_500, 25_000, 50_000  # Pixels to fit on: at least, and at most in a plane and in a volume.
NOISE_SAMPLES = 4_096  # At most to measure the noise on, and at least to tell an image from noise.
SEGMENTS = 20, 5  # Along the longest side: at most in a plane, and always in a volume.
ROUNDS = 12  # Updates of the shading and the classes.
