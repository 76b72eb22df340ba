"""The QR codes in a grey picture."""

from collections.abc import Iterator
from typing import Any

import zxingcpp

from spam_model.reading.documents.pieces import Piece, Role


def codes_in(pixels: Any, width: int, height: int, stride: int) -> Iterator[Piece]:
    """`pixels` is any buffer, with one byte a pixel and `stride` bytes a row."""
    view = zxingcpp.ImageView(pixels, width, height, zxingcpp.ImageFormat.Lum, stride)
    for code in zxingcpp.read_barcodes(
        view, formats=zxingcpp.BarcodeFormats(zxingcpp.BarcodeFormat.QRCode)
    ):
        yield Piece.of(Role.CODE, code.text)
