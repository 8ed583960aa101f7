"""The names of the brain's tissues."""

#: From the darkest to the brightest in a T1-weighted scan.
CSF, GREY_MATTER, WHITE_MATTER = TISSUES = ("CSF", "grey matter", "white matter")
