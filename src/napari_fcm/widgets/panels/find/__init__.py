"""The first three steps of the Segment panel: image, find and check."""
