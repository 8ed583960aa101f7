"""A pydicom plugin that decodes with imagecodecs, which is installed anyway. The names are pydicom's."""

import functools

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

DECODER_DEPENDENCIES = dict.fromkeys(
    [*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes], ("imagecodecs",)
)


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


@functools.cache
def decoder_of(syntax: uid.UID) -> Decoder:
    if not is_available(syntax):
        return get_decoder(syntax)
    decoder = Decoder(syntax)  # Our own, so that other users of pydicom in this process see no change.
    decoder.add_plugin("imagecodecs", (__name__, "decode"))
    return decoder


def decode(stream: bytes, runner: DecodeRunner) -> bytearray:
    syntax = runner.transfer_syntax
    if syntax in uid.JPEG2000TransferSyntaxes:
        data = imagecodecs.jpeg2k_decode(stream)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    elif syntax in uid.JPEGLSTransferSyntaxes:
        data = imagecodecs.jpegls_decode(stream)
    elif runner.samples_per_pixel == 3:  # As stored, since the header knows the colour space better.
        space = "RGB" if runner.photometric_interpretation == "RGB" else "YCBCR"
        data = imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space)
    else:
        data = imagecodecs.jpeg_decode(stream)
    runner.set_option("planar_configuration", 0)
    return bytearray(np.ascontiguousarray(data, f"<{data.dtype.kind}{runner.bits_allocated // 8}").data)
