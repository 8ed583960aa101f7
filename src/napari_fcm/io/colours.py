"""Colour tables: one for labels, the same in every file that can hold it, and those that files bring."""

import colorsys
import functools

import numpy as np

# Okabe and Ito's palette, which colour-blind readers can tell apart; then hues a golden angle apart.
_FIRST = ["0072B2", "E69F00", "009E73", "CC79A7", "F0E442", "56B4E9", "D55E00"]


@functools.cache
def label_colours() -> np.ndarray:
    """8-bit RGB for the labels 0 to 255, of which 0 is black."""
    hues = [colorsys.hsv_to_rgb(index * 0.382 % 1, 0.6, 0.9) for index in range(255 - len(_FIRST))]
    first = [list(bytes.fromhex(colour)) for colour in ["000000", *_FIRST]]
    colours = np.vstack([first, np.round(255 * np.array(hues))]).astype(np.uint8)
    colours.flags.writeable = False
    return colours


def palette_bytes(colours: np.ndarray) -> np.ndarray:
    """A file's palette as uint8. Some programs put 8-bit values in its 16-bit entries."""
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
