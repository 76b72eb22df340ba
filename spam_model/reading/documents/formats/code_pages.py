"""Windows code pages. Importing this loads every codec, since the sandbox can load none."""

import encodings
import pkgutil
from contextlib import suppress
from importlib import import_module

_NUMBERED = (437, 708, 720, 850, 852, 860, 862, 863, 864, 865, 866, 874, 932, 936, 949, 950)
_NAMES = {
    **{number: f"cp{number}" for number in (*_NUMBERED, *range(1250, 1259))},
    **{28590 + part: f"iso8859_{part}" for part in (*range(1, 10), 13, 15)},
    708: "iso8859_6",
    1200: "utf_16_le",
    1361: "johab",
    10000: "mac_roman",
    20127: "ascii",
    20866: "koi8_r",
    21866: "koi8_u",
    50220: "iso2022_jp_ext",
    51932: "euc_jp",
    51949: "euc_kr",
    54936: "gb18030",
    65001: "utf_8",
}
for _module in pkgutil.iter_modules(encodings.__path__):
    with suppress(ImportError):  # two exist on Windows alone
        import_module(f"encodings.{_module.name}")


def codec_of(code_page: int) -> str:
    return _NAMES.get(code_page, "cp1252")
