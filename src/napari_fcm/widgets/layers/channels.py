"""Layers as the channels of one image: their order, their names, and how a batch finds them again."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from napari.layers import Layer

from ...io.formats import split_name
from ...io.paths import natural
from .file_info import FileInfo, file_info


def _files(layers: Sequence[Layer]) -> list[FileInfo]:
    return [file for layer in layers if (file := file_info(layer))]


def in_one_file(layers: Sequence[Layer]) -> bool:
    """Whether each layer is another channel of the same file."""
    files = [file for file in _files(layers) if file.channel is not None]
    return len({file.path for file in files}) == 1 and len({file.channel for file in files}) == len(layers)


def _file_names(layers: Sequence[Layer]) -> list[str]:
    """The names of the layers' files, if each has one of its own."""
    names = [Path(file.path).name for file in _files(layers)]
    return names if len(set(names)) == len(layers) > 1 else []


def in_order(layers: Sequence[Layer]) -> list[Layer]:
    """The layers in the order in which a batch would have these channels."""
    if in_one_file(layers):
        return sorted(layers, key=lambda layer: _files([layer])[0].channel or 0)
    if names := _file_names(layers):
        return [layers[index] for index in sorted(range(len(layers)), key=lambda i: natural(names[i]))]
    return list(layers)


def layer_names(layers: Sequence[Layer]) -> list[str]:
    """A name for each one-channel layer: its file's name for it, else the user's, else what sets it apart."""
    if in_one_file(layers):
        return [str(file.channel_key) for file in _files(layers)]
    names = [layer.name for layer in layers]
    if files := _file_names(layers):
        anchor, parts, _ = _differences(files)
        for index, file in enumerate(files):
            if names[index] in (split_name(file)[0], Path(file).stem) and parts[index]:
                names[index] = anchor * anchor.isalpha() + parts[index]
    return names if len(set(names)) == len(names) else [layer.name for layer in layers]


def bids_suffixes(layers: Sequence[Layer]) -> tuple[str, ...]:
    """Such as T1w, for each layer whose file has a BIDS name."""
    stems = [split_name(file.path)[0] for file in _files(layers)]
    return tuple(dict.fromkeys(stem.rpartition("_")[2] for stem in stems if stem.startswith("sub-")))


def pattern_for(layers: Sequence[Layer]) -> str:
    """The pattern that joins files named as these layers' are, or "" if the layers are not such files."""
    if not (files := _file_names(layers)):
        return ""
    anchor, _, ending = _differences(files)
    stem = split_name(ending)[0] if split_name(ending)[1] else ending
    # Digits after the channel number the fields. With nothing before it, all that follows names the image.
    rest = re.sub(r"\d+", "*", stem) if anchor else stem[:1] + "*" * bool(stem)
    return f"{'*' * bool(anchor)}{anchor}{{channel}}{rest}{ending[len(stem) :]}"


def _shared(lists: Sequence[Sequence[str]]) -> int:
    """How many items the lists have in common at their start."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))))


def _differences(names: Sequence[str]) -> tuple[str, list[str], str]:
    """What stands just before the part in which names differ, that part of each, and what follows it.

    Examples
    --------
    >>> _differences(["A01f00d0.tif", "A01f00d1.tif"]), _differences(["a_CFP_1.tif", "a_GFP_1.tif"])
    (('d', ['0', '1'], '.tif'), ('_', ['CFP', 'GFP'], '_1.tif'))
    """
    words = [re.findall(r"\d+|[^\W\d_]+|.", name) for name in names]
    before = _shared(words)
    after = _shared([each[before:][::-1] for each in words])
    parts = ["".join(each[before : len(each) - after]) for each in words]
    return "".join(words[0][:before][-1:]), parts, "".join(words[0][len(words[0]) - after :])
