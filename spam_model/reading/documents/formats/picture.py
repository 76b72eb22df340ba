"""A picture is searched for QR codes. Words in it are not read."""

from collections.abc import Iterator
from importlib import import_module
from io import BytesIO

from PIL import Image

from spam_model.reading.documents.formats.qr import codes_in
from spam_model.reading.documents.pieces import SEARCHED, Piece

MAX_PIXELS = 20_000_000
"""As decoded. A JPEG can be decoded at a half, a quarter or an eighth of its width."""
SEARCHED_PIXELS = 4_000_000
"""A larger picture is shrunk first."""

_LEAST_JPEG_SIDE = 1000
_FORMATS = ("Png", "Jpeg", "Gif", "WebP", "Bmp", "Tiff")
Image.preinit()
for _name in (*_FORMATS, "Mpo"):  # many a camera's JPEG is an MPO
    import_module(f"PIL.{_name}ImagePlugin")


def read(data: bytes) -> Iterator[Piece]:
    picture: Image.Image = Image.open(BytesIO(data), formats=[name.upper() for name in _FORMATS])
    picture.draft("L", (_LEAST_JPEG_SIDE, _LEAST_JPEG_SIDE))
    pixels = picture.width * picture.height
    if pixels > MAX_PIXELS:
        return
    if picture.has_transparency_data:  # the page behind it is white
        grey, alpha = picture.convert("RGBA").convert("LA").split()
        picture = Image.new("L", picture.size, "white")
        picture.paste(grey, mask=alpha)
    picture = picture.convert("L")
    if pixels > SEARCHED_PIXELS:
        picture = picture.reduce(2)
    yield from codes_in(memoryview(picture.tobytes()), *picture.size, picture.width)
    yield SEARCHED
